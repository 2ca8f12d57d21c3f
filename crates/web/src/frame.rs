//! The frame around a project's pages: its heading, and its tabs with their badges.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use maud::{Markup, html};
use volery_core::{Status, Task};
use volery_server::{Problem, ProjectHandle, ProjectRegistry};

use crate::context::{PageContext, read_project};
use crate::document::{ErrorPage, PageResult, document};
use crate::heading::{awake, heading, live_tasks};
use crate::icons::icon;
use crate::needs;
use crate::tabs::{ProjectTab, TABS};
use crate::widgets::Colour;
use crate::workload::TaskGroup;

/// The project that the path's `{project}` names.
pub struct PathProject(pub Arc<ProjectHandle>);

impl FromRequestParts<Arc<ProjectRegistry>> for PathProject {
    type Rejection = ErrorPage;

    async fn from_request_parts(
        parts: &mut Parts,
        registry: &Arc<ProjectRegistry>,
    ) -> Result<Self, ErrorPage> {
        let params = RawPathParams::from_request_parts(parts, registry).await.ok();
        let name = params.iter().flatten().find(|(key, _)| *key == "project");
        Ok(Self(registry.project(name.map_or("", |(_, name)| name))?))
    }
}

impl PathProject {
    pub async fn page(
        &self,
        tab: ProjectTab,
        render: impl FnOnce(&PageContext) -> Result<Markup, Problem> + Send + 'static,
    ) -> PageResult {
        Ok(read_project(&self.0, move |context| project_page(context, tab, render(context)?))
            .await?)
    }
}

type TabBadge = (usize, Colour, &'static str);

/// The badge beside a tab: a count, its colour, and what is counted.
fn count(
    context: &PageContext,
    tab: ProjectTab,
    needs: usize,
) -> Result<Option<TabBadge>, Problem> {
    let status = context.status;
    let open_items = status.plan.as_ref().map_or(0, |plan| plan.open_items);
    let in_chats = status.approvals.iter().filter(|open| open.chat.is_some()).count();
    let found = match tab {
        ProjectTab::Overview => (needs, Colour::NeedsYou, "for you"),
        ProjectTab::Agents => (awake(status), Colour::Busy, "awake"),
        ProjectTab::Chats => (in_chats, Colour::NeedsYou, "to approve"),
        ProjectTab::Backlogs => match needs::of_backlogs(context)?.len() {
            0 => teams(context, true),
            count => (count, Colour::NeedsYou, "for you"),
        },
        ProjectTab::Tasks => match context.workload.in_group(TaskGroup::NeedsYou).count() {
            0 => (live_tasks(context), Colour::Busy, "under way"),
            count => (count, Colour::NeedsYou, "for you"),
        },
        ProjectTab::Teams => teams(context, false),
        ProjectTab::Agenda => (open_items + status.schedules.len(), Colour::Calm, "open"),
        ProjectTab::Report if status.status == Status::Submitted => {
            (1, Colour::NeedsYou, "to review")
        }
        _ => return Ok(None),
    };
    Ok((found.0 > 0).then_some(found))
}

/// Counts either the backlogs or the other teams.
fn teams(context: &PageContext, are_backlogs: bool) -> TabBadge {
    let workload = context.workload;
    let count = |tasks: &mut dyn Iterator<Item = &Task>| {
        let own = tasks.filter(|task| workload.backlog_of(task).is_some() == are_backlogs);
        own.filter_map(|task| task.definition.team.as_ref()).collect::<BTreeSet<_>>().len()
    };
    match count(&mut workload.stuck().map(|(task, _)| task)) {
        0 => (count(&mut workload.under_way()), Colour::Busy, "under way"),
        stuck => (stuck, Colour::NeedsYou, "for you"),
    }
}

fn project_page(
    context: &PageContext,
    current: ProjectTab,
    content: Markup,
) -> Result<Markup, Problem> {
    let name = &context.status.name;
    let label = TABS.iter().find(|(tab, ..)| *tab == current).map_or("", |tab| tab.2);
    let needs = context.status.approvals.len() + needs::others(context)?.len();
    let body = html! {
        #project .project {
            .rail { nav.tabs aria-label="Project" {
                @for (tab, path, label, key, picture) in TABS {
                    a href={ (context.base) (path) } data-key=(key) aria-current=[(tab == current).then_some("page")] {
                        (icon(picture)) (label)
                        @if let Some((count, colour, what)) = count(context, tab, needs)? {
                            span.pill.count.(colour.class()) title={ (count) " " (what) } { (count) }
                        }
                    }
                }
            } }
            main #main { (heading(context, current)?) (content) }
        }
    };
    let mark = if needs > 0 { format!("({needs}) ") } else { String::new() };
    Ok(document(&format!("{mark}{label} · {name}"), Some(name), body))
}
