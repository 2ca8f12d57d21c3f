//! What a task was given: its objective, its engine and what must hold at its end.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::{AdapterOptions, AgentId, AgentKind, Position, TaskId, TaskPriority, TeamId};

use crate::{BacklogEntry, ContentId, Fallback};

/// A request with every default filled in, so that no later edit changes the task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskDefinition {
    pub objective: ContentId,
    /// The whole first prompt.
    pub brief: ContentId,
    pub role: Option<AgentId>,
    /// Why it has that role, if the request did not name it.
    pub role_reason: Option<String>,
    pub kind: AgentKind,
    pub model: Option<String>,
    pub options: AdapterOptions,
    pub bypass: bool,
    /// The pane that it runs in, if it is interactive. Only the host reads this.
    pub pane: Option<serde_json::Value>,
    /// Its working folder in the checkout. In a worktree, it works in the corresponding folder.
    pub cwd: PathBuf,
    pub worktree: bool,
    /// It waits for these tasks, and starts from their commits.
    pub from: Vec<TaskId>,
    pub team: Option<TeamId>,
    pub position: Option<Position>,
    pub priority: TaskPriority,
    pub timeout_ms: Option<u64>,
    /// The submitter's own JSON.
    pub metadata: Option<ContentId>,
    /// Its agent may submit tasks.
    pub may_delegate: bool,
    /// How many agents and tasks stand above it.
    #[serde(default, skip_serializing_if = "crate::usage::is_zero")]
    pub depth: u32,
    /// The host records the checkout's state when the task starts, to compare with when it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_baseline: bool,
    /// Whatever would wait for a person is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    /// The project's checks. They must pass before the task starts, and before it completes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// Checks that were given with the task. They may fail at its start, since making them pass can
    /// be the job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_checks: Vec<String>,
    /// The JSON Schema that its result must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<ContentId>,
    /// How often each engine may claim to be done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<u32>,
    /// The engines that take over, in turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<Fallback>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<BacklogEntry>,
    /// The backlog's task that it reviews.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviews: Option<TaskId>,
}

impl TaskDefinition {
    /// The engine's name, with its model.
    pub fn engine(&self) -> String {
        match &self.model {
            Some(model) => format!("{} ({model})", self.kind),
            None => self.kind.to_string(),
        }
    }

    /// Whether it must end in a verdict.
    pub fn is_review(&self) -> bool {
        match self.position {
            Some(position) => position == Position::Reviewer,
            None => self.role.as_ref().is_some_and(|role| role.as_str() == "reviewer"),
        }
    }

    /// Whether the task is meant to change nothing. What it leaves on its branch is then not part
    /// of its team's work.
    pub fn changes_nothing(&self) -> bool {
        self.is_review() || self.position == Some(Position::Observer)
    }
}
