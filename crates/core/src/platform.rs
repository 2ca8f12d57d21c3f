//! Chat platforms: where work was asked for, what comes in, and what waits to go out.

use serde::{Deserialize, Serialize};

use crate::{Approval, ApprovalId, ContentId, MessageId, Timestamp};

/// Where a chain of work began, and so where word of it may go. Signals and messages pass it on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Nobody asked: the project's task, or a toolpack's hook.
    Unprompted,
    /// The command line, the web pages or the API.
    #[default]
    Local,
    /// A chat of Volery's own. Nothing of it goes to a platform.
    Private,
    Platform(Box<Post>),
}

/// A message on a platform.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Post {
    /// The entry of `platforms`.
    pub platform: String,
    pub chat: String,
    pub message_id: String,
}

impl Route {
    pub fn is_local(&self) -> bool {
        *self == Self::Local
    }

    pub fn post(&self) -> Option<&Post> {
        match self {
            Self::Platform(post) => Some(post),
            Self::Unprompted | Self::Local | Self::Private => None,
        }
    }

    /// Whether both began in one chat of a platform, or both in none.
    pub fn is_beside(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| it.post().map(|it| (&it.platform, &it.chat)));
        own == other
    }

    /// Whether one activation can work for both, with no doubt about where its answers go.
    pub fn fits(&self, other: &Self) -> bool {
        self.is_beside(other) || [self, other].contains(&&Self::Unprompted)
    }

    /// Takes on a route that fits. Of two posts, the later is replied to.
    pub fn join(&mut self, other: &Self) {
        if !matches!((&*self, other), (_, Self::Unprompted) | (Self::Private, Self::Local)) {
            self.clone_from(other);
        }
    }
}

/// A person who has written to the bot and is not known yet, with their first post.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stranger {
    pub post: Post,
    /// Every id that the person has.
    pub sender: Vec<String>,
    pub text: ContentId,
    /// It is no command, and is delivered if the person is admitted.
    pub is_message: bool,
}

/// A person whose approval has been answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub ids: Vec<String>,
    pub is_admitted: bool,
}

/// What the project knows of one platform.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlatformState {
    /// The latest post of the chat that talks to the team.
    pub last_inbound: Option<Post>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub senders: Vec<Sender>,
    /// What a person must mend.
    pub fault: Option<String>,
}

/// What a bridge tells the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BridgeEvent<Text> {
    Heard {
        post: Post,
        /// Every id that the person has.
        sender: Vec<String>,
        ask: Ask,
        text: Text,
    },
    Reacted {
        post: Post,
        error: Option<String>,
    },
    /// `parcel` is the sequence number of its `platform.queued`.
    Carried {
        platform: String,
        parcel: u64,
        #[serde(rename = "fate")]
        result: DeliveryResult,
    },
    Fault {
        platform: String,
        fault: Option<String>,
    },
}

impl<Text> BridgeEvent<Text> {
    pub fn map<New>(self, keep: impl FnOnce(Text) -> New) -> BridgeEvent<New> {
        match self {
            Self::Heard { post, sender, ask, text } => {
                BridgeEvent::Heard { post, sender, ask, text: keep(text) }
            }
            Self::Reacted { post, error } => BridgeEvent::Reacted { post, error },
            Self::Carried { platform, parcel, result } => {
                BridgeEvent::Carried { platform, parcel, result }
            }
            Self::Fault { platform, fault } => BridgeEvent::Fault { platform, fault },
        }
    }
}

/// What a person in a chat wants.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    Message,
    Allow(Ticket),
    Deny(Ticket, Option<String>),
    Approve(Ticket),
    RequestChanges(Ticket),
}

/// Names one approval or one report. Its id alone would also fit another project's, or a later run's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket(pub String);

impl Ticket {
    fn new(id: impl std::fmt::Display, at: Timestamp) -> Self {
        let mixed = at.0.cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(format!("{id}-{:04x}", mixed >> 48))
    }

    pub fn of_approval(approval: &Approval) -> Self {
        Self::new(approval.id, approval.asked_at)
    }

    pub fn of_report(report: ContentId, submitted_at: Timestamp) -> Self {
        Self::new(format_args!("r{report}"), submitted_at)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryResult {
    /// `part` counts from 1.
    Sent { part: u32, parts: u32 },
    /// It is no longer worth sending.
    Skipped(String),
    /// It can never be sent.
    Failed(String),
}

/// Something that waits to go out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutboxEntry {
    pub platform: String,
    #[serde(rename = "cargo")]
    pub payload: Payload,
    /// The first that still exists gets it.
    pub targets: Vec<Target>,
    /// The chat, within which entries keep their order. Empty if only the environment names it.
    pub lane: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Message(MessageId),
    Approval(ApprovalId, Ticket),
    Report(ContentId, Ticket),
    /// Volery's own answer to a post.
    Notice(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    ReplyTo(String),
    Chat(String),
    Fallback,
}
