//! The record of a task's or an agent's Git worktree.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ContentId, Landing};

/// A Git worktree that belongs to a task or an agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worktree {
    pub path: PathBuf,
    /// The top of the user's checkout, and the folder where Git keeps its history.
    pub checkout: PathBuf,
    pub git_dir: PathBuf,
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    pub changes: Option<CommittedChanges>,
    /// The commit that merged it into the checkout.
    pub merged_into: Option<String>,
    /// The branch that its work is compared with, if that is not the checkout's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// A commit to merge into it before its agent's next turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_merge: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing: Option<Box<Landing>>,
}

impl Worktree {
    pub fn has_commits(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| changes.commit != self.base)
    }
}

/// A worktree as of its last commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommittedChanges {
    pub commit: String,
    /// The changed files, as a list of NUL-terminated paths.
    pub files: ContentId,
}
