//! What an agent heard, thought, said and did. `assets/transcript.js` fills in the reply that is
//! still arriving.

pub mod attachments;
mod call;
mod edits;

use std::cell::Cell;

use maud::{Markup, html};
use volery_core::{ActivationTotals, Agent, ModelJob, Party, Phase, Project};
use volery_project::{
    ActivationStatus, Received, Speaker, StepKind, Time, Tone, TranscriptPage, TranscriptStep,
    Window,
};
use volery_server::Problem;
use volery_spec::AgentId;
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::excerpt::Extent;
use crate::markdown::markdown;
use crate::paging::Paging;
use crate::widgets::{Colour, avatar, counted, empty, money, number, plain, segment, time};

const EVENTS: u64 = 120;
/// The events on a page that starts at `after`. It is larger, because a reader who scrolls up pins
/// the start and new events must still fit.
const EVENTS_ONWARD: u64 = 3 * EVENTS;
const NESTED_EVENTS: u64 = 40;
/// How many sub-agents have their steps shown on one page. The others are only linked.
const NESTED_AGENTS: usize = 8;
const STEPS_OF_AN_EVENT: usize = 24;
const WAITING_MESSAGES: usize = 5;
const HINT_CHARS: usize = 140;

pub struct TranscriptMarkup<'a> {
    context: &'a PageContext<'a>,
    project: &'a Project,
    paging: Paging,
    /// Whether this is a chat's page, which leaves out the boundaries of activations.
    is_chat: bool,
    nested_left: Cell<usize>,
}

pub fn address(context: &PageContext, agent: &AgentId) -> String {
    format!("{}/agents/{}", context.base, segment(agent.as_str()))
}

impl<'a> TranscriptMarkup<'a> {
    pub fn new(
        context: &'a PageContext,
        project: &'a Project,
        paging: Paging,
        is_chat: bool,
    ) -> Self {
        Self { context, project, paging, is_chat, nested_left: Cell::new(NESTED_AGENTS) }
    }

