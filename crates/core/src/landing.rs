//! The way of a worktree's work onto a branch, and the merge queue that takes it there.

use std::fmt;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, TaskId, TeamId};

use crate::{Body, Checks, ContentId};

/// Where work lands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeTarget {
    /// The branch that the user has checked out, with its files.
    Checkout,
    /// A branch that is checked out nowhere.
    Branch(String),
}

impl MergeTarget {
    pub fn branch(&self) -> Option<&str> {
        match self {
            Self::Checkout => None,
            Self::Branch(name) => Some(name),
        }
    }
}

impl fmt::Display for MergeTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.branch().unwrap_or("the checkout"))
    }
}

/// A worktree's latest attempt to land.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub target: MergeTarget,
    /// The checkout's branch when the user asked for the merge. It lands on no other.
    pub checked_out: Option<String>,
    /// They must pass on the merged result.
    pub checks: Vec<String>,
    pub on_failure: OnFailure,
    pub stage: LandingStage,
    /// The report with which the work was first complete. Later ones tell only of repairs.
    pub report: Option<Body>,
    /// A review has approved the work, and it has since changed only where it conflicted.
    pub is_approved: bool,
    /// The files in which it last conflicted.
    pub contested: Vec<String>,
    /// The last conflict that its agent was asked to resolve.
    pub conflict: Option<ReturnedConflict>,
}

impl Landing {
    pub(crate) fn new(target: MergeTarget, checks: Vec<String>, on_failure: OnFailure) -> Self {
        Self {
            target,
            checked_out: None,
            checks,
            on_failure,
            stage: LandingStage::Queued,
            report: None,
            is_approved: false,
            contested: Vec::new(),
            conflict: None,
        }
    }

    /// Whether Volery, and not the work's agent, has the next step.
    pub fn is_pending(&self) -> bool {
        matches!(self.stage, LandingStage::InReview(_) | LandingStage::Queued)
    }
}

/// What becomes of work that conflicts, or that breaks the checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// It goes back to its agent.
    Return,
    Refuse,
    /// It is one part of a team's work, of which all lands or none.
    RefuseAll,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LandingStage {
    /// With the review's task, once that has been submitted.
    InReview(Option<TaskId>),
    Queued,
    /// Its agent has it back.
    Returned,
    /// With its commit on the target, or `None` if the target had all of it already.
    Landed(Option<String>),
    Refused(Body),
}

/// The two commits whose merge an agent was given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReturnedConflict {
    pub work: String,
    pub tip: String,
}

/// The merge queue's own state. The work in it is the worktrees whose stage is `Queued`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MergeQueue {
    /// Counts the steps that a host was asked to take, so that a late result is not taken for the
    /// current one.
    pub step: u64,
    pub batch: Option<MergeBatch>,
    /// These failed the checks together, and it is not yet known which is to blame.
    pub suspects: Vec<AgentId>,
}

/// The work that is being merged and checked together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MergeBatch {
    pub target: MergeTarget,
    /// The owners of the worktrees, in the order of merging. There are none while a backlog's
    /// starting commit is checked.
    pub owners: Vec<AgentId>,
    /// The backlog that it lands for.
    pub backlog: Option<TeamId>,
    pub checks: Vec<String>,
    /// Set once the checks have passed. The target is then being moved.
    pub advance: Option<Advance>,
}

/// A move of the target, to a commit whose checks have passed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Advance {
    pub from: String,
    pub to: String,
    /// What lands with the move, each with its own commit if it has one.
    pub landed: Vec<(AgentId, Option<String>)>,
}

/// What a host found when it merged a batch, aside, and ran the checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrialMerge {
    /// Where the target stood.
    pub tip: String,
    /// One for each of the batch's owners.
    pub outcomes: Vec<MergeOutcome>,
    /// For the last commit that was made, or else for the tip. `None` if none were run.
    pub checks: Option<Checks>,
    /// The checks fail on the tip too, so the work is not to blame.
    pub is_tip_broken: bool,
}

/// How one worktree's work merged with the tip and with the work before it in its batch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeOutcome {
    /// This commit has it.
    Merged(String),
    /// It adds nothing.
    Contained,
    /// It conflicts with the tip. `work` is its commit.
    Conflict {
        work: String,
        files: Vec<String>,
    },
    /// It conflicts only with other work of the batch.
    Overlap(Vec<String>),
    /// It holds conflict markers. The text says where.
    Markers(ContentId),
    Failed(String),
}

/// What a host tells the merge queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeEvent {
    Tried(Box<TrialMerge>),
    Advanced,
    /// Someone else moved the target first.
    Overtaken,
    /// The target cannot be read or moved, for this reason.
    Failed(String),
}
