//! The journal's record of a workspace's files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::AgentId;

use crate::ActivationId;

/// A state of a workspace. What `by` changed is the difference from the workspace's checkpoint before.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// From the project's state folder, so that it holds in a fork and in a restored copy.
    pub workspace: PathBuf,
    /// The id of the files in the store of checkpoints.
    pub tree: String,
    pub by: Author,
    /// The id of a list of files that are not `by`'s to take back. They changed after it was cut short,
    /// or were moved in from a place that no checkpoint has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub except: Option<String>,
    /// If `by` was cut short, this is taken late, and the changes belong right after this event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began_at: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// No agent was at work there, so as a rule it was the user.
    Outside,
    Agent(Turn),
    Undo(Undone),
}

/// An activation, with all that its sub-agents do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub agent: AgentId,
    pub activation: ActivationId,
}

/// What an undo took back.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undone {
    Turn(ActivationId),
    /// All that agents and undos did after this event.
    After(u64),
    /// It was cut short, so its work is still to be done.
    Part,
}

impl Author {
    pub fn turn(&self) -> Option<&Turn> {
        if let Self::Agent(turn) = self { Some(turn) } else { None }
    }
}
