//! The rows of tasks and teams, and what can be asked of them.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AdapterOptions, AgentId, AgentKind, Position, TaskId, TaskPriority, TeamId};

use crate::{Body, ContentId, Grant, MessageId, RefusedRequests, Timestamp, Usage};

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
    pub progress: TaskProgress,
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
    /// The host records the checkout's state when the task starts, to compare with when it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_baseline: bool,
    /// Whatever would wait for a person is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
}

impl TaskDefinition {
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

/// The part of a task that changes as it runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskProgress {
    pub status: TaskStatus,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// When the task times out. Once it has reported, this is when its turn is cut short.
    pub deadline: Option<Timestamp>,
    /// What is left of its timeout, while its clock stands still. It then has no `deadline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_left_ms: Option<u64>,
    pub summary: Option<Body>,
    /// The summary comes from a report, and is not the agent's last text or an error.
    pub is_reported: bool,
    pub need: Option<Need>,
    /// Its unanswered request for help. This becomes `need` again when a dialog closes.
    pub question: Option<ContentId>,
    /// When it last asked for help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_at: Option<Timestamp>,
    /// How many of its questions nobody has answered since it was last steered.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub unanswered_questions: u64,
    /// This includes what the tasks below it were refused.
    #[serde(skip_serializing_if = "RefusedRequests::is_empty")]
    pub refused: RefusedRequests,
    /// The status that it will end with, once its work is committed and checked.
    pub claim: Option<TaskStatus>,
    /// Counts the times that its work was sent to be committed and checked.
    pub settlements: u32,
    pub is_settling: bool,
    /// How often its completion was turned down.
    pub send_backs: u32,
    /// How many turns in a row it has ended without a report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreported: Option<UnreportedTurns>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
    /// When a coordinator last made a call that could have changed a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acted_at: Option<Timestamp>,
    /// What the task did to existing tests, or `None` if that cannot be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestChanges>,
    /// The latest run of its team's checks.
    pub checks: Option<Checks>,
    pub denied_calls: u32,
    /// The kinds of call that a person has allowed for the whole task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
    /// For a task that the user submitted, how many tasks have been submitted below it at all
    /// levels.
    pub delegated: u32,
    /// Steering messages that its agent has not acknowledged yet.
    #[serde(rename = "unheard")]
    pub unacked: Vec<MessageId>,
    /// Steering messages that never reached its agent, for example because the task ended first.
    pub undelivered: Vec<MessageId>,
    pub usage: Usage,
    pub tree: Option<Worktree>,
}

impl TaskProgress {
    /// Whether its work may still change without anyone steering it.
    pub(crate) fn is_open(&self) -> bool {
        self.status.is_live() || self.is_settling
    }

    /// Whether the tasks that start from this one must still wait. They wait for a blocked task
    /// too, since steering may yet complete it.
    pub fn holds_up_followers(&self) -> bool {
        !self.status.is_final() || self.is_settling
    }
}

/// The turns that a task has ended without a report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct UnreportedTurns {
    pub turns: u32,
    /// The latest text with which one of those turns ended.
    #[serde(rename = "last_words")]
    pub last_text: Option<ContentId>,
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

/// What became of the tests that existed before a task. Each text is a list of NUL-terminated
/// paths.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TestChanges {
    pub deleted: ContentId,
    pub changed: ContentId,
}

/// What the host found by comparing a task's files with earlier ones.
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
    /// The task cannot go on by itself. Steering it makes it run again.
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
    /// The task has asked this question.
    Help(ContentId),
    /// The task's pane shows this dialog.
    Dialog(ContentId),
}

/// The result of running a task team's checks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    pub passed: bool,
    /// Each command, with the output of those that failed.
    pub output: ContentId,
}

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
pub struct TaskReport {
    pub kind: ReportKind,
    pub message: ContentId,
    /// The reporter's own JSON.
    pub payload: Option<ContentId>,
    /// The verdict, if this report ends a review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
}

/// An operation on tasks or task teams, asked for by a person or by a task's agent.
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
        report: TaskReport,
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
        report: TaskReport,
    },
    ForgetTeam(TeamId),
    /// The worktree of this agent or task instance has been merged into the checkout.
    Merged {
        owner: AgentId,
        into: String,
    },
    /// The asker starts or stops waiting for other tasks, and holds no slot meanwhile.
    Waiting(bool),
    /// Lets tasks that a limit holds, their provider's too, try again.
    Resume,
}
