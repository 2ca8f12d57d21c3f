//! Backlogs, tasks and teams, and the pieces that their pages share.

pub(crate) mod backlog;
pub(crate) mod changes;
mod landing;
mod patch;
mod search;
pub(crate) mod task;
pub(crate) mod tasks;
pub(crate) mod team;
pub(crate) mod teams;

use maud::{Markup, html};
use serde::Deserialize;
use volery_core::Usage;
use volery_project::{
    LandingStatus, NeedKind, RefusedView, ReviewVerdict, TaskState, TaskView, TeamState, TestsView,
    TimelineEntry, TimelineSource,
};
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::excerpt::Extent;
use crate::markdown::markdown;
use crate::widgets::{Colour, code, cost, counted, money, number, pill, plain, segment, time};

const ROWS: usize = 50;
const LINE_CHARS: usize = 160;

/// The query of a task's or a team's page.
#[derive(Deserialize)]
pub(crate) struct DetailQuery {
    /// Whether to show long text in full.
    #[serde(default)]
    whole: bool,
}

impl DetailQuery {
    fn extent(&self) -> Extent<'static> {
        if self.whole { Extent::Whole } else { Extent::Excerpt("?whole=true") }
    }
}

fn colour(state: TaskState) -> Colour {
    match state {
        TaskState::InputRequired | TaskState::Blocked => Colour::NeedsYou,
        TaskState::Running => Colour::Busy,
        TaskState::Completed => Colour::Good,
        TaskState::Failed | TaskState::TimedOut => Colour::Bad,
        TaskState::Queued | TaskState::Cancelled => Colour::Calm,
    }
}

fn words(state: TaskState) -> String {
    match state {
        TaskState::InputRequired => "needs you".into(),
        other => other.to_string().replace('_', " "),
    }
}

pub(crate) fn state(state: TaskState) -> Markup {
    pill(colour(state), &words(state))
}

pub(crate) fn verdict(verdict: ReviewVerdict) -> Markup {
    let colour = match verdict {
        ReviewVerdict::Approve => Colour::Good,
        ReviewVerdict::RequestChanges => Colour::Bad,
    };
    pill(colour, &verdict.to_string())
}

fn tests(tests: &TestsView, extent: Extent) -> Markup {
    let lines = tests.lines();
    html! {
        @if !lines.is_empty() {
            section #tests .card { h2 { "Existing tests that changed" } (extent.show(&lines.join("\n"), code)) }
        }
    }
}

pub(crate) fn refused(refused: &RefusedView) -> Markup {
    html! {
        @if !refused.is_empty() {
            section #refused .card {
                h2 { "Refused, because nobody was there" }
                (code(&refused.lines().join("\n")))
            }
        }
    }
}

fn team_state(team: TeamState) -> Markup {
    match team {
        TeamState::Like(like) => state(like),
        TeamState::Empty | TeamState::Mixed => pill(Colour::Calm, &team.to_string()),
    }
}

fn used(usage: Usage) -> String {
    let price = match (usage.usd.0, usage.unpriced) {
        (_, 0) => money(usage.usd),
        (0, _) => "no price".into(),
        _ => format!("{} plus unpriced tokens", money(usage.usd)),
    };
    format!("{} tokens, {price}", number(usage.total()))
}

fn link(context: &PageContext, list: &str, id: &str) -> Markup {
    html! { a href={ (context.base) "/" (list) "/" (segment(id)) } { code { (id) } } }
}

