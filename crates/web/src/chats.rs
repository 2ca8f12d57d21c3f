//! Chats with the project's agents. `assets/composer.js` uploads attachments.

use std::cmp::Reverse;

use axum::extract::{Path, Query};
use maud::{Markup, html};
use serde::Deserialize;
use volery_core::{Project, Role};
use volery_project::{AgentStatus, AgentView};
use volery_server::{Code, Problem};
use volery_spec::text::one_line;

use crate::agents::{colour, dot, status_bar};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::transcript::TranscriptMarkup;
use crate::widgets::{action, avatar, cost, empty, plain, segment, time};

const LISTED: usize = 30;
const TITLE_CHARS: usize = 100;

#[derive(Deserialize)]
pub(crate) struct Skip {
    #[serde(default)]
    skip: usize,
}

/// The project's chats, the latest first.
fn chats<'a>(context: &'a PageContext, project: &Project) -> Vec<&'a AgentView> {
    let is_chat = |agent: &&AgentView| {
        project.agent(agent.id.as_str()).is_some_and(|row| matches!(row.role, Role::Chat { .. }))
    };
    let mut chats: Vec<_> = context.status.agents.iter().filter(is_chat).collect();
    chats.sort_by_key(|chat| Reverse(chat.since.0));
    chats
}

fn title(context: &PageContext, chat: &AgentView) -> Result<Markup, Problem> {
    let words = context.view.opening_words(&chat.id)?;
    let paragraph = words.as_deref().and_then(|words| words.trim().split("\n\n").next());
    Ok(plain(&one_line(paragraph.unwrap_or("New chat"), TITLE_CHARS)))
}

fn address(context: &PageContext, chat: &AgentView) -> String {
    format!("{}/chats/{}", context.base, segment(chat.id.as_str()))
}

pub(crate) async fn list(project: PathProject, Query(Skip { skip }): Query<Skip>) -> PageResult {
    let page = project.page(ProjectTab::Chats, move |context| {
        let project = context.project;
        let (chats, spec) = (chats(context, project), project.spec());
        let next = skip.saturating_add(LISTED);
        Ok(html! {
            @if spec.members().next().is_some() {
                form.card data-api={ (context.api) "/chats" } data-then={ (context.base) "/chats/{chat}" } {
                    h2 { "Start a chat with" }
                    .row {
                        @for (id, entry) in spec.agents.iter().chain(&spec.standby) {
                            @if let Some(member) = entry.members(id).next() {
                                button.partner name="agent" value=(member.id) title=(one_line(&entry.description, TITLE_CHARS)) {
                                    (avatar(member.id.as_str())) (plain(member.display_name()))
                                }
                            }
                        }
                    }
                }
            }
            section.card.listing {
                @for chat in chats.iter().skip(skip).take(LISTED) {
                    a.item data-stop id={ "chat-" (chat.id) } href=(address(context, chat)) {
                        (avatar(chat.id.base().as_str()))
                        .grow { b.hint { (title(context, chat)?) } .hint { (plain(chat.id.as_str())) } }
                        .trail {
                            (dot(colour(context, chat)))
                            @if chat.usage.total() > 0 { span.muted { (cost(chat.usage)) } }
                            (time(chat.since))
                        }
                    }
                }
                @if chats.is_empty() { (empty("No chats yet. A chat is a conversation of your own with one agent.")) }
            }
            @if chats.len() > next { nav.pager { a.button href={ "?skip=" (next) } { "Older" } } }
        })
    });
    page.await
}

pub(crate) async fn one(
    project: PathProject,
    Path((_, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> PageResult {
    let page = project.page(ProjectTab::Chats, move |context| {
        let project = context.project;
        let chats = chats(context, project);
        let chat = (chats.iter().find(|chat| chat.id.as_str() == name))
            .ok_or_else(|| Problem::new(Code::NotFound, format!("there is no chat `{name}`")))?;
        Ok(html! {
            .split {
                nav.side aria-label="Chats" {
                    a.new href={ (context.base) "/chats" } { "New chat" }
                    @for other in chats.iter().take(LISTED) {
                        a href=(address(context, other)) aria-current=[(other.id == chat.id).then_some("page")] {
                            span.hint { (title(context, other)?) } (dot(colour(context, other)))
                        }
                    }
                }
                .thread data-drop {
                    (TranscriptMarkup::new(context, project, paging, true).of(&chat.id)?)
                    (dock(context, project, chat))
                }
            }
        })
    });
    page.await
}

fn dock(context: &PageContext, project: &Project, chat: &AgentView) -> Markup {
    let api = format!("{}/chats/{}", context.api, segment(chat.id.as_str()));
    let row = project.agent(chat.id.as_str());
    let is_parked = row.is_some_and(|row| project.is_parked(row));
    let is_held = (context.status.limits_reached.iter())
        .find(|limit| limit.agent.as_ref().is_none_or(|agent| *agent == chat.id));
    let is_running = chat.status == AgentStatus::Running;
    let name = chat.id.base();
    html! {
        footer #dock .dock {
            .row {
                b { (plain(chat.id.as_str())) }
                (status_bar(chat))
                @if is_parked || is_running && is_held.is_some() {
                    (action(&format!("{api}/resume"), "Resume", "primary"))
                }
                @if is_running {
                    (action(&format!("{api}/interrupt"), "Interrupt", "danger"))
                } @else if chat.context.tokens > 0 {
                    (action(&format!("{api}/compact"), "Compact", ""))
                }
            }
            @if is_parked { p.notice.needs-you { "This chat was interrupted in the middle of a turn. Resume it, or send a message." } }
            @if let Some(limit) = is_held { p.notice.needs-you { (plain(&limit.message)) } }
            form #composer .composer data-api={ (api) "/messages" } data-uploads={ (context.api) "/uploads" } {
                #attachments data-keep { ul aria-label="Attachments" {} input type="hidden" name="attachments" data-type="json"; }
                textarea name="body" rows="1" required autofocus dir="auto" aria-label="Message"
                    placeholder={ "Message " (name) } {}
                input type="file" multiple hidden;
                button type="button" data-attach title="Attach files. You can also drop or paste them." { "Attach" }
                button.primary { "Send" }
            }
        }
    }
}
