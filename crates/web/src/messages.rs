//! The project's messages, the latest first, and a composer.

use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use volery_core::{Address, MessageKind, Party};
use volery_project::MessageView;
use volery_spec::{Priority, USER};

use crate::context::PageContext;
use crate::document::PageResult;
use crate::excerpt::Extent;
use crate::fields::{addressee, priority};
use crate::frame::PathProject;
use crate::markdown::markdown;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::transcript::{address, attachments};
use crate::widgets::{Colour, avatar, empty, pill, plain, segment, time};

const ROWS: u64 = 40;

#[derive(Deserialize)]
pub(crate) struct MessageQuery {
    /// `user`, an agent or a channel.
    to: Option<String>,
}

pub(crate) async fn page(
    project: PathProject,
    Query(MessageQuery { to }): Query<MessageQuery>,
    Query(paging): Query<Paging>,
) -> PageResult {
    let page = project.page(ProjectTab::Messages, move |context| {
        let (spec, to) = (context.view.spec()?, to.as_deref());
        let window = paging.window(ROWS);
        let messages = match to {
            None => context.view.messages(window),
            Some(USER) => context.view.messages_to(&Address::User, window),
            Some(name) if name.starts_with('#') => {
                context.view.messages_to(&Address::Channel(name.into()), window)
            }
            Some(name) => context.view.messages_to(&Address::Agent(name.into()), window),
        }?;
        let path = |to: Option<&str>| match to {
            Some(to) => format!("{}/messages?to={}", context.base, segment(to)),
            None => format!("{}/messages", context.base),
        };
        let link = |label: &str, own: Option<&str>| html! {
            a href=(path(own)) aria-current=[(own == to).then_some("page")] { span.hint { (plain(label)) } }
        };
        let older = messages.first().filter(|_| messages.len() as u64 == ROWS).map(|it| it.id.0);
        let chosen = to.filter(|to| *to != USER);
        Ok(html! {
            .split {
                nav.side aria-label="Recipients" {
                    (link("All messages", None))
                    (link("To you", Some(USER)))
                    h3 { "Channels" }
                    @for channel in &spec.channels { (link(channel.as_str(), Some(channel.as_str()))) }
                    h3 { "To an agent" }
                    @for member in spec.members() { (link(member.id.as_str(), Some(member.id.as_str()))) }
                }
                .stack {
                    @if spec.members().next().is_some() {
                        form #letter .card data-api={ (context.api) "/messages" } {
                            textarea name="body" rows="2" required dir="auto" aria-label="Message" placeholder="Write to the agent team" {}
                            .row.controls {
                                (addressee(&spec, chosen.unwrap_or(spec.communication.coordinator_agent.as_str())))
                                (priority(Priority::P2))
                                span.grow {}
                                button.primary { "Send" }
                            }
                        }
                    }
                    section #messages .card.listing {
                        @for message in messages.iter().rev() { (row(context, message, paging.only.is_some())) }
                        @if messages.is_empty() { (empty("No messages here.")) }
                    }
                    (paging.links(&(path(to) + if to.is_some() { "&" } else { "?" }), older))
                }
            }
        })
    });
    page.await
}

fn row(context: &PageContext, message: &MessageView, is_whole: bool) -> Markup {
    let whole = format!("{}/messages?only={}", context.base, message.id);
    let extent = if is_whole { Extent::Whole } else { Extent::Excerpt(&whole) };
    let is_yours = message.from == Party::User;
    let to = if message.to == Address::User { "you".into() } else { message.to.to_string() };
    html! {
        article.item.message.for-you[message.to == Address::User] id={ "message-" (message.id) } {
            (avatar(if is_yours { "you" } else { message.sender.split('~').next().unwrap_or_default() }))
            .grow {
                header.row {
                    @match &message.from {
                        Party::User => b { "You" },
                        Party::Agent(agent) => a href=(address(context, agent)) { b { (plain(&message.sender)) } },
                        Party::Monitor(_) | Party::Schedule(_) | Party::Guest(_) => b { (plain(&message.sender)) },
                    }
                    span.muted { "to " (plain(&to)) }
                    @if message.priority <= Priority::P1 { (pill(Colour::NeedsYou, &message.priority.to_string())) }
                    (kind(message.kind))
                    a.stamp href=(whole) { (time(message.at)) }
                }
                @if is_yours { (attachments::message(context, &message.body, message.attached.as_ref(), extent)) } @else { (extent.show(&message.body, markdown)) }
            }
        }
    }
}

fn kind(kind: MessageKind) -> Markup {
    match kind {
        MessageKind::Message | MessageKind::Answer => html! {},
        MessageKind::Waiting => pill(Colour::Calm, "waiting"),
        MessageKind::Failure => pill(Colour::Bad, "failed"),
        MessageKind::Monitor => pill(Colour::Calm, "monitor"),
        MessageKind::Scheduled => pill(Colour::Calm, "scheduled"),
        MessageKind::TaskEnded(status) => crate::work::state(status.into()),
        MessageKind::Reviewed(verdict) => crate::work::verdict(verdict),
        MessageKind::HelpRequest => pill(Colour::NeedsYou, "asks for help"),
        MessageKind::SentBack => pill(Colour::NeedsYou, "sent back"),
    }
}
