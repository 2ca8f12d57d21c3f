//! The row of a task team.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::{TaskId, TeamId};

use crate::{BacklogState, ContentId, Timestamp};

/// A task team: a group of tasks with a shared blackboard.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Team {
    pub id: TeamId,
    pub number: u64,
    /// The task whose agent created it.
    pub parent: Option<TaskId>,
    #[serde(rename = "charter")]
    pub settings: TeamSettings,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backlog: Option<Box<BacklogState>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TeamSettings {
    pub title: String,
    pub objective: Option<ContentId>,
    pub metadata: Option<ContentId>,
    pub cwd: PathBuf,
    /// Its members get worktrees unless they say otherwise.
    pub worktrees: bool,
    pub strategy: Option<String>,
    /// The strategy's check commands, as they were when the team started.
    pub checks: Vec<String>,
    pub may_skip_checks: bool,
    pub requires_reviewer: bool,
    /// Every member is unattended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    /// The branch on which its members' work lands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}
