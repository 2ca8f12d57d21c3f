//! What changes when a run is copied, to go on elsewhere or as another project.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, TaskId, TeamId};

use crate::Worktree;

/// Parts the copy from all that still belongs to the original.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    pub parent: String,
    /// The last event that the two share.
    pub at: u64,
    /// As the original stands now, and not as it stood then: the two have the same files.
    pub is_config_suspect: bool,
    /// It is to be bridged to the chat platforms, as the original is.
    pub keeps_platforms: bool,
    pub places: Places,
}

/// Where a copy's things are. Whatever is not named stays as it was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Places {
    /// By the agent, or the task's instance, that has it.
    pub worktrees: BTreeMap<AgentId, Worktree>,
    pub panes: BTreeMap<TaskId, Option<serde_json::Value>>,
    pub task_folders: BTreeMap<TaskId, PathBuf>,
    pub team_folders: BTreeMap<TeamId, PathBuf>,
}
