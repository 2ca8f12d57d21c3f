//! The card for one approval, and the page that lists the approvals of every project.

use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use serde_json::Value;
use volery_project::ApprovalView;
use volery_server::ProjectRegistry;
use volery_spec::Escape;

use crate::context::{PageContext, read_every_project};
use crate::document::{PageResult, document};
use crate::widgets::{Colour, code, counted, diff, diff_lines, empty, pill, plain, segment, time};

/// The most approvals shown for each project. The next ones appear as these are answered.
const SHOWN: usize = 20;

pub(crate) async fn page(State(registry): State<Arc<ProjectRegistry>>) -> PageResult {
    let projects = read_every_project(&registry, |context| {
        Ok((context.status.approvals.len(), cards(context, SHOWN)))
    });
    let projects = projects.await;
    let open: usize = projects.iter().flat_map(|(_, found)| found).map(|(count, _)| count).sum();
    let body = html! {
        main #main .narrow {
            .heading {
                h1 { "Approvals" }
                @if open > 0 { (pill(Colour::NeedsYou, &format!("{open} waiting"))) }
            }
            @if open == 0 { .card { (empty("Nothing waits for your approval.")) } }
            @for (name, found) in &projects {
                @match found {
                    Ok((0, _)) => {}
                    Ok((_, cards)) => section.stack id={ "project-" (name) } {
                        h2 { a href={ "/projects/" (segment(name)) } { (plain(name)) } }
                        (cards)
                    },
                    Err(problem) => p.notice.bad {
                        strong { (plain(name)) " cannot be read. " } (plain(&problem.message))
                    },
                }
            }
        }
    };
    Ok(document("Approvals", None, body))
}

/// The project's oldest approvals.
pub(crate) fn cards(context: &PageContext, most: usize) -> Markup {
    let open = &context.status.approvals;
    html! {
        @for approval in open.iter().take(most) { (card(context, approval)) }
        @if open.len() > most {
            p.muted { a href="/approvals" { (counted(open.len() - most, "more approval")) } " after these." }
        }
    }
}

/// Who wants what, in a line.
pub(crate) fn request(approval: &ApprovalView) -> String {
    match (&approval.agent, &approval.tool, &approval.cli_tool) {
        (Some(agent), Some(tool), Some(own)) => format!("{agent} wants to call {own} ({tool})"),
        (Some(agent), Some(tool), None) => format!("{agent} wants to call {tool}"),
        (Some(agent), ..) if let Some(host) = &approval.host => {
            format!("{agent} wants to reach {host}")
        }
        _ if let Some(sender) = &approval.sender => {
            format!("{} asks to be admitted", sender.name())
        }
        _ => "The configuration has changed".into(),
    }
}

/// Shows exactly what would happen, with the buttons that answer.
pub fn card(context: &PageContext, approval: &ApprovalView) -> Markup {
    let (id, title) = (approval.id, request(approval));
    let url = |verb| format!("{}/approvals/{id}/{verb}?shown={}", context.api, approval.code.0);
    let has_arguments = !approval.arguments.is_null();
    html! {
        article.card.approval id={ "approval-" (context.status.name) "-" (id) } aria-label=(plain(&title)) tabindex="-1" data-stop {
            .row {
                h3 { (plain(&title)) }
                @if let Some(task) = &approval.task_id {
                    a href={ (context.base) "/tasks/" (task) } { "Task " (task) }
                }
                @if let Some(change) = &approval.diff { (size(change)) }
                span.grow {}
                span.muted.small { "Approval " (id) " · " (time(approval.asked_at)) }
            }
            @match approval.escape {
                Some(Escape::Network) => p.notice.bad {
                    strong { "With network access. " } "The call can send out whatever it can read."
                },
                Some(Escape::Unsandboxed) => p.notice.bad {
                    strong { "Outside the sandbox. " } "The call runs on your machine with all your rights."
                },
                None if approval.host.is_some() => p.notice.needs-you {
                    "If you allow it, the agent can send this host whatever it can read."
                },
                None if approval.sender.is_some() => p.notice.needs-you {
                    "If you allow it, this person can put agents to work and read their answers."
                    @if let Some(warning) = approval.sender.as_ref().and_then(|it| it.warning()) { " " strong { (warning) } }
                },
                None if approval.agent.is_none() => p.notice.needs-you {
                    "The files changed during a tool call, so an agent may have written some of this."
                },
                None => {}
            }
            @if let Some(change) = &approval.diff {
                (diff(change))
                @if has_arguments {
                    details { summary { "Exact arguments" } (arguments(&approval.arguments)) }
                }
            } @else if has_arguments { (arguments(&approval.arguments)) }
            @if let Some(rule) = &approval.rule { p.muted { "The rule that requires approval: " code { (plain(rule)) } } }
            @if let Some(offer) = approval.offer_in_words() { p.muted { (plain(&offer)) "." } }
            @if let Some(at) = approval.refused_at { p.muted { "With no answer, it is refused " (time(at)) "." } }
            .row {
                form.inline data-api=(url("allow")) { button.primary { "Allow" } }
                @for extent in &approval.offers {
                    form.inline data-api=(url("allow")) {
                        button name={ "for_" (extent) } value="true" data-type="json" { "Allow for this " (extent) }
                    }
                }
                form.deny data-api=(url("deny")) {
                    input type="text" name="reason" aria-label="Reason for denying" placeholder="Reason, if you deny" autocomplete="off";
                    button.danger { "Deny" }
                }
            }
        }
    }
}

/// Counts the added and removed lines, since a long diff scrolls and may look shorter than it is.
fn size(change: &str) -> Markup {
    let lines = diff_lines(change);
    let count = |wanted| lines.iter().filter(|(class, _)| *class == wanted).count();
    html! {
        span.size.small { span.good { "+" (count("added")) } " " span.bad { "−" (count("removed")) } }
    }
}

/// Puts each argument in a box of its own, so that no value can pass for another argument.
fn arguments(arguments: &Value) -> Markup {
    let boxed = |value: &Value| match value {
        Value::String(text) => code(text),
        other => code(&format!("{other:#}")),
    };
    match arguments.as_object() {
        Some(fields) => html! {
            dl.arguments { @for (name, value) in fields { dt { (plain(name)) } dd { (boxed(value)) } } }
        },
        None => boxed(arguments),
    }
}
