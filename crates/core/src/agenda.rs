//! Plans and schedules: what keeps a team going when nobody writes to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Cadence, ItemStatus, Priority};

use crate::{Address, ContentId, Party, PlanId, Route, ScheduleId, Timestamp};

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
    /// Those that were delivered.
    pub nudges: u64,
    /// How many of the latest have moved nothing.
    pub idle_nudges: u32,
    pub last_nudge: Option<Timestamp>,
    /// Set once it is archived.
    pub closing: Option<Closing>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PlanItem {
    pub text: ContentId,
    pub status: ItemStatus,
    pub note: Option<ContentId>,
    /// It has been done or dropped at some time, so doing that again is no progress.
    pub was_settled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Closing {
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
            Some(Closing { is_abandoned: true, .. }) => PlanStatus::Abandoned,
            _ if open == 0 => PlanStatus::Done,
            _ => PlanStatus::Active,
        };
        PlanHeadline { id: self.id, title: self.title, status, open, total: self.items.len() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub body: ContentId,
    pub to: Address,
    /// The name that its messages carry.
    pub sender: String,
    /// Whose rights it sends with.
    pub created_by: Party,
    pub created_at: Timestamp,
    pub priority: Priority,
    pub waits_for_quiet: bool,
    pub cadence: Cadence,
    pub timezone: String,
    pub status: ScheduleStatus,
    /// While it is active.
    pub due: Timestamp,
    /// Why the present configuration does not let it fire.
    pub suspended: Option<String>,
    pub firings: u64,
    pub last_fired: Option<Timestamp>,
    /// Older journals lack it, so their ended schedules count as the first to have ended.
    #[serde(default)]
    pub ended_at: Option<Timestamp>,
    /// That of the activation that made it.
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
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

/// The sender of a scheduled message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScheduleSender {
    pub name: String,
    pub schedule: ScheduleId,
    pub created_by: Party,
}

/// The result of a plan or schedule call. It copies the rows, so that it always reads the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgendaAnswer {
    Plan { current: Option<Plan>, archived: Vec<PlanHeadline> },
    PlanChanged { plan: PlanHeadline, change: PlanChange },
    Schedules { now: Timestamp, schedules: Vec<Schedule> },
}