    pub fn of(&self, agent: &AgentId) -> Result<Markup, Problem> {
        let Self { context, paging, .. } = *self;
        let events = if paging.after.is_some() { EVENTS_ONWARD } else { EVENTS };
        let transcript =
            context.view.transcript_page(self.project, agent, paging.window(events))?;
        let (first, last) = transcript.read.clone().map_or((0, 0), |read| read.into_inner());
        let is_current = !transcript.has_newer && paging.only.is_none();
        let unread = match is_current {
            true => context.view.unread(self.project, agent, WAITING_MESSAGES)?,
            false => Vec::new(),
        };
        let messages = format!("{}/messages", context.base);
        Ok(html! {
            section #transcript .transcript aria-label="Transcript"
                data-start=[is_current.then_some(first.saturating_sub(1))] {
                @if paging.only.is_some() {
                    nav.pager { a.button href={ "?after=" (first.saturating_sub(1)) } { "Show in context" } }
                } @else if transcript.has_older {
                    nav #older .pager { a.button href={ "?before=" (first) } { "Older entries" } }
                }
                (self.steps(agent, &transcript)?)
                @if is_current {
                    (self.arriving(agent))
                    @for message in &unread {
                        .step.unread { (self.received(message, None, Extent::Excerpt(&messages))) }
                    }
                    @if transcript.steps.is_empty() && unread.is_empty() { (empty("Nothing has been said yet.")) }
                    (self.approvals(agent))
                } @else if paging.only.is_none() {
                    nav #newer .pager {
                        a.button href={ "?after=" (last) } { "Newer entries" }
                        a.button href="?" { "Latest" }
                    }
                }
            }
        })
    }

    fn approvals(&self, agent: &AgentId) -> Markup {
        let is_below = |asker: &AgentId| {
            self.project.agent(asker.as_str()).is_some_and(|row| row.ancestors().contains(agent))
        };
        let own = (self.context.status.approvals.iter())
            .filter(|it| it.agent.as_ref().is_some_and(|asker| asker == agent || is_below(asker)));
        html! { @for approval in own { (crate::approvals::card(self.context, approval)) } }
    }

    /// A sub-agent's latest steps.
    fn nested(&self, child: &AgentId) -> Result<Markup, Problem> {
        let Some(left) = self.nested_left.get().checked_sub(1) else { return Ok(html! {}) };
        self.nested_left.set(left);
        let mut transcript =
            self.context.view.transcript_page(self.project, child, Window::Last(NESTED_EVENTS))?;
        transcript.steps.retain(|step| !matches!(step.kind, StepKind::Woke { .. }));
        Ok(html! {
            .transcript.nested {
                @if transcript.has_older { p.rest { "Its earlier steps are in its own transcript." } }
                (self.steps(child, &transcript)?)
                (self.arriving(child))
            }
        })
    }

    fn steps(&self, agent: &AgentId, transcript: &TranscriptPage) -> Result<Markup, Problem> {
        let page = address(self.context, agent);
        // Rendered from the end, so that the latest sub-agents are the ones whose steps are shown.
        let events = transcript.steps.chunk_by(|a, b| a.seq == b.seq).rev().map(|steps| {
            let whole = format!("{page}?only={}", steps[0].seq);
            let (extent, most) = match self.paging.only == Some(steps[0].seq) {
                true => (Extent::Whole, steps.len()),
                false => (Extent::Excerpt(&whole), STEPS_OF_AN_EVENT),
            };
            Ok(html! {
                @for (index, step) in steps.iter().take(most).enumerate() {
                    .step id={ "step-" (step.seq) "-" (index) } { (self.step(agent, step, extent)?) }
                }
                @if steps.len() > most {
                    p.rest { (steps.len() - most) " more. " a href=(whole) { "Show all" } }
                }
            })
        });
        let events = events.collect::<Result<Vec<Markup>, Problem>>()?;
        Ok(html! { @for event in events.iter().rev() { (event) } })
    }

    fn step(
        &self,
        agent: &AgentId,
        step: &TranscriptStep,
        extent: Extent,
    ) -> Result<Markup, Problem> {
        let is_open = matches!(extent, Extent::Whole);
        Ok(match &step.kind {
            StepKind::Woke { .. } if self.is_chat => html! {},
            StepKind::Woke { activation, cause } => html! {
                .boundary.begins { b { "Activation " (activation) } span { "for " (plain(cause)) } (time(step.at)) }
            },
            StepKind::Ended { status, how, totals } => self.ending(*status, how, totals, extent),
            StepKind::Received(received) => self.received(received, Some(step.at), extent),
            StepKind::Reasoning(text) => html! {
                details.foldout.reasoning open[is_open] {
                    summary { b { "Reasoning" } span.hint { (plain(&one_line(text, HINT_CHARS))) } }
                    (extent.show(text, markdown))
                }
            },
            StepKind::Said(text) => html! {
                article.said {
                    header { (avatar(agent.base().as_str())) b { (plain(agent.base().as_str())) } (time(step.at)) }
                    (extent.show(text, markdown))
                }
            },
            StepKind::Call(call) => {
                let nested = call.child.as_ref().map(|child| self.nested(child)).transpose()?;
                call::card(self.context, call, nested, extent)
            }
            StepKind::Summary(text) => html! {
                details.compaction open[is_open] {
                    summary.boundary { b { "Compacted" } span { "the model now has a summary of what came before" } }
                    (extent.show(text, markdown))
                }
            },
            StepKind::Note(tone, text) => html! {
                .notice.(colour(*tone).class()) { (extent.show(text, plain)) }
            },
        })
    }

    fn ending(
        &self,
        status: ActivationStatus,
        how: &str,
        totals: &ActivationTotals,
        extent: Extent,
    ) -> Markup {
        let colour = match status {
            ActivationStatus::Failed => Some(Colour::Bad),
            ActivationStatus::Cancelled => Some(Colour::NeedsYou),
            ActivationStatus::Completed | ActivationStatus::Running => None,
        };
        html! {
            @if let Some(colour) = colour { .notice.(colour.class()) { (extent.show(how, plain)) } }
            .ending {
                @if colour.is_none() && !self.is_chat { span { (plain(how)) } }
                @if totals.tool_calls > 0 {
                    span { (counted(totals.tool_calls as usize, "call")) }
                }
                @if totals.usage.total() > 0 { span { (number(totals.usage.total())) " tokens" } }
                @if totals.usage.usd.0 > 0 { span { (money(totals.usage.usd)) } }
            }
        }
    }

    /// `at` is `None` while the message waits for the agent.
    fn received(&self, received: &Received, at: Option<Time>, extent: Extent) -> Markup {
        let Received { from, channel, text, attached } = received;
        let (name, is_yours) = match from {
            Speaker::Party(Party::User) => ("You".into(), true),
            Speaker::Party(party) => (party.to_string(), false),
            Speaker::Objective => ("Objective".into(), false),
            Speaker::Volery => {
                return html! {
                    details.foldout open[matches!(extent, Extent::Whole)] {
                        summary { b { "From Volery" } span.hint { (plain(&one_line(text, HINT_CHARS))) } }
                        (extent.show(text, typed))
                    }
                };
            }
        };
        html! {
            article.received.yours[is_yours] {
                header {
                    b { (plain(&name)) }
                    @if let Some(channel) = channel { span.muted { "in " (plain(channel.as_str())) } }
                    @if let Some(at) = at { (time(at)) } @else { span.muted { "not yet read" } }
                }
                @if is_yours { (attachments::message(self.context, text, attached.as_ref(), extent)) } @else { (extent.show(text, markdown)) }
            }
        }
    }

    /// The element that a script fills with the streaming reply. It disappears with the commit that
    /// records the reply.
    fn arriving(&self, agent: &AgentId) -> Markup {
        let row =
            self.project.agent(agent.as_str()).filter(|_| self.context.hosting_state.is_hosted());
        let doing = match row.and_then(Agent::activation).map(|open| &open.phase) {
            Some(Phase::Thinking(request)) if request.estimate.job == ModelJob::Summary => {
                "summarising"
            }
            Some(Phase::Thinking(_)) => "thinking",
            Some(Phase::Turn) => "at work",
            _ => return html! {},
        };
        let request = row.map(|row| row.last_request).unwrap_or_default();
        html! {
            article.step.said.arriving id={ "arriving-" (agent) "-" (request) }
                data-keep data-agent=(agent) data-request=(request) {
                header { (avatar(agent.base().as_str())) b { (plain(agent.base().as_str())) } span.working { (doing) } }
                .typed.thoughts dir="auto" data-kind="Reasoning" {}
                .typed dir="auto" data-kind="Text" {}
            }
        }
    }
}

/// Text with its own line breaks and spaces, and no Markdown.
pub fn typed(text: &str) -> Markup {
    html! { .typed dir="auto" { (plain(text)) } }
}

fn colour(tone: Tone) -> Colour {
    match tone {
        Tone::Bad => Colour::Bad,
        Tone::Warning => Colour::NeedsYou,
        Tone::Good => Colour::Good,
        Tone::Detail | Tone::Aside | Tone::Action | Tone::Speech => Colour::Calm,
    }
}
