//! What front ends ask of tasks and teams.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use volery_core::ReviewVerdict;
use volery_spec::{AdapterOptions, AgentId, AgentKind, Position, TaskId, TaskPriority, TeamId};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TaskCommand {
    Submit(Box<TaskRequest>),
    CreateTeam(TeamRequest),
    /// Creates the team, and submits its coordinator with the team's objective.
    StartStrategy {
        strategy: String,
        team: TeamRequest,
        coordinator: Box<TaskRequest>,
    },
    Steer {
        task: TaskId,
        text: String,
        is_handoff: bool,
    },
    Cancel(TaskId),
    Report {
        task: TaskId,
        report: ReportRequest,
    },
    /// Drops a task that has ended, and closes its pane. Its worktree is the caller's to remove.
    Forget(TaskId),
    /// Writes on a team's blackboard.
    Note {
        team: TeamId,
        task: Option<TaskId>,
        position: Option<Position>,
        report: ReportRequest,
    },
    ForgetTeam(TeamId),
    /// `owner` is a task's instance, or a configured agent.
    Merged {
        owner: AgentId,
        into: String,
    },
    /// A task's agent starts or stops waiting for other tasks, and holds no slot meanwhile.
    Waiting(bool),
    /// Lets tasks that a limit holds try again.
    Resume,
}

/// What is left out comes from the role, then from the configuration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TaskRequest {
    pub objective: String,
    pub context: Option<String>,
    pub constraints: Vec<String>,
    pub inputs: Vec<TaskInput>,
    pub expected_output: Option<String>,
    pub role: Option<AgentId>,
    pub agent_kind: Option<AgentKind>,
    pub model: Option<String>,
    pub adapter_options: AdapterOptions,
    /// Within the project, or relative to it.
    pub cwd: Option<PathBuf>,
    pub worktree: Option<bool>,
    pub from: Vec<TaskId>,
    /// For a coordinator's request: its own team, unless this names another.
    pub team: Option<TeamId>,
    pub position: Option<Position>,
    pub priority: Option<TaskPriority>,
    pub timeout: TaskTimeout,
    /// Below an unattended task, and in an unattended team, it is always so.
    pub unattended: Option<bool>,
    pub metadata: Option<Value>,
    /// A person asks, and not a model. Only then can `adapter_options` bypass permissions where the
    /// configuration does not.
    pub by_person: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskInput {
    /// Such as `file` or `url`.
    pub kind: String,
    pub r#ref: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum TaskTimeout {
    #[default]
    Configured,
    Never,
    Millis(u64),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TeamRequest {
    /// A strategy's team may have none, and is then named after its objective.
    pub title: Option<String>,
    pub objective: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Its members, but for the coordinator, get worktrees unless they say otherwise.
    pub worktrees: bool,
    pub metadata: Option<Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReportRequest {
    /// `completed`, `failed`, `blocked`, `help_requested`, or any other short word.
    pub kind: String,
    pub message: String,
    pub payload: Option<Value>,
    pub verdict: Option<ReviewVerdict>,
}
