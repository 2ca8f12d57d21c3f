//! The row of a task.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, TaskId};

use crate::{
    Address, Agent, Attempt, Body, Checks, ContentId, Descent, Grant, Landing, LandingStage,
    MessageId, RefusedRequests, ReviewVerdict, Route, ScheduleId, TaskDefinition, TaskStatus,
    TestChanges, Timestamp, Usage, Worktree,
};

/// An objective given to a fresh instance of a role. The row outlives the instance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Counts up in the order of submission.
    pub number: u64,
    pub agent: AgentId,
    /// The task whose agent submitted it.
    pub parent: Option<TaskId>,
    /// Who started the task at the top of its tree, unless the user did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starter: Option<Starter>,
    #[serde(rename = "order")]
    pub definition: TaskDefinition,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub progress: TaskProgress,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Starter {
    /// A configured agent or a chat, with where and by whom it had been asked.
    Agent {
        id: AgentId,
        route: Route,
        requester: Option<Address>,
    },
    Schedule(ScheduleId),
}

impl Task {
    /// The configured agent or chat at the top of its tree.
    pub fn starting_agent(&self) -> Option<&AgentId> {
        if let Some(Starter::Agent { id, .. }) = &self.starter { Some(id) } else { None }
    }

    /// Whether it is a part of the agent team's run, since a configured agent or a schedule started it.
    pub fn is_of_run(&self) -> bool {
        self.starter.is_some() && !self.starting_agent().is_some_and(AgentId::is_instance)
    }

    pub(crate) fn descent(&self) -> Descent {
        Descent { depth: self.definition.depth, starter: self.starting_agent().cloned() }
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
    /// The latest run of its checks.
    pub checks: Option<Checks>,
    pub denied_calls: u32,
    /// The kinds of call that a person has allowed for the whole task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
    /// At the top of a tree, how many tasks and sub-agents have been started below it.
    #[serde(rename = "delegated")]
    pub descendants: u32,
    /// If it is a blocked coordinator whose team requires a review, why none covers the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_review: Option<String>,
    /// Steering messages that its agent has not acknowledged yet.
    #[serde(rename = "unheard")]
    pub unacked: Vec<MessageId>,
    /// Steering messages that never reached its agent, for example because the task ended first.
    pub undelivered: Vec<MessageId>,
    pub usage: Usage,
    pub tree: Option<Worktree>,
    /// Its worktree may be gone or behind, so the host must look before the next turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub must_prepare: bool,
    /// The payload of its last report, and once that has been found to fit the task's schema, the
    /// result as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<ContentId>,
    /// Its latest tries that were turned down or given up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// Its latest steering messages, if another engine may have to be told them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steering: Vec<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<FollowUp>,
    /// What is kept of its instance after its end, so that it can be continued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Box<Agent>>,
}

impl TaskProgress {
    pub fn landing(&self) -> Option<&Landing> {
        self.tree.as_ref()?.landing.as_deref()
    }

    /// Whether its work is in review or in the merge queue.
    pub fn is_landing(&self) -> bool {
        self.landing().is_some_and(Landing::is_pending)
    }

    /// As `is_landing`, or its agent has the work back.
    pub(crate) fn is_on_its_way(&self) -> bool {
        self.landing().is_some_and(|it| it.is_pending() || it.stage == LandingStage::Returned)
    }

    /// Whether its work may still change without anyone steering it.
    pub fn is_open(&self) -> bool {
        self.status.is_live() || self.is_settling
    }

    /// Whether the tasks that start from this one must still wait. They wait for a blocked task
    /// too, since steering may yet complete it.
    pub fn holds_up_followers(&self) -> bool {
        !self.status.is_final() || self.is_settling
    }
}

/// More work for a backlog's task that had landed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FollowUp {
    pub request: ContentId,
    /// The last commit of the work that had landed.
    pub since: String,
}

/// The turns that a task has ended without a report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct UnreportedTurns {
    pub turns: u32,
    /// The latest text with which one of those turns ended.
    #[serde(rename = "last_words")]
    pub last_text: Option<ContentId>,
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
