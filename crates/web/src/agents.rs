//! The agents, and each one's transcript.

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_core::ContextUsage;
use volery_project::{AgentStatus, AgentView};
use volery_server::{Code, Problem};
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::transcript::{TranscriptMarkup, address};
use crate::widgets::{Colour, avatar, cost, empty, pill, plain, segment, time};

/// The most agents listed. Configured agents come first, so only chats and tasks are left out, and
/// those have lists of their own.
const LISTED: usize = 200;
const DETAIL_CHARS: usize = 200;
const AMBER_PERCENT: u64 = 80;
const RED_PERCENT: u64 = 95;

pub(crate) async fn list(project: PathProject) -> PageResult {
    let page = project.page(ProjectTab::Agents, |context| {
        let agents = &context.status.agents;
        Ok(html! {
            section.card.listing {
                @for agent in agents.iter().take(LISTED) {
                    a.item data-stop href=(address(context, &agent.id)) {
                        (avatar(agent.id.base().as_str()))
                        .grow {
                            b { (plain(agent.id.as_str())) } " " span.muted { (plain(&agent.role)) }
                            .hint { (plain(&one_line(&agent.detail, DETAIL_CHARS))) }
                        }
                        .trail { (meter(agent.context)) (state(agent)) (time(agent.since)) }
                    }
                }
                @if agents.is_empty() { (empty("This project has no agents. A task's transcript is on its page.")) }
                @if agents.len() > LISTED { p.rest { (agents.len() - LISTED) " more are not listed." } }
            }
        })
    });
    page.await
}

pub(crate) async fn one(
    project: PathProject,
    Path((_, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> PageResult {
    let page = project.page(ProjectTab::Agents, move |context| {
        let unknown = |error: volery_project::Error| Problem::new(Code::NotFound, error.to_string());
        let (id, state_now) = (context.view.agent_named(&name).map_err(unknown)?, context.project);
        let agent = context.status.agents.iter().find(|agent| agent.id == id);
        let elsewhere = match (id.task(), agent) {
            (Some(task), _) => Some((format!("tasks/{}", segment(task)), "Task")),
            (_, Some(AgentView { role, .. })) if id.is_instance() && role == "chat" => {
                Some((format!("chats/{}", segment(id.as_str())), "Chat"))
            }
            (_, Some(_)) if !id.is_instance() => {
                Some((format!("messages?to={}", segment(id.as_str())), "Message"))
            }
            _ => None,
        };
        Ok(html! {
            .split {
                nav.side aria-label="Agents" {
                    @for other in context.status.agents.iter().take(LISTED) {
                        a href=(address(context, &other.id)) aria-current=[(other.id == id).then_some("page")] {
                            span.hint { (plain(other.id.as_str())) } (dot(colour(context, other)))
                        }
                    }
                }
                .thread {
                    (TranscriptMarkup::new(context, state_now, paging, false).of(&id)?)
                    footer #dock .dock { .row {
                        (avatar(id.base().as_str())) h2 { (plain(id.as_str())) }
                        @if let Some(agent) = agent { (status_bar(agent)) } @else { span.grow { (pill(Colour::Calm, "ended")) } }
                        @if state_now.head().worktrees.contains_key(id.as_str()) {
                            a href={ (context.base) "/diffs/" (segment(id.as_str())) } { "Changes" }
                        }
                        @if let Some((path, label)) = elsewhere { a href={ (context.base) "/" (path) } { (label) } }
                    } }
                }
            }
        })
    });
    page.await
}

/// Shows what an agent is doing, what it has cost and how full its context is.
pub(crate) fn status_bar(agent: &AgentView) -> Markup {
    html! {
        (state(agent))
        span.hint.grow { (plain(&one_line(&agent.detail, DETAIL_CHARS))) }
        @if agent.usage.total() > 0 { span.muted { (cost(agent.usage)) } }
        (meter(agent.context))
    }
}

fn state(agent: &AgentView) -> Markup {
    match agent.status {
        AgentStatus::Running if agent.held => pill(Colour::Calm, "on hold"),
        AgentStatus::Running => pill(Colour::Busy, "running"),
        AgentStatus::Failed => pill(Colour::Bad, "failed"),
        AgentStatus::Quiet => pill(Colour::Calm, "quiet"),
        AgentStatus::Removed => pill(Colour::Calm, "removed"),
    }
}

pub(crate) fn colour(context: &PageContext, agent: &AgentView) -> Colour {
    let own = Some(&agent.id);
    let asks = context
        .status
        .approvals
        .iter()
        .any(|it| it.agent.as_ref() == own || it.chat.as_ref() == own);
    match agent.status {
        _ if asks => Colour::NeedsYou,
        AgentStatus::Running if agent.held => Colour::Calm,
        AgentStatus::Running => Colour::Busy,
        AgentStatus::Failed => Colour::Bad,
        AgentStatus::Quiet | AgentStatus::Removed => Colour::Calm,
    }
}

pub(crate) fn dot(colour: Colour) -> Markup {
    let words = match colour {
        Colour::NeedsYou => "needs you",
        Colour::Busy => "running",
        Colour::Bad => "failed",
        Colour::Good | Colour::Calm => return html! {},
    };
    html! { span.beacon.(colour.class()) role="img" aria-label=(words) title=(words) {} }
}

fn meter(ContextUsage { tokens, window }: ContextUsage) -> Markup {
    let Some(percent) = tokens.saturating_mul(100).checked_div(window) else { return html! {} };
    let colour = match percent {
        RED_PERCENT.. => Colour::Bad,
        AMBER_PERCENT.. => Colour::NeedsYou,
        _ => Colour::Calm,
    };
    html! {
        span.context.(colour.class()) title={ (tokens) " of " (window) " tokens of context" } {
            progress value=(tokens) max=(window) aria-label="Context used" {}
            (percent) "% context"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_meter_turns_amber_at_80_percent_and_red_at_95() {
        for (tokens, class) in [(799, "calm"), (800, "needs-you"), (949, "needs-you"), (950, "bad")]
        {
            let shown = meter(ContextUsage { tokens, window: 1000 }).into_string();
            assert!(shown.contains(&format!("context {class}")), "{shown}");
        }
        assert_eq!(meter(ContextUsage { tokens: 5, window: 0 }).into_string(), "");
    }
}
