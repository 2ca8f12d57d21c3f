//! Messages between agents, the user and channels.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::Priority;

use crate::{Address, Body, ContentId, MessageId, Party, ReviewVerdict, Route, TaskStatus};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub from: Party,
    pub to: Address,
    pub priority: Priority,
    pub kind: MessageKind,
    pub body: Body,
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
}

/// Why a message was sent. Only a plain `message` is owed an answer or a notice of failure, so
/// automatic messages cannot set each other off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    Message,
    /// The final text of an agent that has no tool to speak with.
    Answer,
    /// The sender is waiting for a signal.
    Waiting,
    /// The sender's activation failed.
    Failure,
    Monitor,
    Scheduled,
    /// The sender's task has ended, or is blocked. The body is its result.
    TaskEnded(TaskStatus),
    /// The sender's task is a review, and has completed. The body is its result.
    Reviewed(ReviewVerdict),
    /// The sender's task needs an answer.
    HelpRequest,
    /// Why the recipient's task is not complete, or why its report does not count.
    SentBack,
}

/// A message whose address has not been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnroutedMessage {
    /// An agent, `user` or a `#channel`. `None` means the coordinator.
    pub to: Option<String>,
    pub priority: Priority,
    pub body: ContentId,
}
