//! Plans and schedules. `Command::Call` changes them, with the arguments of their tools.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{
    ContentId, Nudge, NudgeKind, Plan, PlanChange, PlanHeadline, PlanId, PlanItem, PlanStatus,
    Project, Schedule, ScheduleChange, ScheduleId, ScheduleStatus, Status, TimerPurpose, Timestamp,
};
use volery_spec::text::one_line;
use volery_spec::{AgentId, Cadence, ItemStatus, Priority};

use super::phrases::LINE_CHARS;
use super::{Time, Tone, View, span};
use crate::Error;
use crate::wording::agenda as words;

#[derive(Debug, Serialize, JsonSchema)]
pub struct PlanView {
    pub id: PlanId,
    pub title: String,
    pub status: PlanStatus,
    pub is_archived: bool,
    /// Why it was closed.
    pub reason: Option<String>,
    pub target_agent: AgentId,
    pub created_by: String,
    pub created_at: Time,
    pub instructions: Option<String>,
    pub open_items: usize,
    pub items: Vec<PlanItemView>,
    pub nudge_cooldown_ms: u64,
    /// 0 means no limit.
    pub max_nudges: u64,
    pub nudges: u64,
    pub next_nudge_at: Option<Time>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PlanItemView {
    pub id: String,
    pub text: String,
    pub status: ItemStatus,
    pub note: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ScheduleView {
    pub id: ScheduleId,
    pub status: ScheduleStatus,
    /// Why the current configuration keeps the schedule from firing.
    pub suspended: Option<String>,
    /// The status of the project, if that keeps it from firing.
    pub held_while: Option<Status>,
    /// The cadence in words.
    pub when: String,
    pub every_ms: Option<u64>,
    pub cron: Option<String>,
    pub timezone: String,
    pub next_at: Option<Time>,
    pub last_at: Option<Time>,
    pub firings: u64,
    /// An agent, `user`, a `#channel`, or `a new task`.
    pub to: String,
    pub sender: String,
    pub created_by: String,
    pub priority: Priority,
    pub wait_for_quiet: bool,
    pub body: String,
}

impl View {
    /// The open plan, if there is one, and then the archived ones, newest first.
    pub fn plans(&self, project: &Project, with_archived: bool) -> Result<Vec<PlanView>, Error> {
        let archived = project.archived_plans().filter(|_| with_archived);
        project.plan().into_iter().chain(archived).map(|plan| self.plan(project, plan)).collect()
    }

    fn plan(&self, project: &Project, plan: &Plan) -> Result<PlanView, Error> {
        let text = |id: Option<ContentId>| id.map(|id| self.text(id)).transpose();
        let item = |(number, item): (usize, &PlanItem)| {
            Ok(PlanItemView {
                id: format!("item_{number}"),
                text: self.text(item.text)?,
                status: item.status,
                note: text(item.note)?,
            })
        };
        let nudge = project.timers_of(&plan.owner).find(|timer| {
            matches!(timer.purpose, TimerPurpose::Nudge(Nudge { kind: NudgeKind::Plan, .. }))
        });
        let PlanHeadline { status, open, .. } = plan.headline();
        Ok(PlanView {
            id: plan.id,
            title: self.text(plan.title)?,
            status,
            is_archived: plan.closing.is_some(),
            reason: text(plan.closing.and_then(|closing| closing.reason))?,
            target_agent: plan.owner.clone(),
            created_by: plan.created_by.to_string(),
            created_at: Time(plan.created_at),
            instructions: text(plan.instructions)?,
            open_items: open,
            items: (1..).zip(&plan.items).map(item).collect::<Result<_, Error>>()?,
            nudge_cooldown_ms: plan.cooldown_ms,
            max_nudges: plan.max_nudges,
            nudges: plan.nudges,
            next_nudge_at: nudge
                .filter(|_| plan.closing.is_none() && halted_status(project).is_none())
                .map(|timer| Time(timer.due)),
        })
    }

    /// Oldest first.
    pub fn schedules(
        &self,
        project: &Project,
        with_inactive: bool,
    ) -> Result<Vec<ScheduleView>, Error> {
        let shown = |it: &&Schedule| with_inactive || it.status == ScheduleStatus::Active;
        project.schedules().filter(shown).map(|schedule| self.schedule(project, schedule)).collect()
    }

    pub fn schedule(&self, project: &Project, schedule: &Schedule) -> Result<ScheduleView, Error> {
        let is_active = schedule.status == ScheduleStatus::Active;
        let held_while = halted_status(project).filter(|_| is_active);
        let is_live = is_active && schedule.suspended.is_none() && held_while.is_none();
        let (every_ms, cron) = match &schedule.cadence {
            Cadence::Once => (None, None),
            Cadence::EveryMs(interval) => (Some(*interval), None),
            Cadence::Cron(expression) => (None, Some(expression.clone())),
        };
        Ok(ScheduleView {
            id: schedule.id,
            status: schedule.status,
            suspended: schedule.suspended.clone(),
            held_while,
            when: words::cadence(schedule),
            every_ms,
            cron,
            timezone: schedule.timezone.clone(),
            next_at: is_live.then_some(Time(schedule.due)),
            last_at: schedule.last_fired.map(Time),
            firings: schedule.firings,
            to: schedule.target(),
            sender: schedule.sender.clone(),
            created_by: schedule.created_by.to_string(),
            priority: schedule.priority,
            wait_for_quiet: schedule.waits_for_quiet,
            body: self.text(schedule.body)?,
        })
    }

    pub(super) fn plan_words(
        &self,
        plan: &PlanHeadline,
        change: &PlanChange,
    ) -> Result<(Tone, String), Error> {
        let PlanHeadline { id, open, total, .. } = plan;
        let headline = one_line(&words::headline(plan, &self.journal)?, LINE_CHARS);
        let tone = if plan.status == PlanStatus::Done { Tone::Good } else { Tone::Action };
        let line = match change {
            PlanChange::Created => format!("creates {headline}"),
            PlanChange::Updated => format!("updates {headline}"),
            PlanChange::Closed => format!("closes {headline}"),
            PlanChange::Item { number, item } => {
                let item = one_line(&words::item(*number, item, &self.journal)?, LINE_CHARS);
                format!("marks {item}; plan {id} has {open} of {total} open")
            }
        };
        Ok((tone, line))
    }

    pub(super) fn schedule_words(
        &self,
        at: Timestamp,
        schedule: &Schedule,
        change: ScheduleChange,
    ) -> Result<(Tone, String), Error> {
        let (id, to) = (schedule.id, schedule.target());
        let wait = span(schedule.due.since(at));
        Ok(match change {
            ScheduleChange::Created => {
                let body = one_line(&self.text(schedule.body)?, LINE_CHARS);
                let cadence = words::cadence(schedule);
                (
                    Tone::Action,
                    format!("sets schedule {id} ({cadence}), due in {wait}, to {to}: {body}"),
                )
            }
            ScheduleChange::Fired if schedule.status == ScheduleStatus::Done => {
                (Tone::Detail, format!("schedule {id} is done"))
            }
            ScheduleChange::Fired | ScheduleChange::Resumed => {
                (Tone::Aside, format!("schedule {id} is next due in {wait}"))
            }
            ScheduleChange::Cancelled => (Tone::Action, format!("cancels schedule {id}")),
            ScheduleChange::Suspended => {
                let why = schedule.suspended.as_deref().unwrap_or_default();
                (Tone::Warning, format!("schedule {id} is suspended, because {why}"))
            }
        })
    }
}

/// The project's status, if it is one in which no nudge or schedule fires.
fn halted_status(project: &Project) -> Option<Status> {
    match project.head().status {
        Status::Initialized | Status::Running => None,
        status @ (Status::Submitted | Status::Completed | Status::Stopped) => Some(status),
    }
}
