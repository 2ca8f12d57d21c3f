//! Every item of a backlog with its commit and its cost, searched and in pages.

use maud::{Markup, html};
use serde::Deserialize;
use volery_project::{BacklogView, ItemView};

use super::items::{name, state, words};
use crate::context::PageContext;
use crate::widgets::{cost, empty, plain, segment};
use crate::work::search::{self, Words};
use crate::work::{ROWS, landing};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TableQuery {
    q: String,
    status: String,
    /// How many rows to skip.
    after: usize,
}

pub(super) fn table(context: &PageContext, backlog: &BacklogView, query: &TableQuery) -> Markup {
    let TableQuery { q, status, after } = query;
    let wanted = Words::of(q);
    let is_shown = |item: &&ItemView| {
        let id = item.task_id.as_ref().map_or("", |id| id.as_str());
        (status.is_empty() || item.status.to_string() == *status)
            && wanted.are_in(&[&item.name, &item.objective, id])
    };
    let items: Vec<_> = backlog.tasks.iter().filter(is_shown).collect();
    let mut states = vec![(String::new(), "Any status".to_owned())];
    let counts = backlog.counts.iter();
    states.extend(counts.map(|(it, count)| (it.to_string(), format!("{} ({count})", words(*it)))));
    // The last item of the chosen state may have moved on.
    if states.iter().all(|(value, _)| value != status) {
        states.push((status.clone(), format!("{} (0)", status.replace('_', " "))));
    }
    let states = states.iter().map(|(value, label)| (value.as_str(), label.as_str()));
    let page =
        |skip: usize| format!("?q={}&status={}&after={skip}#items", segment(q), segment(status));
    let end = after.saturating_add(ROWS).min(items.len());
    html! {
        section #items .card {
            header.row { h2.grow { "Tasks" } (search::form(q, search::filter("Status", "status", status, states))) }
            @if end > *after {
                table.account {
                    thead { tr { th { "Task" } th { "Objective" } th { "Status" } th { "Commit" } th.number { "Cost" } } }
                    tbody { @for item in &items[*after..end] { (row(context, item)) } }
                }
            } @else { (empty("No task matches.")) }
            @if *after > 0 || end < items.len() {
                nav.pager aria-label="Pages" {
                    @if *after > 0 { a.button href=(page(after.saturating_sub(ROWS))) { "Previous" } }
                    @if end > *after { span.muted { (after + 1) " to " (end) " of " (items.len()) } }
                    @if end < items.len() { a.button href=(page(end)) { "Next" } }
                }
            }
        }
    }
}

fn row(context: &PageContext, item: &ItemView) -> Markup {
    html! {
        tr {
            td.name { (name(context, item)) }
            td.objective {
                (plain(&item.objective))
                @if !item.after.is_empty() { " " span.muted.small { "After " (plain(&item.after.join(", "))) "." } }
                @if !item.tests.lines().is_empty() { " " span.tag { "changes tests" } }
            }
            td { (state(item.status)) }
            td.commit { @if let Some(id) = &item.commit { (landing::commit(id)) } }
            td.number { @if item.usage.total() > 0 { (cost(item.usage)) } }
        }
    }
}
