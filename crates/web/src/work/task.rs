//! One task.

use axum::extract::{Path, Query};
use maud::{Markup, html};
use volery_project::{NeedKind, NeedView, TaskView, span};
use volery_spec::text::{one_line, shell_word};

use super::{
    Detail, LINE_CHARS, ROWS, changes, link, state, steering, tests, timeline, used, verdict,
};
use crate::excerpt::Extent;
use crate::fields::{drastic, fact};
use crate::frame::{InProject, Page, Scene, Tab};
use crate::markdown::markdown;
use crate::paging::Paging;
use crate::transcript::{address, typed};
use crate::widgets::{Mood, action, code, pill, plain, time};

pub(crate) async fn page(
    project: InProject,
    Path((_, id)): Path<(String, String)>,
    Query(paging): Query<Paging>,
    Query(detail): Query<Detail>,
) -> Page {
    let page = project.page(Tab::Tasks, move |scene| {
        let row = scene.view.task_named(&id)?;
        let task = scene.view.task_of_row(&row)?;
        let timeline_entries = scene.view.task_timeline(&row, paging.window(ROWS as u64))?;
        let older = timeline_entries.first().filter(|_| timeline_entries.len() == ROWS).map(|it| it.event_id);
        let (api, extent) = (format!("{}/tasks/{}", scene.api, task.task_id), detail.extent());
        let (list, title) = (format!("{}/tasks", scene.base), one_line(&task.objective, LINE_CHARS));
        let approvals =
            scene.status.approvals.iter().filter(|it| it.task_id.as_ref() == Some(&task.task_id));
        Ok(html! {
            section #task .card {
                header.row {
                    (state(task.status))
                    @if let Some(it) = task.verdict { (verdict(it)) }
                    h2.grow.title { (plain(&title)) }
                    a.button href=(address(scene, &row.agent)) { "Transcript" }
                    @if row.progress.status.is_final() {
                        (drastic("DELETE", &api, "Remove", "Remove this task and its worktree?", Some(&list)))
                    } @else {
                        (drastic("POST", &format!("{api}/cancel"), "Cancel", "Cancel this task?", None))
                    }
                }
                @if title != task.objective.trim() { (extent.show(&task.objective, markdown)) }
                (facts(scene, &task))
                @if let Some(what) = &task.waits_for { p.notice.calm { "Waits for " (plain(what)) "." } }
                @if let Some(need) = &task.needs { (needs(scene, need, extent)) }
                @for message in &task.undelivered {
                    .notice.needs-you { b { "Its agent never took this message:" } (extent.show(message, typed)) }
                }
                @if task.supports_steering { (steering(&format!("{api}/steer"), "Tell it something")) }
            }
            @for approval in approvals { (crate::approvals::card(scene, approval)) }
            .detail {
                .stack {
                    @if let Some(summary) = task.summary.as_ref().filter(|_| task.needs.is_none()) {
                        section #result .card {
                            h2 { (if task.status.is_failure() { "How it ended" } else if task.reported { "Result" } else { "Its last words" }) }
                            (extent.show(summary, markdown))
                        }
                    }
                    @if let Some(touched) = &task.tests { (tests(touched, extent)) }
                    @if let Some(checks) = &task.checks {
                        section #checks .card {
                            header.row {
                                h2 { "Checks" }
                                (if checks.passed { pill(Mood::Good, "passed") } else { pill(Mood::Bad, "failed") })
                            }
                            @if !checks.output.trim().is_empty() { (extent.show(&checks.output, code)) }
                        }
                    }
                    (changes::of_task(scene, &task, "Changes"))
                }
                section #timeline .card {
                    h2 { "Timeline" }
                    (timeline(scene, timeline_entries.iter(), false, extent))
                    (paging.links("?", older))
                }
            }
        })
    });
    page.await
}

fn facts(scene: &Scene, task: &TaskView) -> Markup {
    let tasks = |ids: &[volery_spec::TaskId]| html! { @for id in ids { (link(scene, "tasks", id.as_str())) " " } };
    html! {
        dl.facts {
            (fact("Task", html! { code { (task.task_id) } }))
            (fact("Engine", plain(task.agent_kind.as_str())))
            @if let Some(model) = &task.model { (fact("Model", plain(model))) }
            @if let Some(role) = &task.role { (fact("Role", plain(role.as_str()))) }
            @if let Some(team) = &task.team_id { (fact("Team", link(scene, "teams", team.as_str()))) }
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

fn needs(scene: &Scene, need: &NeedView, extent: Extent) -> Markup {
    let (heading, render): (_, fn(&str) -> Markup) = match need.kind {
        NeedKind::Approval => return html! {},
        NeedKind::Help => ("It asks for help", markdown),
        NeedKind::Blocked => ("It is blocked", markdown),
        NeedKind::Dialog => ("Its terminal shows a dialog", code),
        NeedKind::Limit => ("A limit holds it", typed),
    };
    html! {
        .notice.needs-you.stack {
            b { (heading) }
            (extent.show(&need.message, render))
            @match need.kind {
                NeedKind::Dialog => p { "Answer it with " code { (plain(&need.command)) } },
                NeedKind::Limit => (action(&format!("{}/tasks/resume", scene.api), "Resume", "")),
                _ => {},
            }
        }
    }
}
