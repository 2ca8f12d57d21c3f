//! What a task reports, and what Volery finds when it looks.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ContentId;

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
    /// Why the work goes back unchecked, as when files have changed since its review.
    #[serde(rename = "unreviewed")]
    pub objection: Option<ContentId>,
    /// Its result as JSON, which fits its schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<ContentId>,
    /// Since it was given a conflict, it has changed only the files that conflicted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_resolved: bool,
}

impl Findings {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The result of running checks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    pub passed: bool,
    /// Each command, with the output of those that failed.
    pub output: ContentId,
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
