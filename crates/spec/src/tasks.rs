//! Defaults for tasks and task teams, and the strategies that start a task team.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AdapterOptions, AgentId, AgentKind};

/// Labels for the project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectLabels {
    /// With no `name`, the project is called this plus a hash of its root. ASCII letters, digits, `.`,
    /// `_` and `-`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// A name for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tui {
    /// Whether it shows this project, or every project in the repository. See docs/guides/tui.md#scope.
    pub scope: TuiScope,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TuiScope {
    #[default]
    Project,
    Path,
}

/// What a task gets when neither its request nor its profile sets it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SubmitDefaults {
    /// A profile, an agent, or `auto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<AgentId>,
    /// The engine. Unwritten: the first coding CLI that is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentKind>,
    /// The model. If `agent` is set, this applies only to tasks on that engine. The name is checked
    /// only for `builtin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How long a task may work. Time spent waiting does not count. Unwritten: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub timeout_ms: Option<u64>,
    /// Which queued task starts first.
    pub priority: TaskPriority,
    /// Refuses whatever would wait for a person. See docs/guides/unattended.md.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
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
    /// The role of a task that has a position in a task team and names no role.
    pub roles: Roles,
    /// Defaults for waiting on a task team.
    pub wait: WaitDefaults,
    /// Whether a task team is kept once a cleanup has removed all its tasks.
    pub cleanup: TeamCleanup,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    /// The role of the task that leads the task team.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<AgentId>,
    /// The role of the tasks that do the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<AgentId>,
    /// The role of the tasks that review the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<AgentId>,
    /// The role of the tasks that hand the work in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finisher: Option<AgentId>,
    /// The role of the tasks that only watch.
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
    /// How long a wait for a task team lasts. Unwritten: as any other wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// Has no effect, and gives a notice. A wait returns as soon as the event happens, without
    /// polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub poll_interval_ms: Option<u64>,
}

/// Whether a task team is kept once a cleanup has removed all its tasks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TeamCleanup {
    #[default]
    KeepTeam,
    DeleteEmptyTeam,
}

/// A mission for a task team. Every role and engine that it names must exist.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Strategy {
    /// A description for lists of strategies. The coordinator is not shown it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What the task team is for. This goes into the coordinator's prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    /// The suggested members, by name. Volery starts the one named `coordinator`, which starts the
    /// others.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub recommended_team: IndexMap<String, Slot>,
    /// What the task team must not do. This goes into the coordinator's prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guardrails: Vec<String>,
    /// How to tell that the work is done. This goes into the coordinator's prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub success_criteria: Vec<String>,
    /// One command or a list. They must pass, in the sandbox, before the task team is complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// How freely the coordinator may act.
    #[serde(skip_serializing_if = "is_default")]
    pub autonomy: Autonomy,
}

/// One suggested member of a strategy's task team.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slot {
    /// The member's position in the task team.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// A profile or an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<AgentId>,
    /// The engine. Overrides the role's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentKind>,
    /// The engine's model. Overrides the role's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the member is to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    /// Options for its CLI. A slot cannot bypass permissions.
    #[serde(skip_serializing_if = "AdapterOptions::is_empty")]
    pub adapter_options: AdapterOptions,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Autonomy {
    /// Tells the coordinator whether it may start more workers than the slots. Unwritten: it is not
    /// told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_additional_workers: Option<bool>,
    /// Tells the coordinator whether reviewers may work side by side. Unwritten: it is not told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_parallel_reviewers: Option<bool>,
    /// The task team is not complete until a reviewer has approved its latest work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_reviewer: Option<bool>,
    /// The task team may complete even if a check fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_skip_checks: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// One command or a list, to prepare a new worktree's ignored files. They run outside the sandbox,
    /// at your `HEAD`. See docs/guides/worktrees.md#setup.
    pub setup: Vec<String>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
