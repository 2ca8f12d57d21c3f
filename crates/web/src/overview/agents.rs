//! Each agent, and why it is awake or what it waits for.

use maud::{Markup, html};
use volery_core::Status;
use volery_project::{ActivationView, AgentStatus, AgentView, NeedKind, NeedView, Window};
use volery_server::Problem;
use volery_spec::text::one_line;

use super::label;
use crate::context::PageContext;
use crate::widgets::{Colour, avatar, cost, empty, pill, plain, segment, time, with_code_spans};

/// How many agents are shown. The rest are folded away.
const SHOWN: usize = 6;

fn state(
    context: &PageContext,
    agent: &AgentView,
    need: Option<&NeedView>,
) -> (Colour, &'static str) {
    let (status, id) = (context.status, Some(&agent.id));
    match agent.status {
        AgentStatus::Failed => (Colour::Bad, "Failed"),
        _ if status.approvals.iter().any(|open| open.agent.as_ref() == id) => {
            (Colour::NeedsYou, "Needs approval")
        }
        _ if need.is_some_and(|need| need.kind == NeedKind::Blocked) => {
            (Colour::NeedsYou, "Blocked")
        }
        _ if need.is_some_and(|need| need.kind == NeedKind::Help) => {
            (Colour::NeedsYou, "Asks for help")
        }
        AgentStatus::Running
            if agent.held
                && status
                    .limits_reached
                    .iter()
                    .any(|it| it.agent.is_none() || it.agent.as_ref() == id) =>
        {
            (Colour::NeedsYou, "At a limit")
        }
        AgentStatus::Running if agent.held => (Colour::Calm, "On hold"),
        AgentStatus::Running => (Colour::Busy, "Awake"),
        AgentStatus::Quiet => (Colour::Calm, "Quiet"),
        AgentStatus::Removed => (Colour::Calm, "Removed"),
    }
}

pub(super) fn card(context: &PageContext, recent: &[ActivationView]) -> Result<Markup, Problem> {
    let project = context.project;
    let need = |agent: &AgentView| {
        let task = project.task(agent.id.task()?).filter(|task| task.agent == agent.id)?;
        context.workload.need(task)
    };
    // Chats, sub-agents and tasks that are idle are left out, since they have their own pages.
    let mut agents: Vec<&AgentView> = (context.status.agents.iter())
        .filter(|agent| {
            !agent.id.is_instance() || agent.status == AgentStatus::Running || need(agent).is_some()
        })
        .collect();
    agents.sort_by_cached_key(|agent| state(context, agent, need(agent)).0);
    let (first, rest) = agents.split_at(SHOWN.min(agents.len()));
    let older = long_awake(context, first, recent)?;
    let rows = |agents: &[&AgentView]| -> Result<Markup, Problem> {
        let latest = |agent: &AgentView| {
            older.iter().chain(recent).rfind(|it| it.agent.as_ref() == Some(&agent.id))
        };
        Ok(html! { ul.feed { @for agent in agents {
            (row(context, agent, &label(context, project, agent.id.as_str())?, need(agent), latest(agent)))
        } } })
    };
    Ok(html! {
        section #agents .card {
            .row { h2.grow { "Agents" } a.small href={ (context.base) "/agents" } { "Transcripts" } }
            @if agents.is_empty() { (empty("This project has no agents of its own.")) }
            (rows(first)?)
            @if !rest.is_empty() { details { summary { (rest.len()) " more" } (rows(rest)?) } }
        }
    })
}

/// The open activations that began before the `recent` ones.
fn long_awake(
    context: &PageContext,
    agents: &[&AgentView],
    recent: &[ActivationView],
) -> Result<Vec<ActivationView>, Problem> {
    let is_missing = |agent: &&&AgentView| {
        agent.status == AgentStatus::Running
            && recent.iter().all(|it| it.agent.as_ref() != Some(&agent.id))
    };
    let (missing, mut found): (Vec<_>, _) =
        (agents.iter().filter(is_missing).collect(), Vec::new());
    if !missing.is_empty() {
        let project = context.project;
        for open in missing.iter().filter_map(|it| project.agent(it.id.as_str())?.activation()) {
            found.extend(
                context.view.activations(Window::Before { cursor: open.id.0 + 1, limit: 1 })?,
            );
        }
    }
    Ok(found)
}

fn row(
    context: &PageContext,
    agent: &AgentView,
    label: &str,
    need: Option<&NeedView>,
    latest: Option<&ActivationView>,
) -> Markup {
    let ((colour, word), detail) = (state(context, agent, need), one_line(&agent.detail, 200));
    let why = match (agent.status, latest) {
        (AgentStatus::Running, Some(open)) => format!("Woken by {} · {detail}", open.woken_by),
        _ if let Some(need) = need => one_line(&need.message, 200),
        (AgentStatus::Removed, _) => "No longer in the configuration".into(),
        (AgentStatus::Quiet, _) if !detail.is_empty() => {
            format!("Waits for a message, or a {detail}")
        }
        (AgentStatus::Quiet, _) => match (context.status.status, agent.pending_signals) {
            (Status::Submitted, _) => "Waits for your review of the report".into(),
            (Status::Completed, _) => "Its work is done".into(),
            (Status::Initialized | Status::Stopped, _) => "Waits for the project to run".into(),
            (Status::Running, 0) => "Waits for a message".into(),
            (Status::Running, unread) => format!("Waits for its turn, with {unread} in its inbox"),
        },
        _ => detail,
    };
    let counts_down = agent.status == AgentStatus::Running || !agent.detail.is_empty();
    html! {
        li id={ "agent-" (agent.id) } data-ticks[counts_down] {
            (avatar(agent.id.as_str()))
            .grow {
                .row.tight {
                    a.name href={ (context.base) "/agents/" (segment(agent.id.as_str())) } data-stop {
                        @if agent.id.is_instance() { (plain(label)) } @else { (plain(&agent.display_name)) }
                    }
                    (pill(colour, word))
                    @if agent.role != agent.id.as_str() { span.muted.small { (plain(&one_line(&agent.role, 40))) } }
                }
                p.muted { (with_code_spans(&why)) }
            }
            .aside { @if agent.usage.total() > 0 { span { (cost(agent.usage)) } } (time(agent.since)) }
        }
    }
}
