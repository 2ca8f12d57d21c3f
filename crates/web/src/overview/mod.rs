//! A project at a glance: what needs a person, what the team did, and what it cost.

mod activity;
mod agents;
mod graph;
mod lanes;
mod spend;

use maud::{Markup, html};
use volery_core::{EventKind, Project, Timestamp};
use volery_project::{ActivationView, Time, View, Window};
use volery_server::Problem;
use volery_spec::text::one_line;

use crate::approvals;
use crate::budget::gauges;
use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::heading::{awake, live_tasks};
use crate::needs::{self, NeedItem};
use crate::tabs::ProjectTab;
use crate::widgets::{cost, counted, number, plain, time};

const ACTIVATIONS: u64 = 50;
const APPROVALS_SHOWN: usize = 2;
const NEEDS_SHOWN: usize = 4;

pub(crate) async fn page(project: PathProject) -> PageResult {
    let page = project.page(ProjectTab::Overview, |context| {
        let activations = context.view.activations(Window::Last(ACTIVATIONS))?;
        let needs = needs::others(context)?;
        let count = needs.len() + context.status.approvals.len();
        Ok(html! {
            (figures(context, &activations, &needs)?)
            @if count > 0 {
                section #needs .stack aria-label="Needs you" {
                    (needs::list(&needs, NEEDS_SHOWN))
                    (approvals::cards(context, APPROVALS_SHOWN))
                }
            }
            (crate::work::refused(&context.status.refused))
            .columns { (agents::card(context, &activations)?) (activity::card(context, &activations)?) }
            (lanes::card(context, &activations)?)
            .columns { (spend::card(context)?) (graph::card(context)?) }
        })
    });
    page.await
}

/// When the project last did something. A host's start or stop, and a reload, do not count.
pub(crate) fn last_activity(view: &View) -> Result<Option<Timestamp>, Problem> {
    use EventKind::{Configured, HostLost, HostStarted, HostStopped};
    let recent = view.records(Window::Last(20))?;
    let mut recent = recent.iter().rev();
    if let Some(last) = recent
        .find(|record| !matches!(record.kind, Configured | HostLost | HostStarted | HostStopped))
    {
        return Ok(Some(last.at));
    }
    let last = view.activations(Window::Last(1))?.pop();
    Ok(last.map(|last| last.ended_at.unwrap_or(last.started_at).0))
}

fn figures(
    context: &PageContext,
    activations: &[ActivationView],
    others: &[NeedItem],
) -> Result<Markup, Problem> {
    let status = context.status;
    let needs = status.approvals.len() + others.len();
    let first = match (others.first(), status.approvals.first()) {
        (Some(need), _) => need.title.clone(),
        (None, Some(approval)) => approvals::request(approval),
        (None, None) => "No approval, report or failure".into(),
    };
    let members = status.agents.iter().filter(|agent| !agent.id.is_instance()).count();
    Ok(html! {
        dl #figures .figures {
            .figure.needs-you[needs > 0].good[needs == 0] {
                dt { "Needs you" }
                dd.big { @if needs == 0 { "Nothing" } @else { (counted(needs, "thing")) } }
                dd.muted.small { (plain(&first)) @if needs > 1 { ", and more" } }
            }
            .figure {
                dt { "Spent in all" }
                dd.big { (cost(status.usage)) }
                @for gauge in gauges(status) { dd.figure { (gauge.show()) } }
            }
            .figure {
                dt { "Awake" }
                dd.big { (counted(awake(status), "agent")) }
                dd.muted.small {
                    (members) " in the agent team"
                    @if live_tasks(context) > 0 { " · " (counted(live_tasks(context), "task")) " under way" }
                }
            }
            .figure {
                dt { "Last activity" }
                dd.big { @if let Some(at) = last_activity(context.view)? { (time(Time(at))) } @else { "None yet" } }
                dd.muted.small {
                    (counted(activations.last().map_or(0, |last| last.id.0 as usize), "activation"))
                    " · " (number(status.usage.total())) " tokens"
                }
            }
        }
    })
}

/// Labels a task's agent with its objective, and any other agent with its id.
fn label(context: &PageContext, project: &Project, agent: &str) -> Result<String, Problem> {
    Ok(match project.tasks().find(|task| task.agent.as_str() == agent) {
        Some(task) => {
            one_line(&context.view.text(task.definition.objective)?, needs::OBJECTIVE_CHARS)
        }
        None => agent.into(),
    })
}

/// A length along a chart. Percentages let it stretch while its text keeps its size.
fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

/// Evenly spaced times of day under a chart.
fn axis(times: &[Timestamp]) -> Markup {
    let length = times.last().zip(times.first()).map_or(0, |(last, first)| last.since(*first));
    let is_dense = times.windows(2).any(|pair| pair[1].since(pair[0]) < 120_000);
    let (style, grain) = match length / 60_000 {
        1440.. => ("days", 3_600_000),
        _ if is_dense => ("seconds", 1000),
        _ => ("minutes", 60_000),
    };
    let is_repeat =
        |place: usize| place > 0 && times[place - 1].0 / grain == times[place].0 / grain;
    html! {
        .axis aria-hidden="true" {
            @for (place, at) in times.iter().enumerate() {
                @if is_repeat(place) { time {} } @else { time datetime=(at) data-clock=(style) { (at) } }
            }
        }
    }
}
