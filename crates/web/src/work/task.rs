//! One task.

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_project::{NeedKind, NeedView, TaskView, span};
use volery_spec::text::{one_line, shell_word};

use super::{
    DetailQuery, LINE_CHARS, ROWS, changes, link, refused, state, steering, tests, timeline, used,
    verdict,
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
        let approvals =
            context.status.approvals.iter().filter(|it| it.task_id.as_ref() == Some(&task.task_id));
        Ok(html! {
            section #task .card {
                header.row {
                    (state(task.status))
                    @if let Some(it) = task.verdict { (verdict(it)) }
                    h2.grow.title { (plain(&title)) }
                    a.button href=(address(context, &row.agent)) { "Transcript" }
                    @if row.progress.status.is_final() {
                        (confirm_button("DELETE", &api, "Remove", "Remove this task and its worktree?", Some(&list)))
                    } @else {
                        (confirm_button("POST", &format!("{api}/cancel"), "Cancel", "Cancel this task?", None))
                    }
                }
                @if title != task.objective.trim() { (extent.show(&task.objective, markdown)) }
                (facts(context, &task))
                @if let Some(what) = &task.waits_for { p.notice.calm { "Waits for " (plain(what)) "." } }
                @if let Some(need) = &task.needs { (needs(context, need, extent)) }
                @for message in &task.undelivered {
                    .notice.needs-you { b { "The task ended without reading this message:" } (extent.show(message, typed)) }
                }
                @if task.supports_steering { (steering(&format!("{api}/steer"), "Send the task a message")) }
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

fn facts(context: &PageContext, task: &TaskView) -> Markup {
    let tasks = |ids: &[volery_spec::TaskId]| html! { @for id in ids { (link(context, "tasks", id.as_str())) " " } };
    html! {
        dl.facts {
            (fact("Task", html! { code { (task.task_id) } }))
            (fact("Engine", plain(task.agent_kind.as_str())))
            @if let Some(model) = &task.model { (fact("Model", plain(model))) }
            @if let Some(role) = &task.role { (fact("Role", plain(role.as_str()))) }
            @if let Some(team) = &task.team_id { (fact("Task team", link(context, "teams", team.as_str()))) }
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
