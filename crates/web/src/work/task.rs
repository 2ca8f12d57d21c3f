//! One task.

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_core::Task;
use volery_project::{Error, NeedKind, NeedView, TaskView, span};
use volery_server::Problem;
use volery_spec::text::{one_line, shell_word};

use super::{
    DetailQuery, LINE_CHARS, ROWS, changes, landing, link, message_form, refused, task_row,
    task_state, tests, timeline, used, verdict,
};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::excerpt::Extent;
use crate::fields::{confirm_button, fact};
use crate::frame::PathProject;
use crate::markdown::markdown;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::transcript::{address, typed};
use crate::widgets::{Colour, action, code, pill, plain, time};

pub(crate) async fn page(
    project: PathProject,
    Path((_, id)): Path<(String, String)>,
    Query(paging): Query<Paging>,
    Query(detail): Query<DetailQuery>,
) -> PageResult {
    let page = project.page(ProjectTab::Tasks, move |context| {
        let row = context.view.task_named(&id)?;
        let task = context.view.task_of_row(&row)?;
        let entries = context.view.task_timeline(&row, paging.window(ROWS as u64))?;
        let older = entries.first().filter(|_| entries.len() == ROWS).map(|it| it.event_id);
        let (api, extent) = (format!("{}/tasks/{}", context.api, task.task_id), detail.extent());
        let (list, title) = (format!("{}/tasks", context.base), one_line(&task.objective, LINE_CHARS));
        let (colour, words) = task_state(&task);
        let approvals =
            context.status.approvals.iter().filter(|it| it.task_id.as_ref() == Some(&task.task_id));
        Ok(html! {
            section #task .card {
                header.row {
                    (pill(colour, &words))
                    @if let Some(it) = task.verdict { (verdict(it)) }
                    h2.grow.title { (plain(&title)) }
                    a.button href=(address(context, &row.agent)) { "Transcript" }
                    @if row.progress.status.is_final() && !row.progress.is_landing() {
                        (confirm_button("DELETE", &api, "Remove", "Remove this task and its worktree?", Some(&list)))
                    } @else {
                        (confirm_button("POST", &format!("{api}/cancel"), "Cancel", "Cancel this task?", None))
                    }
                }
                @if title != task.objective.trim() { (extent.show(&task.objective, markdown)) }
                (facts(context, &row, &task))
                @if let Some(it) = task.landing.as_ref().filter(|it| it.branch.is_some()) { (landing::notice(it)) }
                @if let Some(what) = &task.waits_for { p.notice.calm { "Waits for " (plain(what)) "." } }
                @match &task.needs {
                    Some(need) if task.checks.as_ref().is_some_and(|it| it.output == need.message) => {
                        p.notice.needs-you { "It has used up its tries, and " a href="#checks" { "its checks" } " still fail." }
                    },
                    Some(need) => (needs(context, need, extent)),
                    None => {},
                }
                @for message in &task.undelivered {
                    .notice.needs-you { b { "The task ended without reading this message:" } (extent.show(message, typed)) }
                }
                (composer(&api, &row, context.workload.has_failed(&row)))
            }
            @for approval in approvals { (crate::approvals::card(context, approval)) }
            .detail {
                .stack {
                    @if let Some(summary) = task.summary.as_ref().filter(|_| task.needs.is_none()) {
                        section #result .card {
                            h2 { (if task.status.is_failure() { "How it ended" } else if task.reported { "Result" } else { "Last output, with no report" }) }
                            (extent.show(summary, markdown))
                        }
                    }
                    @if let Some(output) = &task.output {
                        section #output .card {
                            header.row { h2 { "Output" } (pill(Colour::Good, "fits its schema")) }
                            (extent.show(&format!("{output:#}"), code))
                        }
                    }
                    (refused(&task.refused))
                    @if let Some(touched) = &task.tests { (tests(touched, extent)) }
                    @if let Some(checks) = &task.checks {
                        section #checks .card {
                            header.row {
                                h2 { "Checks" }
                                (if checks.passed { pill(Colour::Good, "passed") } else { pill(Colour::Bad, "failed") })
                            }
                            @if !checks.output.trim().is_empty() { (extent.show(&checks.output, code)) }
                        }
                    }
                    (changes::of_task(context, &task, "Changes"))
                    (tries(context, &row, extent)?)
                    (reviews(context, &row)?)
                }
                section #timeline .card {
                    h2 { "Timeline" }
                    (timeline(context, entries.iter(), false, extent))
                    (paging.links("?", older))
                }
            }
        })
    });
    page.await
}

/// It is one element whatever the task's state, so that typed text outlasts a change of that.
fn composer(api: &str, task: &Task, has_failed: bool) -> Markup {
    let has_ended = task.progress.status.is_final() || has_failed;
    html! {
        @if !has_ended || task.definition.reviews.is_none() {
            #steer {
                @if has_ended {
                    (message_form(&format!("{api}/continue"), "Tell it what to do next", "Continue"))
                } @else {
                    (message_form(&format!("{api}/steer"), "Send the task a message", "Steer"))
                }
            }
        }
    }
}

