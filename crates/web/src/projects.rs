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
use crate::frame::{Page, Scene, document, survey};
use crate::heading::{awake, standing};
use crate::needs;
use crate::overview::last_activity;
use crate::widgets::{Mood, cost, counted, pill, plain, segment, time, worded};

const NEEDS_SHOWN: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    NeedsYou,
    AtWork,
    AtRest,
}

const GROUPS: [(Group, &str); 3] =
    [(Group::NeedsYou, "Needs you"), (Group::AtWork, "At work"), (Group::AtRest, "At rest")];

struct Entry {
    group: Group,
    last: Option<Timestamp>,
    card: Markup,
}

pub(crate) async fn page(State(registry): State<Arc<ProjectRegistry>>) -> Page {
    let found = survey(&registry, entry).await.into_iter();
    let mut entries: Vec<Entry> =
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

fn entry(scene: &Scene) -> Result<Entry, Problem> {
    let (status, standing) = (scene.status, standing(scene.status));
    let needs: Vec<_> = needs::approvals(scene).into_iter().chain(needs::others(scene)?).collect();
    let (last, spec) = (last_activity(scene.view)?, scene.view.spec()?);
    let group = match standing.mood {
        _ if !needs.is_empty() => Group::NeedsYou,
        Mood::Bad | Mood::NeedsYou => Group::NeedsYou,
        Mood::Busy => Group::AtWork,
        _ if awake(status) > 0 => Group::AtWork,
        Mood::Good | Mood::Calm => Group::AtRest,
    };
    let card = html! {
        article.card id={ "project-" (status.name) } {
            .entry {
                .about {
                    .row {
                        h3 { a href=(scene.base) data-stop { (plain(&status.name)) } }
                        (pill(standing.mood, standing.word))
                    }
                    p.muted { (plain(&one_line(spec.task.as_ref().unwrap_or(&standing.sentence), 160))) }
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
    Ok(Entry { group, last, card })
}

fn damaged(name: &str, problem: &Problem) -> Entry {
    let card = html! {
        article.card id={ "project-" (name) } {
            .row {
                h3 { a href={ "/projects/" (segment(name)) } data-stop { (plain(name)) } }
                (pill(Mood::Bad, "Cannot be read"))
            }
            p.notice.bad { (worded(&problem.message)) "\n" (worded(&problem.remedy)) }
        }
    };
    Entry { group: Group::NeedsYou, last: None, card }
}
