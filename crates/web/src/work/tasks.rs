//! The tasks: those that need a person, those at work, and those that have ended.

use std::cmp::Reverse;

use axum::extract::Query;
use maud::{Markup, html};
use volery_core::{Project, Task};
use volery_project::TaskView;
use volery_spec::{Position, TeamId};

use super::{ROWS, task_row};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::fields::{choice, drawer, line, required_text};
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::widgets::empty;

pub(crate) async fn page(project: PathProject, Query(paging): Query<Paging>) -> PageResult {
    let page = project.page(ProjectTab::Tasks, move |context| {
        let project = context.view.project()?;
        let mut rows: Vec<&Task> = project.tasks().collect();
        rows.sort_by_key(|task| Reverse(task.number));
        let (mut ended, mut open): (Vec<&Task>, Vec<&Task>) =
            rows.iter().partition(|task| task.progress.status.is_final());
        open.retain(|_| paging.is_latest());
        ended.retain(|task| paging.before.is_none_or(|before| task.number < before));
        let older = ended.get(ROWS).map(|next| next.number + 1);
        ended.truncate(ROWS);
        let views = |rows: &[&Task]| -> Result<Vec<TaskView>, _> {
            rows.iter().map(|task| context.view.task_of_row(task)).collect()
        };
        let (waiting, busy): (Vec<_>, Vec<_>) =
            views(&open)?.into_iter().partition(|task| task.needs.is_some());
        Ok(html! {
            (drawer("new-task", "Submit a task", rows.is_empty(), form(context, &project, None)))
            @for (heading, tasks) in [("Need you", waiting), ("At work", busy), ("Ended", views(&ended)?)] {
                @if !tasks.is_empty() {
                    section.card.listing id=(heading.replace(' ', "-")) {
                        h2 { (heading) }
                        @for task in &tasks { (task_row(context, task)) }
                    }
                }
            }
            @if rows.is_empty() { (empty("No tasks yet. A task is one job for one agent or coding CLI.")) }
            (paging.links("?", older))
        })
    });
    page.await
}

pub(super) fn form(context: &PageContext, project: &Project, team: Option<&TeamId>) -> Markup {
    let spec = project.spec();
    html! {
        form.fields data-api={ (context.api) "/tasks" } data-then={ (context.base) "/tasks/{task_id}" } {
            (required_text("Objective", "objective", "What is to be done. The agent sees nothing else."))
            (choice("Role", "role", Some("Default"), spec.roles().into_iter().map(|(id, _)| id)))
            (choice("Engine", "agent_kind", Some("Default"), spec.agent_kinds()))
            (line("Model", "model", "Default"))
            label { "Works in"
                select name="worktree" data-type="json" {
                    option value="" { "Default" }
                    option value="true" { "A Git branch of its own" }
                    option value="false" { "The checkout itself" }
                }
            }
            label { "If it needs you"
                select name="unattended" data-type="json" {
                    option value="" { "Default" }
                    option value="false" { "Wait" }
                    option value="true" { "Refuse, and go on" }
                }
            }
            @if let Some(team) = team {
                input type="hidden" name="team_id" value=(team);
                (choice("Position", "position", Some("None"), Position::ALL))
            }
            .across { button.primary { "Submit" } }
        }
    }
}