/// The latest first.
fn tries(context: &PageContext, task: &Task, extent: Extent) -> Result<Markup, Problem> {
    let text = |body| context.view.journal.body(body).map_err(Error::from);
    let attempts = &task.progress.attempts;
    Ok(html! {
        @if !attempts.is_empty() {
            section #tries .card {
                h2 { "Earlier tries" }
                @for (place, attempt) in attempts.iter().enumerate().rev() {
                    @let outcome = text(&attempt.outcome)?;
                    details.file.try id={ "try-" (place) } {
                        summary { span.tag { (plain(&attempt.engine)) } span.hint.grow { (plain(&one_line(&outcome, LINE_CHARS))) } }
                        .stack {
                            @if let Some(report) = &attempt.report {
                                p.eyebrow { "It reported" } (extent.show(&text(report)?, markdown))
                            }
                            p.eyebrow { "What went wrong" } (extent.show(&outcome, code))
                        }
                    }
                }
            }
        }
    })
}

fn reviews(context: &PageContext, task: &Task) -> Result<Markup, Problem> {
    let members = task.definition.team.iter().flat_map(|team| context.project.members_of(team));
    let reviews: Vec<_> =
        members.filter(|it| it.definition.reviews.as_ref() == Some(&task.id)).collect();
    Ok(html! {
        @if !reviews.is_empty() {
            section #reviews .card.listing {
                h2 { "Reviews" }
                @for review in reviews.iter().rev() { (task_row(context, &context.view.task_of_row(review)?)) }
            }
        }
    })
}

fn facts(context: &PageContext, row: &Task, task: &TaskView) -> Markup {
    let tasks = |ids: &[volery_spec::TaskId]| html! { @for id in ids { (link(context, "tasks", id.as_str())) " " } };
    let backlog = context.workload.backlog_of(row);
    let fallbacks = row.definition.fallbacks.iter().map(|it| match &it.model {
        Some(model) => format!("{} ({model})", it.kind),
        None => it.kind.to_string(),
    });
    let fallbacks = fallbacks.collect::<Vec<_>>().join(", ");
    html! {
        dl.facts {
            @if let Some(name) = &task.name { (fact("Name", plain(name))) }
            @if let Some(team) = backlog {
                (fact("Backlog", html! { a href={ (context.base) "/backlogs/" (team.id) } { (plain(&team.settings.title)) } }))
            }
            @if let Some((team, entry)) = backlog.zip(row.definition.item.as_ref()).filter(|it| !it.1.after.is_empty()) {
                (fact("After", html! {
                    @for (place, name) in entry.after.iter().enumerate() {
                        @let earlier = context.project.backlog_item(&team.id, name);
                        @if place > 0 { ", " }
                        a href=[earlier.map(|it| format!("{}/tasks/{}", context.base, it.id))] { (plain(name)) }
                    }
                }))
            }
            @if row.definition.reviews.is_some() { (fact("Reviews", tasks(row.definition.reviews.as_slice()))) }
            (fact("Task", html! { code { (task.task_id) } }))
            (fact("Engine", plain(task.agent_kind.as_str())))
            @if let Some(model) = &task.model { (fact("Model", plain(model))) }
            @if !fallbacks.is_empty() && task.status.is_live() { (fact("If it fails", plain(&fallbacks))) }
            @if let Some(role) = &task.role { (fact("Role", plain(role.as_str()))) }
            @if let Some(team) = task.team_id.as_ref().filter(|_| backlog.is_none()) { (fact("Task team", link(context, "teams", team.as_str()))) }
            @if let Some(position) = task.position { (fact("Position", html! { (position) })) }
            @if task.parent_task_id.is_some() { (fact("Submitted by", tasks(task.parent_task_id.as_slice()))) }
            @if !task.from.is_empty() { (fact("Starts from", tasks(&task.from))) }
            (fact("Submitted", time(task.created_at)))
            @if let Some((start, end)) = task.started_at.zip(task.ended_at) {
                (fact("Took", html! { (span(end.0.since(start.0))) }))
            }
            (fact("Used", html! { (used(task.usage)) }))
            @if task.denied_calls > 0 { (fact("Denied calls", html! { (task.denied_calls) })) }
            @if let Some(words) = &task.attach_command {
                @let command = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
                (fact("Its terminal", html! { code { (plain(&command)) } }))
            }
        }
    }
}

fn needs(context: &PageContext, need: &NeedView, extent: Extent) -> Markup {
    let (heading, render): (_, fn(&str) -> Markup) = match need.kind {
        NeedKind::Approval => return html! {},
        NeedKind::Help => ("The task asks for help", markdown),
        NeedKind::Blocked => ("The task is blocked", markdown),
        NeedKind::Dialog => ("The task's terminal shows a dialog", code),
        NeedKind::Backlog => ("The task cannot start", typed),
        NeedKind::Limit => ("A limit has paused the task", typed),
    };
    html! {
        .notice.needs-you.stack {
            b { (heading) }
            (extent.show(&need.message, render))
            @match need.kind {
                NeedKind::Dialog => p { "Answer it with " code { (plain(&need.command)) } },
                NeedKind::Limit => (action(&format!("{}/tasks/resume", context.api), "Resume", "")),
                _ => {},
            }
        }
    }
}
