//! What changes when a run is copied, to go on elsewhere or as another project.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, TaskId, TeamId};

use crate::Worktree;

/// Separates a copy of a run from everything that still belongs to the original.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    pub parent: String,
    /// The last event that the two share.
    pub at: u64,
    /// Whether the original's configuration is suspect now, and not at the fork point, because the
    /// two projects read the same files.
    pub is_config_suspect: bool,
    /// The copy connects to the chat platforms, as the original does.
    pub keeps_platforms: bool,
    #[serde(rename = "places")]
    pub locations: Locations,
}

/// The new locations of a copy's worktrees, panes and folders. Whatever is not listed stays where
/// it was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Locations {
    /// The key is the agent, or the task's instance, that owns the worktree.
    pub worktrees: BTreeMap<AgentId, Worktree>,
    pub panes: BTreeMap<TaskId, Option<serde_json::Value>>,
    pub task_folders: BTreeMap<TaskId, PathBuf>,
    pub team_folders: BTreeMap<TeamId, PathBuf>,
}
