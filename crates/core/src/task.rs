//! The rows of tasks and teams, and what can be asked of them.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AdapterOptions, AgentId, AgentKind, Position, TaskId, TaskPriority, TeamId};

use crate::{Body, ContentId, MessageId, Timestamp, Usage};

/// An objective given to a fresh instance of a role. The row outlives the instance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Counts up in the order of submission.
    pub number: u64,
    pub agent: AgentId,
    /// The task whose agent submitted it.
    pub parent: Option<TaskId>,
    #[serde(rename = "order")]
    pub definition: TaskDefinition,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub progress: Progress,
}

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
    /// Where it runs, if it is interactive. Only the driver reads it.
    pub pane: Option<serde_json::Value>,
    /// In the checkout. A worktree has the same folder.
    pub cwd: PathBuf,
    pub worktree: bool,
    /// It waits for these, and starts from their commits.
    pub from: Vec<TaskId>,
    pub team: Option<TeamId>,
    pub position: Option<Position>,
    pub priority: TaskPriority,
    pub timeout_ms: Option<u64>,
    /// The submitter's own JSON.
    pub metadata: Option<ContentId>,
    /// Its agent may submit tasks.
    pub may_delegate: bool,
    /// The driver records how the checkout stands as it starts, to compare with as it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_baseline: bool,
}

impl TaskDefinition {
    /// Whether it must end in a verdict.
    pub fn is_review(&self) -> bool {
        match self.position {
            Some(position) => position == Position::Reviewer,
            None => self.role.as_ref().is_some_and(|role| role.as_str() == "reviewer"),
        }
    }

    /// Whether it is to change nothing, so that what it leaves on its branch is not its team's work.
    pub fn only_looks(&self) -> bool {
        self.is_review() || self.position == Some(Position::Observer)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub status: TaskStatus,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// When it times out; or, once it has reported, when its turn is cut short.
    pub deadline: Option<Timestamp>,
    pub summary: Option<Body>,
    /// The summary is a report, and not its last words or an error.
    pub is_reported: bool,
    pub need: Option<Need>,
    /// Its unanswered request for help, which is its need again once a dialog is gone.
    pub question: Option<ContentId>,
    /// How it will end, once its work is committed and checked.
    pub claim: Option<TaskStatus>,
    /// Counts the times that its work was sent to be committed and checked.
    pub settlements: u32,
    pub is_settling: bool,
    /// How often its completion was turned down.
    pub send_backs: u32,
    /// How many turns in a row it has ended without a report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreported: Option<Unreported>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
    /// For a coordinator: its latest call that could have changed a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acted_at: Option<Timestamp>,
    /// `None` where that cannot be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestChanges>,
    /// The latest run of its team's checks.
    pub checks: Option<Checks>,
    pub denied_calls: u32,
    /// The tasks submitted below one of the user's, at all levels.
    pub delegated: u32,
    /// Steering that its agent has not acknowledged yet.
    pub unheard: Vec<MessageId>,
    /// Steering that it never will.
    pub undelivered: Vec<MessageId>,
    pub usage: Usage,
    pub tree: Option<Worktree>,
}

impl Progress {
    /// Whether its work may still change without anyone's word.
    pub(crate) fn is_open(&self) -> bool {
        self.status.is_live() || self.is_settling
    }

    /// Whether the tasks that start from it still wait. A blocked one may be steered to its end.
    pub fn holds_up_followers(&self) -> bool {
        !self.status.is_final() || self.is_settling
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Unreported {
    pub turns: u32,
    /// The latest text with which one of those turns ended.
    pub last_words: Option<ContentId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    Approve,
    RequestChanges,
}

impl fmt::Display for ReviewVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Approve => "approved",
            Self::RequestChanges => "changes requested",
        })
    }
}

/// What became of the tests that existed before a task. Each is paths, ended by a NUL each.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TestChanges {
    pub deleted: ContentId,
    pub changed: ContentId,
}

/// What the driver found by comparing a task's files with earlier ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub tests: Option<TestChanges>,
    /// Files have changed since the review that approved its team's work. The text names them.
    pub unreviewed: Option<ContentId>,
}

impl Findings {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    #[default]
    Queued,
    Running,
    /// It cannot go on by itself. Steering takes it up again.
    Blocked,
    Completed,
    Failed,
    Cancelled,
    TimedOut,
}

impl TaskStatus {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn is_final(self) -> bool {
        !self.is_live() && self != Self::Blocked
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
        })
    }
}

/// Why a running task needs someone. Open approvals and limits are kept elsewhere.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// With its question.
    Help(ContentId),
    /// With what its pane shows.
    Dialog(ContentId),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    pub passed: bool,
    /// Each command, with the output of those that failed.
    pub output: ContentId,
}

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
    pub changes: Option<Changes>,
    /// The commit of the checkout that took it in.
    pub merged_into: Option<String>,
}

impl Worktree {
    pub fn has_commits(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| changes.commit != self.base)
    }
}

/// A worktree as of its last commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub commit: String,
    /// Paths, each ended by a NUL.
    pub files: ContentId,
}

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
    /// The strategy's, as they stood at the start.
    pub checks: Vec<String>,
    pub may_skip_checks: bool,
    pub requires_reviewer: bool,
}

/// The type of a report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    Completed,
    Failed,
    Blocked,
    HelpRequested,
    /// Such as `progress`. It is only recorded.
    #[serde(untagged)]
    Other(String),
}

impl From<&str> for ReportKind {
    fn from(name: &str) -> Self {
        let known = [Self::Completed, Self::Failed, Self::Blocked, Self::HelpRequested];
        known.into_iter().find(|kind| kind.as_str() == name).unwrap_or(Self::Other(name.into()))
    }
}

impl ReportKind {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
            Self::HelpRequested => "help_requested",
            Self::Other(name) => name,
        }
    }
}

/// A report, or an entry on a team's blackboard.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub kind: ReportKind,
    pub message: ContentId,
    /// JSON.
    pub payload: Option<ContentId>,
    /// Of a review that is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
}

/// What a person, or a task's agent, asks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskOp {
    Submit {
        id: TaskId,
        #[serde(rename = "order")]
        definition: Box<TaskDefinition>,
    },
    Steer {
        task: TaskId,
        body: ContentId,
        is_handoff: bool,
    },
    Cancel(TaskId),
    Report {
        task: TaskId,
        report: Report,
    },
    /// Drops the row of a task that has ended. Its events stay.
    Forget(TaskId),
    CreateTeam {
        id: TeamId,
        #[serde(rename = "charter")]
        settings: Box<TeamSettings>,
    },
    Note {
        team: TeamId,
        task: Option<TaskId>,
        position: Option<Position>,
        report: Report,
    },
    ForgetTeam(TeamId),
    /// The worktree of this task's instance, or of this agent, is in the checkout.
    Merged {
        owner: AgentId,
        into: String,
    },
    /// The asker starts or stops waiting for other tasks, and holds no slot meanwhile.
    Waiting(bool),
    /// Lets tasks that a limit holds try again.
    Resume,
}
