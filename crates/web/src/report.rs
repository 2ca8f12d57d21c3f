//! The team's report, and the two answers to it.

use maud::{Markup, html};
use volery_core::{AnswerCode, Status};

use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::markdown::markdown;
use crate::tabs::ProjectTab;
use crate::widgets::{action, cost, counted, empty};

pub(crate) async fn page(project: PathProject) -> PageResult {
    let page = project.page(ProjectTab::Report, |context| {
        let (open, code) = context.view.open_report()?.unzip();
        let Some(report) = open.map_or_else(|| context.view.report(), |it| Ok(Some(it)))? else {
            return Ok(html! { .card { (empty("The agent team has not submitted a report yet.")) } });
        };
        Ok(html! {
            .review {
                article #report .card.paper aria-label="Report" { (markdown(&report)) }
                aside #verdict .card {
                    @match (&code, context.status.status) {
                        (Some(code), _) => (answers(context, code)),
                        (None, Status::Completed) => { h2 { "Approved" } p.muted { "The project is completed." } }
                        _ => { h2 { "An earlier report" } p.muted { "The agent team has gone back to work since this report." } }
                    }
                    p.muted.small {
                        "The work has cost " (cost(context.status.usage)) ". Its files are under "
                        a href={ (context.base) "/artifacts" } { "Artifacts" } "."
                    }
                }
            }
        })
    });
    page.await
}

fn answers(context: &PageContext, AnswerCode(code): &AnswerCode) -> Markup {
    html! {
        h2 { "Your review" }
        @if context.status.unread_messages > 0 {
            p.notice.needs-you {
                "The agent team wrote this without reading " (counted(context.status.unread_messages, "message"))
                " of yours. A request for changes delivers what is unread."
            }
        }
        (action(&format!("{}/approve?shown={code}", context.api), "Approve", "primary wide"))
        form #changes .stack data-api={ (context.api) "/request-changes?shown=" (code) } {
            label { "Or say what should change" textarea name="body" rows="5" required {} }
            button { "Request changes" }
        }
    }
}
