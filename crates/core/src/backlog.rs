//! A backlog: a task team that the core itself coordinates, and whose work lands on one branch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Body, ContentId, Usage};

/// What a backlog has beyond a team's row. Its branch and checks are in the team's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BacklogState {
    pub file: PathBuf,
    /// The request from which each review's task is made. Only the host reads it.
    pub review: Option<ContentId>,
    pub phase: BacklogPhase,
    /// The commit at which Volery last left the branch. Its checks have passed.
    pub tip: Option<String>,
    /// The newest tip that Volery did not make. The checks' scripts are taken from there.
    pub users_tip: Option<String>,
    /// The items whose tasks have been cleaned up, and what all such tasks had cost.
    pub cleaned: BTreeMap<String, CleanedItem>,
    pub cleaned_usage: Usage,
    /// The commits that the user has squashed or rebased. Later changes would hide that their work
    /// is still there.
    pub rewritten: BTreeSet<String>,
}

impl BacklogState {
    pub fn landed_and_cleaned(&self, name: &str) -> Option<&CleanedItem> {
        self.cleaned.get(name).filter(|item| item.has_landed)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BacklogPhase {
    /// The starting commit is being checked, and no task starts.
    #[default]
    Opening,
    Open,
    /// No task starts and nothing lands, for this reason, until the file is run again.
    Halted(Body),
}

/// A task's place in its backlog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BacklogEntry {
    pub name: String,
    /// The items that must land before it starts.
    pub after: Vec<String>,
    /// Digests of what the file asked for, and of how it was to be done. They tell what was edited.
    pub work: String,
    pub options: String,
}

impl BacklogEntry {
    /// The last line of an item's commit.
    pub fn trailer(name: &str) -> String {
        format!("Volery-Task: {name}")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CleanedItem {
    /// See [`BacklogEntry::work`].
    pub work: String,
    pub options: String,
    pub objective: ContentId,
    pub has_landed: bool,
    pub commit: Option<String>,
    pub usage: Usage,
}
