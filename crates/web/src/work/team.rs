//! One team: its members, their changes, its blackboard and its timeline.

use axum::extract::{Path, Query};
use maud::html;
use volery_project::{Source, TaskState, TaskView};
use volery_spec::Position;
use volery_spec::text::one_line;

use super::{
    Detail, LINE_CHARS, changes, steering, task_row, tasks, team_state, tests, timeline, used,
    verdict,
};
use crate::fields::{drastic, drawer, fact};
use crate::frame::{InProject, Page, Tab};
use crate::markdown::markdown;
use crate::paging::Paging;
use crate::widgets::{empty, plain, time};

/// Of the timeline, which the blackboard is a part of.
const EVENTS: usize = 100;

pub(crate) async fn page(
    project: InProject,
    Path((_, id)): Path<(String, String)>,
    Query(paging): Query<Paging>,
    Query(detail): Query<Detail>,
) -> Page {
    let page = project.page(Tab::Teams, move |scene| {
        let mut team = scene.view.team(&id)?;
        team.tasks.sort_by_key(|task| task.needs.is_none());
        let (id, extent) = (&team.team_id, detail.extent());
        let timeline_entries = scene.view.team_timeline(id, paging.window(EVENTS as u64))?;
        let older = timeline_entries.first().filter(|_| timeline_entries.len() == EVENTS).map(|it| it.event_id);
        let (notes, others): (Vec<_>, Vec<_>) =
            timeline_entries.iter().partition(|it| it.source == Source::Blackboard);
        let (api, list) = (format!("{}/teams/{id}", scene.api), format!("{}/teams", scene.base));
        let is_open = |task: &TaskView| task.status.is_live() || task.status == TaskState::Blocked;
        // A reviewer's diff would only repeat the work that it started from.
        let may_have_changes = |task: &&TaskView| {
            task.files_changed.as_ref().is_some_and(|files| !files.is_empty())
                || is_open(task) && task.position != Some(Position::Reviewer)
        };
        let leader = team.tasks.iter().rfind(|task| task.position == Some(Position::Coordinator));
        let leader = leader.filter(|task| task.status == TaskState::Completed);
        let result = leader.map(|task| scene.view.task(task.task_id.as_str())).transpose()?;
        let is_member = |id| team.tasks.iter().any(|task| task.task_id == id);
        let approvals = scene.status.approvals.iter().filter(|it| it.task_id.clone().is_some_and(is_member));
        Ok(html! {
            section #team .card {
                header.row {
                    (team_state(team.status))
                    @if let Some(it) = team.verdict { (verdict(it)) }
                    h2.grow.title { (plain(&one_line(&team.title, LINE_CHARS))) }
                    @if team.tasks.iter().any(is_open) {
                        (drastic("POST", &format!("{api}/cancel"), "Cancel", "Cancel all of this team's tasks?", None))
                    } @else if team.tasks.is_empty() {
                        (drastic("DELETE", &api, "Remove", "Remove this team?", Some(&list)))
                    } @else {
                        form.inline data-api={ (api) "/cleanup" } data-sweep=(list)
                            data-confirm="Remove this team's tasks and their worktrees? Unmerged work stays." {
                            button.danger { "Clean up" }
                        }
                    }
                }
                @if let Some(objective) = team.objective.as_ref().filter(|text| !team.title.ends_with(*text)) {
                    (extent.show(objective, markdown))
                }
                dl.facts {
                    (fact("Team", html! { code { (id) } }))
                    @if let Some(strategy) = &team.strategy { (fact("Strategy", plain(strategy))) }
                    (fact("Created", time(team.created_at)))
                    @if let Some(at) = team.completed_at { (fact("Completed", time(at))) }
                    (fact("Used", html! { (used(team.usage)) }))
                }
                @if team.tasks.iter().any(|task| task.supports_steering) {
                    (steering(&format!("{api}/steer"), "Tell every member something"))
                }
            }
            @for approval in approvals { (crate::approvals::card(scene, approval)) }
            section #members .card.listing {
                h2 { "Members" }
                @for task in &team.tasks { (task_row(scene, task)) }
                @if team.tasks.is_empty() { (empty("It has no tasks.")) }
            }
            (drawer("new-task", "Add a task", false, tasks::form(scene, &scene.view.project()?, Some(id))))
            .detail {
                .stack {
                    @if let Some(summary) = result.and_then(|task| task.summary) {
                        section #result .card { h2 { "Result" } (extent.show(&summary, markdown)) }
                    }
                    (tests(&team.tests, extent))
                    @if !notes.is_empty() {
                        section #blackboard .card { h2 { "Blackboard" } (timeline(scene, notes.into_iter(), true, extent)) }
                    }
                    @for task in team.tasks.iter().filter(may_have_changes) {
                        (changes::of_task(scene, task, &one_line(&task.objective, LINE_CHARS)))
                    }
                }
                section #timeline .card {
                    h2 { "Timeline" }
                    (timeline(scene, others.into_iter(), true, extent))
                    (paging.links("?", older))
                }
            }
        })
    });
    page.await
}
