//! What can be asked of tasks, task teams and backlogs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Position, StepFailure, TaskId, TeamId};

use crate::{ContentId, ScheduleId, TaskDefinition, TaskReport, TeamSettings};

/// An operation on tasks or task teams, asked for by a person or by an agent.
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
    /// Steers the task, and first reopens it if it has ended.
    Continue {
        task: TaskId,
        body: ContentId,
    },
    Cancel(TaskId),
    Report {
        task: TaskId,
        report: TaskReport,
    },
    /// The asker's report of completion was refused. A refused input changes nothing, so this one
    /// counts the try.
    ReportedEarly,
    /// The task that a schedule's firing waits for, or why the host cannot define it.
    Scheduled {
        schedule: ScheduleId,
        task: Result<(TaskId, Box<TaskDefinition>), StepFailure>,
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
    RunBacklog(Box<BacklogRun>),
    /// The host cannot submit the review that this task's work waits for.
    ReviewNotStarted {
        task: TaskId,
        why: String,
    },
    /// Queues these worktrees, of agents or of tasks' instances, for a merge into the checkout. If
    /// they are a team's, all land or none.
    Merge {
        owners: Vec<AgentId>,
        team: Option<TeamId>,
        runs_checks: bool,
        /// The branch that each owner's checkout is on.
        checked_out: BTreeMap<AgentId, String>,
    },
    /// A worktree was merged into the checkout outside the queue. Only journals of 0.2.0 hold this.
    Merged {
        owner: AgentId,
        into: String,
    },
    /// The asker starts or stops waiting for other tasks, and holds no slot meanwhile.
    Waiting(bool),
    /// Lets tasks that a limit holds, their provider's too, try again.
    Resume,
}

/// One run of a backlog's file. Items that it does not list, and that have not landed, are dropped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BacklogRun {
    pub team: TeamId,
    pub settings: TeamSettings,
    pub file: PathBuf,
    pub review: Option<ContentId>,
    /// The earlier and the new name of each item that is otherwise as it was.
    pub renamed: Vec<(String, String)>,
    /// Adds to [`crate::BacklogState::rewritten`].
    pub rewritten: Vec<String>,
    pub items: Vec<ItemRun>,
    /// Tasks that have tried and failed get new tries.
    pub retries: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemRun {
    /// A new item, or an edited one, whose earlier task is dropped.
    New {
        id: TaskId,
        definition: Box<TaskDefinition>,
    },
    Same {
        task: TaskId,
        after: Vec<String>,
        unattended: bool,
    },
}

impl ItemRun {
    pub(crate) fn definition(&self) -> Option<&TaskDefinition> {
        if let Self::New { definition, .. } = self { Some(definition) } else { None }
    }
}
