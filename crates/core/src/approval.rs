//! Questions that wait for a person, and their answers.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, ToolName};

use crate::{ApprovalId, CallId, ContentId, Escape, Post, Timestamp};

/// Something that waits for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub asked_at: Timestamp,
    pub subject: Subject,
    /// The diff of what a call would change.
    pub preview: Option<ContentId>,
}

/// What an approval is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A tool call. Its exact arguments are in the stored reply.
    Call { agent: AgentId, call: CallId, kind: Grant },
    /// A site that a command wants to reach.
    #[serde(rename = "host")]
    Site { agent: AgentId, site: String },
    /// A `Content::Proposal`. Once it is allowed, the host pins it.
    Config(ContentId),
    /// A person on a chat platform who is not known yet. No work waits for this approval.
    Sender(Box<UnknownSender>),
}

impl Approval {
    /// Whether `--yes` answers it.
    pub fn is_routine(&self) -> bool {
        let Subject::Call { kind, .. } = &self.subject else { return false };
        kind.escape.is_none() && !kind.might_be_denied
    }
}

/// Describes a call that needs approval. A chat or task keeps these, to let similar calls run unasked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub tool: ToolName,
    pub escape: Option<Escape>,
    /// The rule that asks, if it is narrower than the whole tool.
    pub rule: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub might_be_denied: bool,
    /// What allowing it for its chat or task covers. Empty outside those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<volery_spec::GrantScope>,
    /// Allowing the call also allows later requests to this site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "new_host")]
    pub new_site: Option<String>,
}

/// The answer to an approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// Allows this call, and later calls within its scopes in the same chat and its sub-agents.
    AllowForChat,
    /// The same for a task. For a configured agent, it allows a host for the rest of the run.
    AllowForTask,
    /// Allows a host from now on, for every agent.
    AllowForProject,
    /// Allowed by `--yes`, with nobody looking. Refused unless the approval is routine.
    AllowUnseen,
    Deny {
        reason: Option<String>,
    },
}

/// How far beyond the one request a person can allow something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GrantExtent {
    Chat,
    Task,
    /// The agent team's present run.
    Run,
    Project,
}

impl GrantExtent {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Task, Self::Run, Self::Project];

    pub fn verdict(self) -> Verdict {
        match self {
            Self::Chat => Verdict::AllowForChat,
            Self::Task | Self::Run => Verdict::AllowForTask,
            Self::Project => Verdict::AllowForProject,
        }
    }
}

impl fmt::Display for GrantExtent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Chat => "chat",
            Self::Task => "task",
            Self::Run => "run",
            Self::Project => "project",
        })
    }
}

impl Verdict {
    /// `None` if it is about the one request only.
    pub fn extent(&self) -> Option<GrantExtent> {
        GrantExtent::ALL.into_iter().find(|extent| extent.verdict() == *self)
    }
}

/// A person who has written to the bot and is not known yet, with their first post.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnknownSender {
    pub post: Post,
    /// Every id that the person has.
    pub sender: Vec<String>,
    pub text: ContentId,
    /// The post is a message and not a command, so it is delivered if the person is admitted.
    pub is_message: bool,
}
