//! Chat platforms: what comes in from them, and what waits to go out.

use serde::{Deserialize, Serialize};

use crate::{Approval, ApprovalId, ContentId, GrantExtent, MessageId, Post, Timestamp};

/// A person whose approval has been answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KnownSender {
    pub ids: Vec<String>,
    pub is_admitted: bool,
}

/// What the project knows of one platform.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlatformState {
    /// The latest post in the chat that talks to the agent team.
    pub last_inbound: Option<Post>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub senders: Vec<KnownSender>,
    /// A problem with the platform that a person must fix.
    pub fault: Option<String>,
}

/// What a bridge tells the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BridgeEvent<Text> {
    #[serde(rename = "heard")]
    Received {
        post: Post,
        /// Every id that the person has.
        sender: Vec<String>,
        #[serde(rename = "ask")]
        intent: PostIntent,
        text: Text,
    },
    Reacted {
        post: Post,
        error: Option<String>,
    },
    /// The bridge has tried to send an outbox entry. `entry_seq` is the sequence number of the
    /// entry's `platform.queued` event.
    #[serde(rename = "carried")]
    SendAttempted {
        platform: String,
        #[serde(rename = "parcel")]
        entry_seq: u64,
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
            Self::Received { post, sender, intent, text } => {
                BridgeEvent::Received { post, sender, intent, text: keep(text) }
            }
            Self::Reacted { post, error } => BridgeEvent::Reacted { post, error },
            Self::SendAttempted { platform, entry_seq, result } => {
                BridgeEvent::SendAttempted { platform, entry_seq, result }
            }
            Self::Fault { platform, fault } => BridgeEvent::Fault { platform, fault },
        }
    }
}

/// What a post asks for: to deliver a message, or to answer an approval or a report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PostIntent {
    Message,
    Allow(AnswerCode),
    AllowFor(AnswerCode, GrantExtent),
    Deny(AnswerCode, Option<String>),
    Approve(AnswerCode),
    RequestChanges(AnswerCode),
}

/// Names the approval or report that a person was shown. They quote it in a chat, and the TUI and
/// the pages send it with their answer. It mixes in the time, because the id alone could
/// also match one of another project or of a later run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AnswerCode(pub String);

impl AnswerCode {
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
    /// Destinations in order of preference. The first that still exists gets the entry.
    pub targets: Vec<OutboxTarget>,
    /// The chat, within which entries are sent in order. It is empty if only an environment
    /// variable names the chat.
    pub lane: String,
}

/// What an outbox entry holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Message(MessageId),
    Approval(ApprovalId, AnswerCode),
    Report(ContentId, AnswerCode),
    /// Volery's own answer to a post.
    Notice(String),
}

/// Where an outbox entry may be sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutboxTarget {
    ReplyTo(String),
    Chat(String),
    Fallback,
}
