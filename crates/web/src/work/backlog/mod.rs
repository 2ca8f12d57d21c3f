//! One backlog: a board while it runs, and the account of what became of each task.

mod board;
mod items;
pub(crate) mod list;
mod table;

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_project::{BacklogStatus, BacklogView, ItemState, ItemView, NeedKind, span};

use self::items::{colour, name, progress, state, status, title};
use self::table::TableQuery;
use super::{landing, message_form, refused, tests};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::excerpt::Extent;
use crate::fields::{confirm_button, fact};
use crate::frame::PathProject;
use crate::tabs::ProjectTab;
use crate::widgets::{action, code, cost, plain, time};

/// The table has the others.
const FAILURES_SHOWN: usize = 10;
const APPROVALS_SHOWN: usize = 5;
const NAMED_FOLLOWERS: usize = 5;

pub(crate) async fn page(
    project: PathProject,
    Path((_, id)): Path<(String, String)>,
    Query(query): Query<TableQuery>,
) -> PageResult {
    let page = project.page(ProjectTab::Backlogs, move |context| {
        let backlog = context.account(&id)?;
        let is_member = |id: &str| {
            context.project.task(id).is_some_and(|task| task.definition.team.as_ref() == Some(&backlog.team_id))
        };
        let approvals = context.status.approvals.iter().filter(|it| it.task_id.as_ref().is_some_and(|id| is_member(id.as_str())));
        Ok(html! {
            (summary(context, &backlog))
            @for approval in approvals.take(APPROVALS_SHOWN) { (crate::approvals::card(context, approval)) }
            @if backlog.ended_at.is_none() { (board::board(context, &backlog)) }
            (open_items(context, &backlog, "Waits for you", ItemState::InputRequired))
            (open_items(context, &backlog, "Did not land", ItemState::Failed))
            #notes .columns {
                (next(&backlog))
                .stack { (tests(&backlog.tests, Extent::Whole)) (refused(&backlog.refused)) }
            }
            (table::table(context, &backlog, &query))
        })
    });
    page.await
}

fn summary(context: &PageContext, backlog: &BacklogView) -> Markup {
    let api = format!("{}/backlogs/{}", context.api, backlog.team_id);
    let (is_over, has_failures) =
        (backlog.ended_at.is_some(), backlog.count(ItemState::Failed) > 0);
    html! {
        section #backlog .card {
            header.row {
                (status(backlog.status))
                h2.grow.title { (plain(&backlog.headline())) }
                .row.buttons {
                    a.button href={ (api) "/markdown" } download="account.md" { "Markdown" }
                    @if backlog.status != BacklogStatus::Running {
                        @let is_halted = backlog.status == BacklogStatus::Halted;
                        form.inline data-api={ (api) "/resume" } {
                            button.primary[is_halted] title="Take up your edits to the file, and whatever was cancelled" { "Run again" }
                        }
                    }
                    @if has_failures {
                        form.inline data-api={ (api) "/resume" }
                            data-confirm="Run the file again, and give every failed task new tries? That costs model calls." {
                            input type="hidden" name="retry" value="true" data-type="json";
                            button { "Retry failed" }
                        }
                    }
                    @if !is_over {
                        (confirm_button("POST", &format!("{api}/cancel"), "Cancel", "Cancel this backlog's unfinished work? What has landed stays.", None))
                    } @else if backlog.status == BacklogStatus::Landed && backlog.tasks.iter().any(|it| it.task_id.is_some()) {
                        form.inline data-api={ (context.api) "/teams/" (backlog.team_id) "/cleanup" } data-sweep={ (context.base) "/backlogs" }
                            data-confirm="Remove this backlog's tasks, and their costs from this page? The branch stays." {
                            button.danger { "Clean up" }
                        }
                    }
                }
            }
            (progress(backlog))
            dl.facts {
                (fact("Backlog", html! { span title=(plain(&backlog.file.to_string_lossy())) { (title(backlog)) } }))
                @if let Some(id) = &backlog.commit { (fact("Commit", landing::commit(id))) }
                (fact("Checks", html! {
                    @for (place, check) in backlog.checks.iter().enumerate() { @if place > 0 { ", " } code { (plain(check)) } }
                    @if backlog.checks.is_empty() { "None, so work lands on its agent's word" }
                }))
                (fact("Review", html! { (if backlog.reviewed { "Each task" } else { "None" }) }))
                (fact("Started", time(backlog.created_at)))
                @if let Some(end) = backlog.ended_at { (fact("Took", html! { (span(end.0.since(backlog.created_at.0))) })) }
                (fact("Cost", html! { (cost(backlog.usage)) }))
            }
            @if let Some(why) = &backlog.halted {
                .notice.bad.stack { strong { "Nothing starts or lands until this is mended, and you run it again." } (Extent::Whole.show(why, code)) }
            }
        }
    }
}

