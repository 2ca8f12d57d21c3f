//! The teams, with those that need a person first.

use std::cmp::Reverse;

use axum::extract::Query;
use maud::{Markup, html};
use volery_core::{Project, Team};
use volery_project::TeamView;
use volery_spec::text::one_line;

use super::{LINE_CHARS, ROWS, backlog, state, team_state, words};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::fields::{drawer, flag, line, required_text};
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::widgets::{cost, empty, plain, time};

pub(crate) async fn page(project: PathProject, Query(paging): Query<Paging>) -> PageResult {
    let page = project.page(ProjectTab::Teams, move |context| {
        let project = context.project;
        let mut rows: Vec<&Team> = project.teams().collect();
        rows.sort_by_key(|team| Reverse(team.number));
        let is_over = |team: &&&Team| {
            project.members_of(&team.id).iter().all(|task| task.progress.status.is_final())
        };
        let (mut ended, mut open): (Vec<&Team>, Vec<&Team>) = rows.iter().partition(is_over);
        open.retain(|_| paging.is_latest());
        ended.retain(|team| paging.before.is_none_or(|before| team.number < before));
        let older = ended.get(ROWS).map(|next| next.number + 1);
        let shown = open.iter().chain(ended.iter().take(ROWS));
        let mut shown: Vec<&Team> = shown.copied().collect();
        shown.sort_by_cached_key(|team| {
            project.members_of(&team.id).iter().all(|task| context.workload.need(task).is_none())
        });
        Ok(html! {
            (forms(context, project, rows.is_empty()))
            section #teams .card.listing {
                @for team in &shown {
                    @if team.backlog.is_some() {
                        (backlog::list::row(context, &context.account(team.id.as_str())?))
                    } @else {
                        (row(context, &context.view.team(team.id.as_str())?))
                    }
                }
                @if shown.is_empty() { (empty("No task teams yet. A task team is a group of tasks with one objective.")) }
            }
            (paging.links("?", older))
        })
    });
    page.await
}

fn row(context: &PageContext, team: &TeamView) -> Markup {
    let waiting = team.tasks.iter().find(|task| task.needs.is_some());
    let counts = team.task_counts.iter().map(|(state, count)| format!("{count} {}", words(*state)));
    html! {
        a.item data-stop id=(team.team_id) href={ (context.base) "/teams/" (team.team_id) } {
            span.lead { (waiting.map_or_else(|| team_state(team.status), |task| state(task.status))) }
            .grow {
                b.hint { (plain(&one_line(&team.title, LINE_CHARS))) }
                .hint { (counts.collect::<Vec<_>>().join(", ")) }
            }
            .trail {
                @if let Some(strategy) = &team.strategy { span.tag { (plain(strategy)) } }
                @if team.usage.total() > 0 { span.muted { (cost(team.usage)) } }
                (time(team.completed_at.unwrap_or(team.created_at)))
            }
        }
    }
}

fn forms(context: &PageContext, project: &Project, is_open: bool) -> Markup {
    let (strategies, then) =
        (&project.spec().strategies, format!("{}/teams/{{team_id}}", context.base));
    let branches = flag("Give each member a Git branch of its own", "worktree");
    let start = html! {
        form.fields data-api={ (context.api) "/teams/start" } data-then=(then) {
            (required_text("Objective", "objective", "What the team is to achieve"))
            label { "Strategy" select name="strategy" {
                @for (name, strategy) in strategies {
                    option value=(name) {
                        (plain(name))
                        @if let Some(text) = &strategy.description { ": " (plain(&one_line(text, LINE_CHARS))) }
                    }
                }
            } }
            (line("Title", "title", "From the objective"))
            .across { (branches) }
            .across { button.primary { "Start" } }
        }
    };
    let create = html! {
        form.fields data-api={ (context.api) "/teams" } data-then=(then) {
            label { "Title" input type="text" name="title" required; }
            (line("Objective", "objective", "Optional"))
            .across { (branches) }
            .across { button.primary { "Create" } }
        }
    };
    html! {
        @if !strategies.is_empty() { (drawer("start-team", "Start a task team from a strategy", is_open, start)) }
        (drawer("new-team", "Create an empty task team", false, create))
    }
}
