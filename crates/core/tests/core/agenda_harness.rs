//! Plan and schedule calls for a [`Rig`].

use serde_json::{Value, json};
use volery_core::*;
use volery_spec::{AgendaOp, Cadence, ItemStatus, PlanEdit, Priority, ScheduleRequest, Start};

use crate::harness::*;

pub type Op = AgendaOp<ContentId>;

pub const MINUTE: u64 = 60_000;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;

pub fn with_packs(mut changes: Value) -> Value {
    changes["tools"] = json!({"toolpacks": ["core", "shell", "plan", "scheduler"]});
    changes
}

pub fn time(text: &str) -> Timestamp {
    Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

pub fn order(to: &str, cadence: Cadence) -> ScheduleRequest<ContentId> {
    ScheduleRequest {
        body: TEXT,
        to: Some(to.into()),
        sender: None,
        priority: Priority::P3,
        waits_for_quiet: false,
        cadence,
        start: None,
        timezone: None,
        task: None,
    }
}

pub fn every(to: &str, interval: u64) -> ScheduleRequest<ContentId> {
    order(to, Cadence::EveryMs(interval))
}

pub fn after(to: &str, delay: u64) -> ScheduleRequest<ContentId> {
    ScheduleRequest { start: Some(Start::AfterMs(delay)), ..order(to, Cadence::Once) }
}

pub fn cron(to: &str, expression: &str, zone: &str) -> ScheduleRequest<ContentId> {
    ScheduleRequest { timezone: Some(zone.into()), ..order(to, Cadence::Cron(expression.into())) }
}

pub fn edit(owner: &str, items: usize) -> PlanEdit<ContentId> {
    PlanEdit {
        items: vec![TEXT; items],
        ticked: Vec::new(),
        owner: Some(owner.into()),
        instructions: None,
        clears_instructions: false,
        cooldown_ms: None,
        max_nudges: None,
    }
}

pub fn create(edit: PlanEdit<ContentId>) -> Op {
    Op::CreatePlan { title: TEXT, edit, replaces_active: false }
}

pub fn mark(number: usize, status: ItemStatus) -> Op {
    Op::SetItem { number, status, text: None, note: None, clears_note: false }
}

pub fn call(op: Op) -> Intent {
    Intent::Agenda(op.into())
}

impl Rig {
    pub fn as_user(&mut self, op: Op) -> Result<(), String> {
        self.try_apply(Input::Agenda(op.into())).map(drop).map_err(|it| it.to_string())
    }

    #[track_caller]
    pub fn schedule(&mut self, order: ScheduleRequest<ContentId>) {
        self.as_user(Op::Schedule(order)).unwrap();
    }

    /// The agent must be thinking, and is again afterwards.
    #[track_caller]
    pub fn as_agent(&mut self, agent: &str, op: Op) -> Result<(), String> {
        self.reply(agent, [call(op)]);
        match self.outcomes(agent).pop().unwrap() {
            ToolOutcome::Agenda(_) => Ok(()),
            other => Err(refused(&other).into()),
        }
    }

    pub fn firings(&self) -> usize {
        self.messages().iter().filter(|it| it.kind == MessageKind::Scheduled).count()
    }
}
