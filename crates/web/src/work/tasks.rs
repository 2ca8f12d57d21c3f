//! The tasks, searched and filtered: those that need a person, those under way, and those that have
//! ended.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use volery_core::Task;
use volery_server::Problem;
use volery_spec::{Position, TeamId};

use super::search::{self, Words};
use super::{ROWS, task_row};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::fields::{choice, drawer, line, required_text};
use crate::frame::PathProject;
use crate::tabs::ProjectTab;
use crate::widgets::{empty, segment};
use crate::workload::TaskGroup;

/// Each group with its name in a query, and its heading.
const GROUPS: [(TaskGroup, &str, &str); 4] = [
    (TaskGroup::NeedsYou, "needs_you", "Need you"),
    (TaskGroup::AtWork, "at_work", "At work"),
    (TaskGroup::Queued, "queued", "Queued"),
    (TaskGroup::Ended, "ended", "Ended"),
];
/// A long queue would otherwise bury the tasks that have ended.
const QUEUED_ROWS: usize = 10;

/// An empty field filters nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListQuery {
    q: String,
    group: String,
    engine: String,
    team: String,
    /// Whether to list a backlog's reviews. One that needs a person is always listed.
    reviews: bool,
    before: Option<u64>,
}

impl ListQuery {
    fn admits(&self, context: &PageContext, words: &Words, task: &Task) -> Result<bool, Problem> {
        let definition = &task.definition;
        let team = definition.team.as_ref().map_or("", |id| id.as_str());
        let is_listed = self.before.is_none_or(|before| task.number < before)
            && (self.engine.is_empty() || self.engine == definition.kind.as_str())
            && (self.team.is_empty() || self.team == team)
            && (self.reviews
                || definition.reviews.is_none()
                || context.workload.need(task).is_some());
        if !is_listed || words.is_empty() {
            return Ok(is_listed);
        }
        let name = definition.item.as_ref().map_or("", |it| it.name.as_str());
        Ok(words.are_in(&[&context.view.text(definition.objective)?, name, task.id.as_str()]))
    }

    fn address(&self, group: &str, before: u64) -> String {
        let [q, engine, team] = [&self.q, &self.engine, &self.team].map(|it| segment(it));
        let reviews = self.reviews;
        format!(
            "?q={q}&group={group}&engine={engine}&team={team}&reviews={reviews}&before={before}"
        )
    }
}

pub(crate) async fn page(project: PathProject, Query(query): Query<ListQuery>) -> PageResult {
    let page = project.page(ProjectTab::Tasks, move |context| {
        let (words, mut sections) = (Words::of(&query.q), Vec::new());
        for (group, key, heading) in GROUPS.into_iter().filter(|it| query.group.is_empty() || query.group == it.1) {
            let mut tasks = Vec::new();
            for task in context.workload.in_group(group) {
                tasks.extend(query.admits(context, &words, task)?.then_some(task));
            }
            tasks.sort_by_key(|task| Reverse(task.number));
            let most = if group == TaskGroup::Queued && query.group.is_empty() { QUEUED_ROWS } else { ROWS };
            sections.extend((!tasks.is_empty()).then_some((key, heading, tasks, most)));
        }
        let is_first = context.project.tasks().next().is_none();
        Ok(html! {
            (drawer("new-task", "Submit a task", is_first, form(context, None)))
            @if !is_first { (search::form(&query.q, filters(context, &query))) }
            @for (key, heading, tasks, most) in &sections {
                section.card.listing id=(heading.replace(' ', "-")) {
                    h2 { (heading) " " span.muted { (tasks.len()) } }
                    @for task in tasks.iter().take(*most) { (task_row(context, &context.view.task_of_row(task)?)) }
                    @if let Some(next) = tasks.get(*most) {
                        p.rest { a href=(query.address(key, next.number + 1)) { (tasks.len() - most) " older" } }
                    }
                }
            }
            @if is_first { (empty("No tasks yet. A task is one job for one agent or coding CLI.")) }
            @else if sections.is_empty() { (empty("No task matches.")) }
        })
    });
    page.await
}

fn filters(context: &PageContext, query: &ListQuery) -> Markup {
    let project = context.project;
    let groups = GROUPS.map(|(_, key, heading)| (key, heading));
    let engines: BTreeSet<_> = project.tasks().map(|task| task.definition.kind.as_str()).collect();
    let mut teams: Vec<_> = project.teams().collect();
    teams.sort_by_key(|team| Reverse(team.number));
    let teams = teams.iter().map(|team| (team.id.as_str(), team.settings.title.as_str()));
    html! {
        (search::filter("Status", "group", &query.group, [("", "Any status")].into_iter().chain(groups)))
        (search::filter("Filter by engine", "engine", &query.engine, [("", "Any engine")].into_iter().chain(engines.iter().map(|it| (*it, *it)))))
        @if teams.len() > 0 {
            (search::filter("Backlog or team", "team", &query.team, [("", "Any backlog or team")].into_iter().chain(teams)))
        }
        @if project.tasks().any(|task| task.definition.reviews.is_some()) {
            label.flag { input type="checkbox" name="reviews" value="true" checked[query.reviews]; "Reviews" }
        }
    }
}

pub(super) fn form(context: &PageContext, team: Option<&TeamId>) -> Markup {
    let spec = context.project.spec();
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
