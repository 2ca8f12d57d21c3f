//! Plans and schedules: what keeps a team going when nobody writes to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Cadence, ItemStatus, Priority, TaskId};

use crate::{Address, ContentId, Party, PlanId, Route, ScheduleId, Timestamp};

/// A checklist, whose owner is nudged until every item is done or dropped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: PlanId,
    pub title: ContentId,
    pub instructions: Option<ContentId>,
    pub items: Vec<PlanItem>,
    /// The configured agent that is nudged.
    pub owner: AgentId,
    pub created_by: Party,
    pub created_at: Timestamp,
    pub cooldown_ms: u64,
    /// 0 means no limit.
    pub max_nudges: u64,
    /// How many nudges have been delivered.
    pub nudges: u64,
    /// How many nudges in a row have led to no progress.
    pub idle_nudges: u32,
    pub last_nudge: Option<Timestamp>,
    /// Set once it is archived.
    pub closing: Option<PlanClosure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PlanItem {
    pub text: ContentId,
    pub status: ItemStatus,
    pub note: Option<ContentId>,
    /// The item has been done or dropped before, so doing that again does not count as progress.
    pub was_settled: bool,
}

/// How a plan was closed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PlanClosure {
    pub is_abandoned: bool,
    pub reason: Option<ContentId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanStatus {
    Active,
    Done,
    Abandoned,
}

/// A plan without its items.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PlanHeadline {
    pub id: PlanId,
    pub title: ContentId,
    pub status: PlanStatus,
    pub open: usize,
    pub total: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanChange {
    Created,
    Updated,
    Item { number: usize, item: PlanItem },
    Closed,
}

impl Plan {
    pub(crate) fn ever_settled(&self) -> usize {
        self.items.iter().filter(|item| item.was_settled).count()
    }

    pub fn headline(&self) -> PlanHeadline {
        let open = self.items.iter().filter(|item| item.status == ItemStatus::Tbd).count();
        let status = match self.closing {
            Some(PlanClosure { is_abandoned: true, .. }) => PlanStatus::Abandoned,
            _ if open == 0 => PlanStatus::Done,
            _ => PlanStatus::Active,
        };
        PlanHeadline { id: self.id, title: self.title, status, open, total: self.items.len() }
    }
}

/// A message that is sent later, or a task that is started later, once or repeatedly.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub body: ContentId,
    pub to: Address,
    /// The name that its messages carry.
    pub sender: String,
    /// The schedule sends with this party's rights.
    pub created_by: Party,
    pub created_at: Timestamp,
    pub priority: Priority,
    pub waits_for_quiet: bool,
    pub cadence: Cadence,
    pub timezone: String,
    pub status: ScheduleStatus,
    /// When it next fires. This has a meaning only while it is active.
    pub due: Timestamp,
    /// Why the present configuration does not let it fire.
    pub suspended: Option<String>,
    pub firings: u64,
    pub last_fired: Option<Timestamp>,
    /// Older journals lack it, so their ended schedules count as the first to have ended.
    #[serde(default)]
    pub ended_at: Option<Timestamp>,
    /// The route of the activation that created it.
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<ScheduledTask>,
}

/// The task that a schedule starts in place of a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduledTask {
    /// As JSON. Only the host reads this.
    pub request: ContentId,
    /// The schedule has fired, and the host has yet to define the task.
    pub is_due: bool,
    pub last: Option<TaskId>,
}

impl Schedule {
    /// Where its text goes, in words.
    pub fn target(&self) -> String {
        if self.task.is_some() { "a new task".into() } else { self.to.to_string() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleStatus {
    Active,
    Done,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleChange {
    Created,
    Fired,
    Cancelled,
    Suspended,
    Resumed,
}

/// The result of a plan or schedule call. It holds copies of the rows, so that later changes do not
/// alter what the model was told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgendaAnswer {
    Plan { current: Option<Plan>, archived: Vec<PlanHeadline> },
    PlanChanged { plan: PlanHeadline, change: PlanChange },
    Schedules { now: Timestamp, schedules: Vec<Schedule> },
}
