//! What the plan and schedule tools ask for. `T` is a piece of text, or the core's reference to one.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Priority, Tool};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgendaOp<T> {
    CreatePlan {
        title: T,
        edit: PlanEdit<T>,
        replaces_active: bool,
    },
    ShowPlan {
        with_archived: bool,
    },
    UpdatePlan {
        title: Option<T>,
        edit: PlanEdit<T>,
        replaces_items: bool,
    },
    SetItem {
        number: usize,
        status: ItemStatus,
        text: Option<T>,
        note: Option<T>,
        #[serde(default)]
        clears_note: bool,
    },
    ClosePlan {
        abandons: bool,
        reason: Option<T>,
    },
    Schedule(ScheduleRequest<T>),
    ListSchedules {
        with_inactive: bool,
    },
    CancelSchedule(u64),
}

/// The fields to set in a plan. A field that is `None` keeps its value, or gets its default in a
/// new plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanEdit<T> {
    pub items: Vec<T>,
    /// The indices of the `items` that are done already.
    #[serde(default)]
    pub ticked: Vec<usize>,
    pub owner: Option<String>,
    pub instructions: Option<T>,
    #[serde(default)]
    pub clears_instructions: bool,
    pub cooldown_ms: Option<u64>,
    pub max_nudges: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    Tbd,
    Done,
    WontDo,
}

/// A request for a new schedule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRequest<T> {
    pub body: T,
    /// An agent, `user` or a `#channel`. `None` means the coordinator.
    pub to: Option<String>,
    pub sender: Option<String>,
    pub priority: Priority,
    pub waits_for_quiet: bool,
    pub cadence: Cadence,
    /// `None` means one interval from now, or the next match.
    pub start: Option<Start>,
    /// The time zone of a cron expression, and of a start with no offset. `None` means UTC.
    pub timezone: Option<String>,
    /// The request for a task, as JSON. Each firing then starts that, and sends no message.
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub task: Option<T>,
}

/// How often a schedule fires.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cadence {
    Once,
    EveryMs(u64),
    Cron(String),
}

/// When a schedule first fires.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// An ISO 8601 date and time.
    At(String),
    AfterMs(u64),
}

impl<T> AgendaOp<T> {
    pub const MOST_ITEMS: usize = 100;

    pub fn tool(&self) -> Tool {
        match self {
            Self::CreatePlan { .. } => Tool::PlanCreate,
            Self::ShowPlan { .. } => Tool::PlanStatus,
            Self::UpdatePlan { .. } => Tool::PlanUpdate,
            Self::SetItem { .. } => Tool::PlanItem,
            Self::ClosePlan { .. } => Tool::PlanClose,
            Self::Schedule(ScheduleRequest { cadence: Cadence::Once, .. }) => Tool::ScheduleOnce,
            Self::Schedule(_) => Tool::ScheduleRecurring,
            Self::ListSchedules { .. } => Tool::ScheduleList,
            Self::CancelSchedule(_) => Tool::ScheduleCancel,
        }
    }

    pub fn map_text<U>(self, keep: &mut dyn FnMut(T) -> U) -> AgendaOp<U> {
        use AgendaOp::*;
        match self {
            CreatePlan { title, edit, replaces_active } => {
                CreatePlan { title: keep(title), edit: edit.map_text(keep), replaces_active }
            }
            ShowPlan { with_archived } => ShowPlan { with_archived },
            UpdatePlan { title, edit, replaces_items } => {
                let title = title.map(&mut *keep);
                UpdatePlan { title, edit: edit.map_text(keep), replaces_items }
            }
            SetItem { number, status, text, note, clears_note } => SetItem {
                number,
                status,
                text: text.map(&mut *keep),
                note: note.map(keep),
                clears_note,
            },
            ClosePlan { abandons, reason } => ClosePlan { abandons, reason: reason.map(keep) },
            Schedule(request) => Schedule(ScheduleRequest {
                body: keep(request.body),
                to: request.to,
                sender: request.sender,
                priority: request.priority,
                waits_for_quiet: request.waits_for_quiet,
                cadence: request.cadence,
                start: request.start,
                timezone: request.timezone,
                task: request.task.map(keep),
            }),
            ListSchedules { with_inactive } => ListSchedules { with_inactive },
            CancelSchedule(id) => CancelSchedule(id),
        }
    }
}

impl<T> PlanEdit<T> {
    fn map_text<U>(self, keep: &mut dyn FnMut(T) -> U) -> PlanEdit<U> {
        PlanEdit {
            items: self.items.into_iter().map(&mut *keep).collect(),
            ticked: self.ticked,
            owner: self.owner,
            instructions: self.instructions.map(keep),
            clears_instructions: self.clears_instructions,
            cooldown_ms: self.cooldown_ms,
            max_nudges: self.max_nudges,
        }
    }
}

impl fmt::Display for ItemStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tbd => "tbd",
            Self::Done => "done",
            Self::WontDo => "wont_do",
        })
    }
}
