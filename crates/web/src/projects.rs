//! Every project, with those that need a person first.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use volery_core::Timestamp;
use volery_project::Time;
use volery_server::{Problem, ProjectRegistry};
use volery_spec::text::one_line;

use crate::budget::gauges;
use crate::context::{PageContext, read_every_project};
use crate::document::{PageResult, document};
use crate::heading::{awake, state_label};
use crate::needs;
use crate::overview::last_activity;
use crate::widgets::{Colour, cost, counted, pill, plain, segment, time, with_code_spans};

const NEEDS_SHOWN: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    NeedsYou,
    AtWork,
    AtRest,
}

const GROUPS: [(Group, &str); 3] =
    [(Group::NeedsYou, "Needs you"), (Group::AtWork, "At work"), (Group::AtRest, "At rest")];

struct ProjectCard {
    group: Group,
    last: Option<Timestamp>,
    card: Markup,
}

pub(crate) async fn page(State(registry): State<Arc<ProjectRegistry>>) -> PageResult {
    let found = read_every_project(&registry, entry).await.into_iter();
    let mut entries: Vec<ProjectCard> =
        found.map(|(name, entry)| entry.unwrap_or_else(|why| damaged(&name, &why))).collect();
    entries.sort_by_key(|entry| Reverse(entry.last));
    let body = html! {
        main #main .narrow {
            .heading { h1 { "Projects" } span.muted { (counted(entries.len(), "project")) } }
            @if entries.is_empty() {
                .card { p.empty {
                    "There is no project yet. " code { "volery init FILE" } " registers one, and it appears here."
                } }
            }
            @for (group, title) in GROUPS {
                @let members: Vec<_> = entries.iter().filter(|entry| entry.group == group).collect();
                @if !members.is_empty() {
                    section.stack aria-label=(title) {
                        h2.eyebrow { (title) }
                        @for entry in members { (entry.card) }
                    }
                }
            }
        }
    };
    Ok(document("Projects", None, body))
}

fn entry(context: &PageContext) -> Result<ProjectCard, Problem> {
    let (status, state_label) = (context.status, state_label(context));
    let needs: Vec<_> =
        needs::approvals(context).into_iter().chain(needs::others(context)?).collect();
    let (last, spec) = (last_activity(context.view)?, context.view.spec()?);
    let group = match state_label.colour {
        _ if !needs.is_empty() => Group::NeedsYou,
        Colour::Bad | Colour::NeedsYou => Group::NeedsYou,
        Colour::Busy => Group::AtWork,
        _ if awake(status) > 0 => Group::AtWork,
        Colour::Good | Colour::Calm => Group::AtRest,
    };
    let card = html! {
        article.card id={ "project-" (status.name) } {
            .entry {
                .about {
                    .row {
                        h3 { a href=(context.base) data-stop { (plain(&status.name)) } }
                        (pill(state_label.colour, state_label.word))
                    }
                    p.muted { (plain(&one_line(spec.task.as_ref().unwrap_or(&state_label.sentence), 160))) }
                }
                .figure {
                    p { strong { (cost(status.usage)) } span.muted.small { " in all" } }
                    @if let Some(gauge) = gauges(status).first() { (gauge.show()) }
                }
                .figure.when {
                    span.muted.small { "Last activity" }
                    @if let Some(at) = last { (time(Time(at))) } @else { span.muted { "None yet" } }
                }
            }
            (needs::list(&needs, NEEDS_SHOWN))
        }
    };
    Ok(ProjectCard { group, last, card })
}

fn damaged(name: &str, problem: &Problem) -> ProjectCard {
    let card = html! {
        article.card id={ "project-" (name) } {
            .row {
                h3 { a href={ "/projects/" (segment(name)) } data-stop { (plain(name)) } }
                (pill(Colour::Bad, "Cannot be read"))
            }
            p.notice.bad { (with_code_spans(&problem.message)) "\n" (with_code_spans(&problem.remedy)) }
        }
    };
    ProjectCard { group: Group::NeedsYou, last: None, card }
}
