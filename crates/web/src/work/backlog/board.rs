//! A backlog's items in columns, by how far they have come.

use std::collections::HashSet;

use maud::{Markup, html};
use volery_project::{BacklogView, ItemState, ItemView};

use super::items::{address, colour, words};
use crate::context::PageContext;
use crate::widgets::{cost, plain};
use crate::work::landing;

/// The table has the others.
const CARDS: usize = 5;

/// Each with its states, in the order of their cards.
const COLUMNS: [(&str, &[ItemState]); 5] = {
    use ItemState::*;
    [
        ("To do", &[Queued, Waiting]),
        ("At work", &[InputRequired, Checking, Working]),
        ("Landing", &[Merging, InReview]),
        ("Landed", &[Landed]),
        ("Did not land", &[Failed, HeldUp]),
    ]
};

pub(super) fn board(context: &PageContext, backlog: &BacklogView) -> Markup {
    let in_state = |state: ItemState| backlog.tasks.iter().filter(move |it| it.status == state);
    let landed: HashSet<&str> = in_state(ItemState::Landed).map(|it| it.name.as_str()).collect();
    html! {
        section #board .board aria-label="Board" {
            @for (heading, states) in COLUMNS {
                @let items: Vec<_> = states.iter().flat_map(|state| in_state(*state)).collect();
                .stage-column.vacant[items.is_empty()] role="group" aria-label=(heading) {
                    h3 { (heading) " " span.muted { (items.len()) } }
                    @for item in items.iter().take(CARDS) { (card(context, item, &landed)) }
                    @if let Some(first_hidden) = items.get(CARDS) {
                        a.small href={ "?status=" (first_hidden.status) "#items" } { (items.len() - CARDS) " more" }
                    }
                }
            }
        }
    }
}

fn card(context: &PageContext, item: &ItemView, landed: &HashSet<&str>) -> Markup {
    let awaited: Vec<_> =
        item.after.iter().map(String::as_str).filter(|name| !landed.contains(name)).collect();
    html! {
        a.ticket.(colour(item.status).class()) data-stop href=[address(context, item)]
            id=[item.task_id.as_ref().map(|id| format!("card-{id}"))] {
            .spread { b.hint title=(plain(&item.name)) { (plain(&item.name)) } @if item.usage.total() > 0 { span.muted.small { (cost(item.usage)) } } }
            p.objective { (plain(&item.objective)) }
            .spread.small {
                span.hint.stage {
                    @match (item.status, &item.commit) {
                        (ItemState::Waiting, _) => { "after " (plain(&awaited.join(", "))) },
                        (ItemState::HeldUp, _) => { "held up by " (plain(&awaited.join(", "))) },
                        (_, Some(id)) => (landing::commit(id)),
                        (ItemState::Landed, None) => "no change",
                        (ItemState::Working, _) if item.setbacks > 0 => "reworking",
                        (state, _) => (words(state)),
                    }
                }
                @if let Some(engine) = &item.engine { span.hint.muted title=(plain(engine)) { (plain(engine)) } }
            }
        }
    }
}
