//! What the user has set for one chat.

use serde::{Deserialize, Serialize};

use crate::ContentId;

/// Stays with the chat's row, so it outlasts a kill.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChatSettings {
    pub mode: ChatMode,
    /// A model to use instead of the agent's own.
    pub model: Option<String>,
    /// What the agent is told at its next step.
    pub untold: Vec<ChatNote>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatMode {
    #[default]
    Default,
    /// The chat and its sub-agents may only read.
    Plan,
}

/// Something that the user did, which is no reason to wake the agent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatNote {
    Mode(ChatMode),
    Text(ContentId),
}

/// `Text` is a `String` in a command, and a `ContentId` once it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatChange<Text = ContentId> {
    Mode(ChatMode),
    /// `None` goes back to the agent's own.
    Model(Option<String>),
    Note(Text),
}
