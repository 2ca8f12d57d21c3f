//! What a project wants of a person, the most pressing first.

use maud::{Markup, html};
use volery_core::{EventKind, Outlook, Status};
use volery_project::{AgentStatus, NeedKind, StatusView, TaskState, TaskView, Window};
use volery_server::{Hosting, Problem};
use volery_spec::text::one_line;

use crate::frame::Scene;
use crate::widgets::{Mood, counted, plain, segment, worded};

const DETAIL_CHARS: usize = 240;
pub(crate) const OBJECTIVE_CHARS: usize = 60;
/// How many events to look through for what followed a limit.
const RECENT: u64 = 50;

pub(crate) struct Need {
    pub mood: Mood,
    pub title: String,
    pub detail: String,
    /// Where it is answered.
    pub href: String,
}

fn need(mood: Mood, title: impl Into<String>, detail: &str, href: String) -> Need {
    Need { mood, title: title.into(), detail: one_line(detail, DETAIL_CHARS), href }
}

pub(crate) fn stuck_tasks(status: &StatusView) -> usize {
    let states = [TaskState::InputRequired, TaskState::Blocked];
    states.iter().filter_map(|state| status.task_counts.get(state)).sum()
}

/// The tasks that wait for a person.
pub(crate) fn stuck(scene: &Scene) -> Result<Vec<TaskView>, Problem> {
    let tasks = if stuck_tasks(scene.status) > 0 { scene.view.tasks()? } else { Vec::new() };
    Ok(tasks.into_iter().map(|(_, task)| task).filter(|task| task.needs.is_some()).collect())
}

/// A limit that holds work, with what to do about it by now.
fn at_limit(scene: &Scene, title: String, message: &str, href: String) -> Result<Need, Problem> {
    use EventKind::{Configured, LimitReached, ModelRequested, Resumed};
    let recent = scene.view.records(Window::Last(RECENT))?;
    let steps = recent.iter().rev().map(|record| &record.kind);
    let is_reached = |step: &&EventKind| matches!(step, LimitReached { .. });
    let is_changed =
        steps.clone().take_while(|it| !is_reached(it)).any(|it| matches!(it, Configured));
    let mut earlier = steps.skip_while(|it| !is_reached(it));
    let detail = match earlier.find(|it| matches!(it, Resumed | ModelRequested { .. })) {
        _ if is_changed => "The configuration has changed since. Press Resume to go on.".into(),
        Some(Resumed) => {
            format!("Resume met it again. {message} Raise it first, then press Resume.")
        }
        _ => format!("{message} Press Resume to go on, after raising it if it is a budget."),
    };
    Ok(Need { mood: Mood::NeedsYou, title, detail, href })
}

/// All of a project's approvals as one need, for where there is no room for their cards.
pub(crate) fn approvals(scene: &Scene) -> Option<Need> {
    let open = &scene.status.approvals;
    let asks: Vec<String> = open.iter().take(3).map(crate::approvals::request).collect();
    let (title, href) = (counted(open.len(), "approval"), scene.base.to_owned());
    (!open.is_empty()).then(|| need(Mood::NeedsYou, title, &asks.join("; "), href))
}

/// Everything but approvals.
pub(crate) fn others(scene: &Scene) -> Result<Vec<Need>, Problem> {
    let (status, mut needs) = (scene.status, Vec::new());
    let at = |path: &str| format!("{}{path}", scene.base);
    let is_over = matches!(status.status, Status::Completed | Status::Stopped);
    if let Hosting::Nobody { reason: Some(reason) } = &scene.presence.hosting
        && !is_over
    {
        needs.push(need(Mood::Bad, "It cannot run", reason, at("/config")));
    }
    for broken in &status.platform_faults {
        let title = format!("{} needs mending", broken.platform);
        needs.push(need(Mood::Bad, title, &broken.fault, at("/config")));
    }
    if status.status == Status::Submitted {
        let report = scene.view.report()?.unwrap_or_default();
        let first_line = report.trim_start_matches(['#', ' ', '\n']).lines().next().unwrap_or("");
        needs.push(need(Mood::NeedsYou, "A report to review", first_line, at("/report")));
    }
    if status.status == Status::Running {
        for limit in &status.limits_reached {
            needs.push(at_limit(
                scene,
                "A limit is reached".into(),
                &limit.message,
                at("/config"),
            )?);
        }
        for agent in &status.agents {
            if agent.status == AgentStatus::Failed && !agent.id.is_instance() {
                let href = at(&format!("/agents/{}", segment(agent.id.as_str())));
                needs.push(need(Mood::Bad, format!("{} failed", agent.id), &agent.detail, href));
            }
        }
    }
    if status.outlook == Outlook::Stalled {
        let advice = "Nobody is working and there is no report. Tell the team how to go on.";
        needs.push(need(Mood::NeedsYou, "The team has stalled", advice, at("/messages")));
    }
    for task in stuck(scene)? {
        let Some(stuck) = task.needs else { continue };
        let href = at(&format!("/tasks/{}", stuck.task_id));
        let title = |what| format!("Task “{}” {what}", one_line(&task.objective, OBJECTIVE_CHARS));
        let what = match stuck.kind {
            NeedKind::Approval => continue,
            NeedKind::Help => "asks for help",
            NeedKind::Blocked => "is blocked",
            NeedKind::Dialog => "shows a dialog",
            NeedKind::Limit => {
                needs.push(at_limit(scene, title("is at a limit"), &stuck.message, href)?);
                continue;
            }
        };
        needs.push(need(Mood::NeedsYou, title(what), &stuck.message, href));
    }
    Ok(needs)
}

pub(crate) fn list(needs: &[Need], most: usize) -> Markup {
    let rows = |needs: &[Need]| {
        html! {
            @for need in needs {
                a.need.(need.mood.class()) href=(need.href) {
                    strong { (plain(&need.title)) } " " span { (worded(&need.detail)) }
                }
            }
        }
    };
    let (first, rest) = needs.split_at(most.min(needs.len()));
    html! {
        @if !needs.is_empty() {
            .needs {
                (rows(first))
                @if !rest.is_empty() {
                    details { summary { (rest.len()) " more" } .needs { (rows(rest)) } }
                }
            }
        }
    }
}
