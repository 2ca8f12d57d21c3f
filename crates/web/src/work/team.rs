//! One team: its members, their changes, its blackboard and its timeline.

use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use volery_project::{LandingStatus, LandingView, TaskState, TaskView, TeamView, TimelineSource};
use volery_spec::Position;
use volery_spec::text::one_line;

use super::{
    DetailQuery, LINE_CHARS, changes, landing, message_form, refused, task_row, tasks, team_state,
    tests, timeline, used, verdict,
};
use crate::context::PageContext;
use crate::document::ErrorPage;
use crate::fields::{confirm_button, drawer, fact};
use crate::frame::PathProject;
use crate::markdown::markdown;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::widgets::{empty, plain, segment, time};

/// How many events of the timeline are read. The blackboard's entries are among them.
const EVENTS: usize = 100;

pub(crate) async fn page(
    project: PathProject,
    Path((_, id)): Path<(String, String)>,
    Query(paging): Query<Paging>,
    Query(detail): Query<DetailQuery>,
) -> Result<Response, ErrorPage> {
    let row = project.0.read(move |view| Ok(view.team_named(&id)?)).await?;
    if row.backlog.is_some() {
        let page = format!("/projects/{}/backlogs/{}", segment(project.0.name()), row.id);
        return Ok(Redirect::to(&page).into_response());
    }
    let page = project.page(ProjectTab::Teams, move |context| {
        let mut team = context.view.team(row.id.as_str())?;
        team.tasks.sort_by_key(|task| task.needs.is_none());
        let (id, extent) = (&team.team_id, detail.extent());
        let entries = context.view.team_timeline(id, paging.window(EVENTS as u64))?;
        let older = entries.first().filter(|_| entries.len() == EVENTS).map(|it| it.event_id);
        let (notes, others): (Vec<_>, Vec<_>) =
            entries.iter().partition(|it| it.source == TimelineSource::Blackboard);
        let (api, list) = (format!("{}/teams/{id}", context.api), format!("{}/teams", context.base));
        let is_open = |task: &TaskView| task.status.is_live() || task.status == TaskState::Blocked;
        // A reviewer's diff would only repeat the work that it started from.
        let may_have_changes = |task: &&TaskView| {
            task.files_changed.as_ref().is_some_and(|files| !files.is_empty())
                || is_open(task) && task.position != Some(Position::Reviewer)
        };
        let leader = team.tasks.iter().rfind(|task| task.position == Some(Position::Coordinator));
        let leader = leader.filter(|task| task.status == TaskState::Completed);
        let result = leader.map(|task| context.view.task(task.task_id.as_str())).transpose()?;
        let is_member = |id| team.tasks.iter().any(|task| task.task_id == id);
        let approvals = context.status.approvals.iter().filter(|it| it.task_id.clone().is_some_and(is_member));
        Ok(html! {
            section #team .card {
                header.row {
                    (team_state(team.status))
                    @if let Some(it) = team.verdict { (verdict(it)) }
                    h2.grow.title { (plain(&one_line(&team.title, LINE_CHARS))) }
                    (merge_button(context, &team, &api))
                    @if team.tasks.iter().any(is_open) {
                        (confirm_button("POST", &format!("{api}/cancel"), "Cancel", "Cancel all of this team's tasks?", None))
                    } @else if team.tasks.is_empty() {
                        (confirm_button("DELETE", &api, "Remove", "Remove this team?", Some(&list)))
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
                    @if let Some(branch) = &team.branch { (fact("Branch", html! { code { (plain(branch)) } })) }
                    (fact("Created", time(team.created_at)))
                    @if let Some(at) = team.completed_at { (fact("Completed", time(at))) }
                    (fact("Used", html! { (used(team.usage)) }))
                }
                @if let Some(it) = merge(context, &team) { (landing::notice(it)) }
                @if team.tasks.iter().any(|task| task.supports_steering) {
                    #steer { (message_form(&format!("{api}/steer"), "Send every member a message", "Steer")) }
                }
            }
            @for approval in approvals { (crate::approvals::card(context, approval)) }
            section #members .card.listing {
                h2 { "Members" }
                @for task in &team.tasks { (task_row(context, task)) }
                @if team.tasks.is_empty() { (empty("This team has no tasks.")) }
            }
            (drawer("new-task", "Add a task", false, tasks::form(context, Some(id))))
            .detail {
                .stack {
                    @if let Some(summary) = result.and_then(|task| task.summary) {
                        section #result .card { h2 { "Result" } (extent.show(&summary, markdown)) }
                    }
                    (refused(&team.refused))
                    (tests(&team.tests, extent))
                    @if !notes.is_empty() {
                        section #blackboard .card { h2 { "Blackboard" } (timeline(context, notes.into_iter(), true, extent)) }
                    }
                    @for task in team.tasks.iter().filter(may_have_changes) {
                        (changes::of_task(context, task, &one_line(&task.objective, LINE_CHARS)))
                    }
                }
                section #timeline .card {
                    h2 { "Timeline" }
                    (timeline(context, others.into_iter(), true, extent))
                    (paging.links("?", older))
                }
            }
        })
    });
    Ok(page.await?.into_response())
}

/// How the merge of the team's work into the checkout stands, once all of it has been sent there.
fn merge<'a>(context: &PageContext, team: &'a TeamView) -> Option<&'a LandingView> {
    let work = context.project.work_of_team(&team.team_id);
    let is_work = |task: &&TaskView| work.iter().any(|it| it.task() == Some(task.task_id.as_str()));
    let landings: Option<Vec<_>> =
        team.tasks.iter().filter(is_work).map(landing::to_checkout).collect();
    landings?.into_iter().min_by_key(|it| (it.status == LandingStatus::Landed, it.commit.is_none()))
}

fn merge_button(context: &PageContext, team: &TeamView, api: &str) -> Markup {
    let project = context.project;
    let is_busy = project
        .members_of(&team.team_id)
        .iter()
        .any(|it| it.progress.is_open() || it.progress.is_landing());
    let is_merged = merge(context, team).is_some_and(|it| it.status == LandingStatus::Landed);
    html! {
        @if !is_busy && !is_merged && !project.work_of_team(&team.team_id).is_empty() {
            (landing::merge_button(api, "Merge the team's work", true))
        }
    }
}