/// A completed task goes by what became of its work.
fn task_state(task: &TaskView) -> (Colour, String) {
    let landing = landing::current(task).filter(|_| task.status == TaskState::Completed);
    let is_held_up = task.needs.as_ref().is_some_and(|need| need.kind == NeedKind::Backlog);
    let (colour, words) = match landing.map(|it| (it.status, &it.branch)) {
        _ if is_held_up => (Colour::Calm, "held up"),
        // The backlog's account has this word for it.
        _ if task.name.is_some() && task.status == TaskState::Blocked => (Colour::Bad, "failed"),
        Some((LandingStatus::InReview, _)) => (Colour::Busy, "in review"),
        Some((LandingStatus::Queued, _)) => (Colour::Busy, "merging"),
        Some((LandingStatus::Landed, Some(_))) => (Colour::Good, "landed"),
        Some((LandingStatus::Landed, None)) => (Colour::Good, "merged"),
        Some((LandingStatus::Refused, _)) => (Colour::Bad, "did not land"),
        Some((LandingStatus::Returned, _)) | None => {
            return (colour(task.status), words(task.status));
        }
    };
    (colour, words.into())
}

fn task_row(context: &PageContext, task: &TaskView) -> Markup {
    let refusal = task.landing.as_ref().and_then(|it| it.why.as_ref());
    let latest =
        task.needs.as_ref().map(|need| &need.message).or(refusal).or(task.summary.as_ref());
    let (files, (colour, words)) =
        (task.files_changed.as_ref().map_or(0, Vec::len), task_state(task));
    html! {
        a.item.task data-stop id=(task.task_id) href={ (context.base) "/tasks/" (task.task_id) } {
            .grow {
                b.hint { (plain(&one_line(&task.objective, LINE_CHARS))) }
                @if let Some(latest) = latest { .hint { (plain(&one_line(latest, LINE_CHARS))) } }
            }
            .trail {
                @if let Some(name) = &task.name { span.tag.hint { (plain(name)) } }
                @else if let Some(position) = task.position { span.tag { (position) } }
                span.tag { (plain(task.agent_kind.as_str())) }
                @if files > 0 && landing::current(task).is_none() { span.tag { (counted(files, "file")) } }
                @if task.usage.total() > 0 { span.muted { (cost(task.usage)) } }
                @if let Some(it) = task.verdict { (verdict(it)) } @else { (pill(colour, &words)) }
                (time(task.ended_at.unwrap_or(task.created_at)))
            }
        }
    }
}

fn message_form(url: &str, hint: &str, label: &str) -> Markup {
    html! {
        form.composer data-api=(url) {
            textarea name="message" rows="1" required dir="auto" aria-label=(hint) placeholder=(hint) {}
            button.primary { (label) }
        }
    }
}

/// Renders a timeline, the latest entry first. With `names_tasks`, each entry links to its task.
fn timeline<'a>(
    context: &PageContext,
    entries: impl DoubleEndedIterator<Item = &'a TimelineEntry>,
    names_tasks: bool,
    extent: Extent,
) -> Markup {
    let colour = |it: &TimelineEntry| match (it.source, it.kind.as_str()) {
        _ if it.verdict == Some(ReviewVerdict::RequestChanges) => Colour::Bad,
        (_, "completed" | "checks_passed" | "team_completed" | "merge_landed") => Colour::Good,
        (_, "failed" | "timed_out" | "checks_failed" | "not_heard" | "merge_refused") => {
            Colour::Bad
        }
        (_, "blocked" | "blocker" | "help_requested" | "dialog" | "merge_returned") => {
            Colour::NeedsYou
        }
        (TimelineSource::Volery | TimelineSource::End, _) => Colour::Calm,
        _ => Colour::Busy,
    };
    html! {
        ol.timeline {
            @for it in entries.rev() {
                li.(colour(it).class()) {
                    header.row {
                        b {
                            @if it.source == TimelineSource::Report { "reported " }
                            (plain(&it.label().replace('_', " ")))
                        }
                        @if names_tasks {
                            @if let Some(task) = &it.task_id {
                                a.tag href={ (context.base) "/tasks/" (task) } title=(task) {
                                    @if let Some(position) = it.position { (position) } @else { (task) }
                                }
                            }
                        }
                        span.stamp { (time(it.at)) }
                    }
                    @if !it.message.is_empty() { (extent.show(&it.message, markdown)) }
                    @if let Some(payload) = &it.payload {
                        details { summary.muted { "Payload" } (extent.show(&format!("{payload:#}"), code)) }
                    }
                }
            }
        }
    }
}
