//! How plans and schedules are put to a model. The words depend on the journal alone.

use volery_core::{
    AgendaAnswer, ContentId, Plan, PlanChange, PlanHeadline, PlanItem, PlanStatus, Schedule,
    ScheduleStatus,
};
use volery_spec::text::one_line;
use volery_spec::{Cadence, ItemStatus};
use volery_store::{Reader, Result};

use super::tags::enclose;

const BODY_CHARS: usize = 200;

pub fn answer(answer: &AgendaAnswer, journal: &Reader) -> Result<String> {
    let mut lines = Vec::new();
    match answer {
        AgendaAnswer::Plan { current, archived } => {
            match current {
                Some(plan) => lines.extend(whole(plan, journal)?),
                None => lines.push("There is no open plan.".into()),
            }
            for plan in archived {
                lines.push(format!("Archived: {}", headline(plan, journal)?));
            }
        }
        AgendaAnswer::PlanChanged { plan, change } => {
            match change {
                PlanChange::Item { number, item: changed } => {
                    lines.push(item(*number, changed, journal)?)
                }
                PlanChange::Closed => lines.push("Closed.".into()),
                PlanChange::Created | PlanChange::Updated => {}
            }
            lines.push(headline(plan, journal)?);
        }
        AgendaAnswer::Schedules { now, schedules } => {
            for one in schedules {
                lines.push(schedule(one, journal)?);
            }
            lines.extend(schedules.is_empty().then(|| "There are no schedules.".into()));
            lines.push(format!("It is now {now}."));
        }
    }
    Ok(lines.join("\n"))
}

pub(super) fn nudge(plan: &Plan, journal: &Reader) -> Result<String> {
    let mut lines = vec![headline(&plan.headline(), journal)?];
    lines.extend(details(plan, |item| item.status == ItemStatus::Tbd, journal)?);
    // It names no author, since any agent that holds the tools may have edited it.
    Ok(format!(
        "Your plan has open items. Carry on with the next, and mark each as done or wont_do when it is, or tell someone who can.\n{}",
        enclose("plan", "", &lines.join("\n"))
    ))
}

fn text(id: ContentId, journal: &Reader) -> Result<String> {
    Ok(journal.content(id)?.into_text())
}

fn whole(plan: &Plan, journal: &Reader) -> Result<Vec<String>> {
    let Plan { owner, cooldown_ms, nudges, max_nudges, .. } = plan;
    let most = if *max_nudges == 0 { String::new() } else { format!(" of {max_nudges}") };
    let mut lines = vec![
        headline(&plan.headline(), journal)?,
        format!("Owner: {owner}. Nudges: {nudges}{most}, at least {cooldown_ms} ms apart."),
    ];
    lines.extend(details(plan, |_| true, journal)?);
    Ok(lines)
}

fn details(plan: &Plan, shows: fn(&PlanItem) -> bool, journal: &Reader) -> Result<Vec<String>> {
    let shown = (1..).zip(&plan.items).filter(|(_, one)| shows(one));
    let instructions =
        plan.instructions.map(|id| Ok(format!("Instructions: {}", text(id, journal)?)));
    shown.map(|(number, one)| item(number, one, journal)).chain(instructions).collect()
}

pub fn headline(plan: &PlanHeadline, journal: &Reader) -> Result<String> {
    let PlanHeadline { id, title, status, open, total } = plan;
    let status = match status {
        PlanStatus::Active => "active",
        PlanStatus::Done => "done",
        PlanStatus::Abandoned => "abandoned",
    };
    Ok(format!("Plan {id} ({status}, {open} of {total} open): {}", text(*title, journal)?))
}

pub fn item(number: usize, item: &PlanItem, journal: &Reader) -> Result<String> {
    let note = item.note.map(|note| text(note, journal)).transpose()?;
    let note = note.map(|note| format!(" (note: {note})")).unwrap_or_default();
    Ok(format!("item_{number} [{}] {}{note}", item.status, text(item.text, journal)?))
}

pub fn schedule(schedule: &Schedule, journal: &Reader) -> Result<String> {
    let (Schedule { id, created_by, priority, due, firings, .. }, to) =
        (schedule, schedule.target());
    let state = match (schedule.status, &schedule.suspended) {
        (ScheduleStatus::Active, None) => format!("next at {due}"),
        (ScheduleStatus::Active, Some(why)) => format!("suspended, because {why}"),
        (ScheduleStatus::Done, _) => "done".into(),
        (ScheduleStatus::Cancelled, _) => "cancelled".into(),
    };
    let quiet = if schedule.waits_for_quiet { ", when quiet" } else { "" };
    Ok(format!(
        "Schedule {id} ({}; {state}; sent {firings}; set by {created_by}) to {to} at {priority}{quiet}: {}",
        cadence(schedule),
        one_line(&text(schedule.body, journal)?, BODY_CHARS)
    ))
}

pub fn cadence(schedule: &Schedule) -> String {
    match &schedule.cadence {
        Cadence::Once => "once".into(),
        Cadence::EveryMs(interval) => {
            let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
            let whole = units.into_iter().find(|(size, _)| interval % size == 0);
            let (size, unit) = whole.unwrap_or((1, "ms"));
            format!("every {}{unit}", interval / size)
        }
        Cadence::Cron(expression) => format!("cron {expression}, {}", schedule.timezone),
    }
}
