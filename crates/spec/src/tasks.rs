//! Defaults for tasks and teams, and the strategies that start a team.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AdapterOptions, AgentId, AgentKind};

/// Labels for the project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectLabels {
    /// With no `name`, the project is called this plus a hash of its root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// A name for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tui {
    pub scope: TuiScope,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TuiScope {
    #[default]
    Project,
    Path,
}

/// What a task gets when neither its request nor its profile says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SubmitDefaults {
    /// A profile, an agent, or `auto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentKind>,
    /// Applies only to tasks of `agent`, if that is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub timeout_ms: Option<u64>,
    pub priority: TaskPriority,
}

/// Which queued task starts first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskPriority {
    Low,
    #[default]
    Normal,
    High,
}

/// A task's place in its team.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Coordinator,
    Worker,
    Reviewer,
    Finisher,
    Observer,
}

impl Position {
    pub const ALL: [Self; 5] =
        [Self::Coordinator, Self::Worker, Self::Reviewer, Self::Finisher, Self::Observer];
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Coordinator => "coordinator",
            Self::Worker => "worker",
            Self::Reviewer => "reviewer",
            Self::Finisher => "finisher",
            Self::Observer => "observer",
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TeamDefaults {
    /// The role of a team's task that has a position and names no role.
    pub roles: Roles,
    pub wait: WaitDefaults,
    pub cleanup: TeamCleanup,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finisher: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observer: Option<AgentId>,
}

impl Roles {
    pub fn of(&self, position: Position) -> Option<&AgentId> {
        match position {
            Position::Coordinator => &self.coordinator,
            Position::Worker => &self.worker,
            Position::Reviewer => &self.reviewer,
            Position::Finisher => &self.finisher,
            Position::Observer => &self.observer,
        }
        .as_ref()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WaitDefaults {
    /// How long a wait for a team lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// Has no effect: a wait returns on the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub poll_interval_ms: Option<u64>,
}

/// Whether a team is kept once a cleanup has removed all its tasks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TeamCleanup {
    #[default]
    KeepTeam,
    DeleteEmptyTeam,
}

/// A mission for a team. Its coordinator is told all this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Strategy {
    /// For lists. The coordinator is not shown it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    /// The slot named `coordinator` is started. The coordinator starts the others.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub recommended_team: IndexMap<String, Slot>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guardrails: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub success_criteria: Vec<String>,
    /// Commands that must pass, in the sandbox, before the team is complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub autonomy: Autonomy,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slot {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    /// A slot cannot bypass permissions.
    #[serde(skip_serializing_if = "AdapterOptions::is_empty")]
    pub adapter_options: AdapterOptions,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Autonomy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_additional_workers: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_parallel_reviewers: Option<bool>,
    /// The team is not complete until a reviewer has finished after its last worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_reviewer: Option<bool>,
    /// The team may complete although a check fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_skip_checks: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// Commands that prepare a new worktree's ignored files. They run on the host, at your `HEAD`.
    pub setup: Vec<String>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