/// The items in this state, each with its reason and the way to answer it.
fn open_items(
    context: &PageContext,
    backlog: &BacklogView,
    heading: &str,
    state: ItemState,
) -> Markup {
    let count = backlog.count(state);
    html! {
        @if count > 0 {
            section.card.listing id=(state) {
                h2 { (heading) }
                @for item in backlog.tasks.iter().filter(|it| it.status == state).take(FAILURES_SHOWN) {
                    (open_item(context, backlog, item))
                }
                @if count > FAILURES_SHOWN {
                    p.rest { a href={ "?status=" (state) "#items" } { "Show all " (count) } }
                }
            }
        }
    }
}

fn open_item(context: &PageContext, backlog: &BacklogView, item: &ItemView) -> Markup {
    // A need may be that of the item's review.
    let Some(id) = item.needs.as_ref().map(|need| &need.task_id).or(item.task_id.as_ref()) else {
        return html! {};
    };
    let (api, page) =
        (format!("{}/tasks/{id}", context.api), format!("{}/tasks/{id}", context.base));
    let is_follower =
        |it: &&ItemView| it.status == ItemState::HeldUp && it.after.contains(&item.name);
    let followers: Vec<_> = backlog.tasks.iter().filter(is_follower).collect();
    let why = item.why.as_ref().or(item.needs.as_ref().map(|need| &need.message));
    html! {
        article.item.open-item.(colour(item.status).class()) id={ "open-" (id) } {
            header.row {
                span.beacon {}
                b { (name(context, item)) }
                span.hint.grow { (plain(&item.objective)) }
                .trail {
                    @if item.setbacks > 0 { span.muted { (item.setbacks) (if item.setbacks == 1 { " failed try" } else { " failed tries" }) } }
                    @if let Some(engine) = &item.engine { span.tag { (plain(engine)) } }
                    @if item.needs.is_some() { (state(item.status)) }
                }
            }
            @if let Some(why) = why { (Extent::Excerpt(&page).show(why, code)) }
            @if !followers.is_empty() {
                p.muted.small {
                    "It holds up "
                    @for (place, it) in followers.iter().take(NAMED_FOLLOWERS).enumerate() { @if place > 0 { ", " } (name(context, it)) }
                    @if followers.len() > NAMED_FOLLOWERS { " and " (followers.len() - NAMED_FOLLOWERS) " more" }
                    "."
                }
            }
            @match item.needs.as_ref().map(|need| need.kind) {
                None => (message_form(&format!("{api}/continue"), "Give it a hint and new tries", "Continue")),
                Some(kind) if kind.is_for_steering() => (message_form(&format!("{api}/steer"), "Answer it", "Steer")),
                Some(NeedKind::Limit) => (action(&format!("{}/tasks/resume", context.api), "Resume", "")),
                Some(_) => p { a href=(page) { "Answer it on the task's page" } },
            }
        }
    }
}

fn next(backlog: &BacklogView) -> Markup {
    html! {
        @if !backlog.next.is_empty() && backlog.status != BacklogStatus::Running {
            section #next .card {
                h2 { "Next" }
                @for step in &backlog.next {
                    div { (code(&step.command)) p.muted.small.effect { (plain(&step.effect)) "." } }
                }
            }
        }
    }
}
