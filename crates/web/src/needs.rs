//! Lists what a project needs from a person, the most urgent first.

use maud::{Markup, html};
use volery_core::{BacklogPhase, EventKind, Outlook, Status};
use volery_project::{AgentStatus, Error, NeedKind, Window};
use volery_server::{Hosting, Problem};
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::widgets::{Colour, counted, plain, segment, with_code_spans};

const DETAIL_CHARS: usize = 240;
pub(crate) const OBJECTIVE_CHARS: usize = 60;
/// How many events to look through for what followed a limit.
const RECENT: u64 = 50;

pub(crate) struct NeedItem {
    pub colour: Colour,
    pub title: String,
    pub detail: String,
    /// The page on which the user can deal with it.
    pub href: String,
}

fn need(colour: Colour, title: impl Into<String>, detail: &str, href: String) -> NeedItem {
    NeedItem { colour, title: title.into(), detail: one_line(detail, DETAIL_CHARS), href }
}

/// One need for each backlog that is halted or has failed tasks, however many those are.
pub(crate) fn of_backlogs(context: &PageContext) -> Result<Vec<NeedItem>, Problem> {
    let mut needs = Vec::new();
    for team in context.project.teams() {
        let Some(backlog) = &team.backlog else { continue };
        let (title, href) =
            (&team.settings.title, format!("{}/backlogs/{}", context.base, team.id));
        let members = context.project.members_of(&team.id);
        let failed = members.iter().filter(|task| context.workload.has_failed(task));
        let names: Vec<_> =
            failed.filter_map(|task| Some(task.definition.item.as_ref()?.name.as_str())).collect();
        let is_unfinished = members.iter().any(|task| task.progress.status.is_live());
        if let BacklogPhase::Halted(why) = &backlog.phase
            && is_unfinished
        {
            let why = context.view.journal.body(why).map_err(Error::from)?;
            needs.push(need(Colour::Bad, format!("{title} is halted"), &why, href));
        } else if !names.is_empty() {
            let title = format!("{title}: {} failed", counted(names.len(), "task"));
            needs.push(need(Colour::Bad, title, &names.join(", "), href));
        }
    }
    Ok(needs)
}

/// Describes a limit that has paused work. The advice depends on whether the user has resumed or
/// changed the configuration since.
fn at_limit(
    context: &PageContext,
    title: String,
    message: &str,
    href: String,
) -> Result<NeedItem, Problem> {
    use EventKind::{Configured, LimitReached, ModelRequested, Resumed};
    let recent = context.view.records(Window::Last(RECENT))?;
    let steps = recent.iter().rev().map(|record| &record.kind);
    let is_reached = |step: &&EventKind| matches!(step, LimitReached { .. });
    let is_changed =
        steps.clone().take_while(|it| !is_reached(it)).any(|it| matches!(it, Configured));
    let mut earlier = steps.skip_while(|it| !is_reached(it));
    let detail = match earlier.find(|it| matches!(it, Resumed | ModelRequested { .. })) {
        _ if is_changed => {
            "The configuration has changed since the limit was reached. Press Resume to continue."
                .into()
        }
        Some(Resumed) => {
            format!(
                "The limit was reached again after Resume. {message} Raise the limit first, then press Resume."
            )
        }
        _ => {
            format!("{message} Press Resume to continue. If the limit is a budget, raise it first.")
        }
    };
    Ok(NeedItem { colour: Colour::NeedsYou, title, detail, href })
}

/// All of a project's approvals as one need, for where there is no room for their cards.
pub(crate) fn approvals(context: &PageContext) -> Option<NeedItem> {
    let open = &context.status.approvals;
    let asks: Vec<String> = open.iter().take(3).map(crate::approvals::request).collect();
    let (title, href) = (counted(open.len(), "approval"), context.base.to_owned());
    (!open.is_empty()).then(|| need(Colour::NeedsYou, title, &asks.join("; "), href))
}

/// Every need other than approvals.
pub(crate) fn others(context: &PageContext) -> Result<Vec<NeedItem>, Problem> {
    let (status, mut needs) = (context.status, Vec::new());
    let at = |path: &str| format!("{}{path}", context.base);
    let is_over = matches!(status.status, Status::Completed | Status::Stopped);
    if let Hosting::Nobody { reason: Some(reason) } = &context.hosting_state.hosting
        && !is_over
    {
        needs.push(need(Colour::Bad, "The project cannot run", reason, at("/config")));
    }
    for broken in &status.platform_faults {
        let title = format!("{} needs your attention", broken.platform);
        needs.push(need(Colour::Bad, title, &broken.fault, at("/config")));
    }
    if status.status == Status::Submitted {
        let report = context.view.report()?.unwrap_or_default();
        let first_line = report.trim_start_matches(['#', ' ', '\n']).lines().next().unwrap_or("");
        needs.push(need(Colour::NeedsYou, "A report to review", first_line, at("/report")));
    }
    if status.status == Status::Running {
        for limit in status.limits_reached.iter().filter(|it| it.resumes_at.is_none()) {
            needs.push(at_limit(
                context,
                "A limit is reached".into(),
                &limit.message,
                at("/config"),
            )?);
        }
        for agent in &status.agents {
            if agent.status == AgentStatus::Failed && !agent.id.is_instance() {
                let href = at(&format!("/agents/{}", segment(agent.id.as_str())));
                needs.push(need(Colour::Bad, format!("{} failed", agent.id), &agent.detail, href));
            }
        }
    }
    if let Some(why) = &status.report_blocked_by {
        let title = "The agent team's report was turned down too often";
        needs.push(need(Colour::NeedsYou, title, why, at("/messages")));
    } else if status.outlook == Outlook::Stalled {
        let advice = "Nobody is working and there is no report. Tell the agents what to do next.";
        needs.push(need(Colour::NeedsYou, "The agent team has stalled", advice, at("/messages")));
    }
    needs.extend(of_backlogs(context)?);
    for (task, stuck) in context.workload.stuck().filter(|it| !context.workload.has_failed(it.0)) {
        let (href, objective) =
            (at(&format!("/tasks/{}", task.id)), context.view.text(task.definition.objective)?);
        let title = |what| format!("Task “{}” {what}", one_line(&objective, OBJECTIVE_CHARS));
        let what = match stuck.kind {
            NeedKind::Approval | NeedKind::Backlog => continue,
            NeedKind::Help => "asks for help",
            NeedKind::Blocked => "is blocked",
            NeedKind::Dialog => "shows a dialog",
            NeedKind::Limit => {
                needs.push(at_limit(context, title("is at a limit"), &stuck.message, href)?);
                continue;
            }
        };
        needs.push(need(Colour::NeedsYou, title(what), &stuck.message, href));
    }
    Ok(needs)
}

pub(crate) fn list(needs: &[NeedItem], most: usize) -> Markup {
    let rows = |needs: &[NeedItem]| {
        html! {
            @for need in needs {
                a.need.(need.colour.class()) href=(need.href) {
                    strong { (plain(&need.title)) } " " span { (with_code_spans(&need.detail)) }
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
