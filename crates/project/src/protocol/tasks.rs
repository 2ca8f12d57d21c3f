//! What front ends ask of tasks and teams.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use volery_core::ReviewVerdict;
use volery_spec::{
    AdapterOptions, AgentId, AgentKind, Position, TaskId, TaskPriority, TeamId, Tool,
};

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
    RunBacklog(Box<BacklogRequest>),
    /// Makes the schedule that this call of a schedule tool asks for. It starts `task`, and sends no
    /// message.
    Schedule {
        tool: Tool,
        arguments: Value,
        task: Box<TaskRequest>,
    },
    /// Steers the task, and first reopens it if it has ended.
    Continue {
        task: TaskId,
        text: String,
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
    /// Queues worktrees for a merge into the checkout. An owner is a task's instance, or a
    /// configured agent. If they are the work of `team`, all land or none.
    Merge {
        owners: Vec<AgentId>,
        team: Option<TeamId>,
        runs_checks: bool,
        /// The branch that each owner's checkout is on.
        checked_out: BTreeMap<AgentId, String>,
    },
    /// An agent starts or stops waiting for other tasks, and holds no slot meanwhile.
    Waiting(bool),
    /// Lets tasks that a limit holds try again.
    Resume,
}

/// What is left out comes from the role, then from the configuration. A backlog stores one for its
/// reviews, so this is a part of the journal's format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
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
    /// They replace the project's checks.
    pub checks: Option<Vec<String>>,
    pub output_schema: Option<Value>,
    pub tries: Option<u32>,
    pub fallbacks: Vec<EngineChoice>,
    /// A person asks, and not a model. Only then can `adapter_options` bypass permissions where the
    /// configuration does not.
    pub by_person: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EngineChoice {
    pub agent_kind: Option<AgentKind>,
    pub model: Option<String>,
}

impl EngineChoice {
    /// Pairs engines and models by their places, and gives the first pair and the others. The last
    /// engine also takes the models that are left over.
    pub fn paired(engines: &[AgentKind], models: &[String]) -> (Self, Vec<Self>) {
        let pair = |place: usize| Self {
            agent_kind: engines.get(place).or(engines.last()).cloned(),
            model: models.get(place).filter(|name| !name.is_empty()).cloned(),
        };
        (pair(0), (1..engines.len().max(models.len())).map(pair).collect())
    }
}

/// One run of a backlog's file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BacklogRequest {
    /// Its real path.
    pub file: PathBuf,
    pub into: String,
    /// They replace the project's checks.
    pub checks: Option<Vec<String>>,
    /// All of a review's request but what it is to look at.
    pub review: Option<TaskRequest>,
    pub items: Vec<ItemRequest>,
    pub unattended: bool,
    /// Tasks that have tried and failed get new tries.
    pub retries: bool,
    /// Items that had landed, and whose commits the branch no longer has. They are done again.
    pub lost: Vec<String>,
    /// The commits that the user has squashed or rebased.
    pub rewritten: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ItemRequest {
    pub name: String,
    pub line: usize,
    pub after: Vec<String>,
    pub request: TaskRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskInput {
    /// Such as `file` or `url`.
    pub kind: String,
    pub r#ref: String,
}

/// Parses `KIND=REF`, or a bare URL or path.
impl std::str::FromStr for TaskInput {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, r#ref) = match text.split_once('=') {
            _ if text.trim().is_empty() => return Err("give a path, a URL or KIND=REF"),
            Some((kind, rest)) if kind.chars().all(|c| c.is_ascii_lowercase() || c == '_') => {
                (kind, rest)
            }
            _ if text.contains("://") => ("url", text),
            _ => ("file", text),
        };
        Ok(Self { kind: kind.into(), r#ref: r#ref.into() })
    }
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
