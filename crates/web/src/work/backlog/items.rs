//! The words and colours for a backlog and its items.

use maud::{Markup, html};
use volery_project::{BacklogStatus, BacklogView, ItemState, ItemView};

use crate::context::PageContext;
use crate::widgets::{Colour, pill, plain};

pub(super) fn status(status: BacklogStatus) -> Markup {
    match status {
        BacklogStatus::Running => pill(Colour::Busy, "running"),
        BacklogStatus::InputRequired => pill(Colour::NeedsYou, "needs you"),
        BacklogStatus::Halted => pill(Colour::Bad, "halted"),
        BacklogStatus::Landed => pill(Colour::Good, "landed"),
        BacklogStatus::Incomplete => pill(Colour::Bad, "incomplete"),
    }
}

pub(super) fn title(backlog: &BacklogView) -> Markup {
    let file = backlog.file.file_name().unwrap_or_default().to_string_lossy();
    html! { (plain(&file)) " into " (plain(&backlog.branch)) }
}

pub(super) fn colour(state: ItemState) -> Colour {
    use ItemState::*;
    match state {
        Landed => Colour::Good,
        Merging | InReview | Checking | Working => Colour::Busy,
        InputRequired => Colour::NeedsYou,
        Failed => Colour::Bad,
        Queued | Waiting | HeldUp => Colour::Calm,
    }
}

pub(super) fn words(state: ItemState) -> String {
    match state {
        ItemState::InputRequired => "needs you".into(),
        other => other.to_string().replace('_', " "),
    }
}

pub(super) fn state(state: ItemState) -> Markup {
    pill(colour(state), &words(state))
}

/// `None` once its task has been cleaned up.
pub(super) fn address(context: &PageContext, item: &ItemView) -> Option<String> {
    item.task_id.as_ref().map(|id| format!("{}/tasks/{id}", context.base))
}

pub(super) fn name(context: &PageContext, item: &ItemView) -> Markup {
    html! {
        @if let Some(page) = address(context, item) { a href=(page) { (plain(&item.name)) } } @else { (plain(&item.name)) }
    }
}

/// Such as `3 landed, 1 failed`.
pub(super) fn counts(backlog: &BacklogView) -> String {
    let counts = backlog.counts.iter().map(|(state, count)| format!("{count} {}", words(*state)));
    counts.collect::<Vec<_>>().join(", ")
}

/// A bar with a part for each colour. What has not started stays empty.
pub(super) fn progress(backlog: &BacklogView) -> Markup {
    let percent =
        |count: usize| format!("{:.2}%", count as f64 * 100.0 / backlog.tasks.len().max(1) as f64);
    let parts = [Colour::Good, Colour::Busy, Colour::NeedsYou, Colour::Bad].into_iter().scan(
        0,
        |start, own| {
            let count: usize = backlog
                .counts
                .iter()
                .filter(|(state, _)| colour(**state) == own)
                .map(|it| it.1)
                .sum();
            Some((own, std::mem::replace(start, *start + count), count))
        },
    );
    html! {
        svg.meter.progress role="img" aria-label=(counts(backlog)) {
            @for (own, start, count) in parts { rect.(own.class()) x=(percent(start)) width=(percent(count)) height="100%" {} }
        }
    }
}
