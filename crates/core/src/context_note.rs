//! What an agent must keep in mind, whatever its conversation is about.

use serde::{Deserialize, Serialize};

use crate::ContentId;

/// A text that holds until a later one on the same topic. A summary repeats it word for word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContextNote {
    pub topic: NoteTopic,
    pub text: ContentId,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteTopic {
    /// The date and the system.
    Environment,
    Git,
    /// A file such as `AGENTS.md` that applies to the whole workspace, by its path from there.
    Instructions(String),
    /// Such a file of a folder below the workspace.
    FolderInstructions(String),
    Skill(String),
    Todos,
}

impl NoteTopic {
    /// The file that it was read from.
    pub fn file(&self) -> Option<&str> {
        match self {
            Self::Instructions(file) | Self::FolderInstructions(file) => Some(file),
            Self::Environment | Self::Git | Self::Skill(_) | Self::Todos => None,
        }
    }
}
