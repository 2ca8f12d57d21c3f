//! The backlogs, the newest first, and the form that runs one.

use axum::extract::Query;
use maud::{Markup, html};
use volery_project::BacklogView;

use super::items::{counts, status, title};
use crate::context::PageContext;
use crate::document::PageResult;
use crate::fields::{drawer, flag, line};
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::widgets::{cost, empty, time};

/// Each row reads all of a backlog's tasks.
const ROWS: usize = 20;

pub(crate) async fn page(project: PathProject, Query(paging): Query<Paging>) -> PageResult {
    let page = project.page(ProjectTab::Backlogs, move |context| {
        let mut teams = context.view.backlog_rows()?;
        let is_first = teams.is_empty();
        teams.retain(|team| paging.before.is_none_or(|before| team.number < before));
        teams.reverse();
        Ok(html! {
            (drawer("new-backlog", "Run a backlog", is_first, form(context)))
            section #backlogs .card.listing {
                @for team in teams.iter().take(ROWS) { (row(context, &context.account(team.id.as_str())?)) }
                @if teams.is_empty() { (empty("No backlogs yet. A backlog is a file of tasks that Volery takes to one branch.")) }
            }
            (paging.links("?", teams.get(ROWS).map(|next| next.number + 1)))
        })
    });
    page.await
}

pub(in crate::work) fn row(context: &PageContext, backlog: &BacklogView) -> Markup {
    html! {
        a.item data-stop id=(backlog.team_id) href={ (context.base) "/backlogs/" (backlog.team_id) } {
            span.lead { (status(backlog.status)) }
            .grow { b.hint { (title(backlog)) } .hint { (counts(backlog)) } }
            .trail {
                @if backlog.usage.total() > 0 { span.muted { (cost(backlog.usage)) } }
                (time(backlog.ended_at.unwrap_or(backlog.created_at)))
            }
        }
    }
}

fn form(context: &PageContext) -> Markup {
    html! {
        form.fields data-api={ (context.api) "/backlogs" } data-then={ (context.base) "/backlogs/{team_id}" } {
            label { "File" input type="text" name="file" value="backlog.yaml" required; }
            (line("Branch", "into", "From the file, or its last run"))
            .across { (flag("Refuse whatever would wait for me, and go on", "unattended")) }
            .across { button.primary { "Run" } }
        }
    }
}
