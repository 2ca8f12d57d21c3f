//! Work on its way to a branch: where it stands, and the button that sends it to the checkout.

use maud::{Markup, html};
use volery_project::{LandingStatus, LandingView, TaskView};
use volery_spec::text::head;

use crate::widgets::{Colour, code, plain};

const COMMIT_CHARS: usize = 8;
/// A refusal can hold all of a check's output.
const WHY_BYTES: usize = 8 << 10;

pub(super) fn commit(id: &str) -> Markup {
    html! { code title=(id) { (head(id, COMMIT_CHARS)) } }
}

/// The task's latest landing, unless it has done more work since that was merged into the checkout.
pub(super) fn current(task: &TaskView) -> Option<&LandingView> {
    let is_merged = task.worktree.as_ref().is_some_and(|tree| tree.merged_into.is_some());
    task.landing.as_ref().filter(|it| is_merged || it.branch.is_some() || it.commit.is_none())
}

pub(super) fn to_checkout(task: &TaskView) -> Option<&LandingView> {
    current(task).filter(|it| it.branch.is_none())
}

pub(super) fn notice(landing: &LandingView) -> Markup {
    let target = match &landing.branch {
        Some(branch) => html! { code { (plain(branch)) } },
        None => html! { "your checkout" },
    };
    let place = html! { (if landing.branch.is_some() { "on " } else { "in " }) (target) };
    let (colour, heading, rest) = match (landing.status, &landing.commit) {
        (LandingStatus::InReview, _) => (
            Colour::Busy,
            "In review.",
            html! { "It goes on to " (target) " once it is approved." },
        ),
        (LandingStatus::Queued, _) => (
            Colour::Busy,
            "In the merge queue.",
            html! { "It reaches " (target) " once the merged result passes the checks." },
        ),
        (LandingStatus::Returned, _) => (
            Colour::Busy,
            "Back with its agent.",
            html! { "It reaches " (target) " once the agent has mended it. The timeline says what was wrong." },
        ),
        (LandingStatus::Landed, Some(id)) => {
            (Colour::Good, "Landed", html! { (place) " as " (commit(id)) "." })
        }
        (LandingStatus::Landed, None) => (
            Colour::Good,
            "Nothing to land,",
            html! { "since " (target) " had all of it already." },
        ),
        (LandingStatus::Refused, _) => (Colour::Bad, "Did not land", html! { (place) "." }),
    };
    html! {
        .notice.landing.stack.(colour.class()) role="status" {
            p { strong { (heading) } " " (rest) }
            @if let Some(why) = &landing.why { (code(head(why, WHY_BYTES))) }
        }
    }
}

/// The request does not wait for the checks, since the page shows how the merge goes.
pub(super) fn merge_button(owner_url: &str, label: &str, is_primary: bool) -> Markup {
    html! {
        form.inline data-api={ (owner_url) "/merge" } data-confirm="Merge this into your checkout?" {
            input type="hidden" name="timeout_ms" value="0" data-type="number";
            button.primary[is_primary] { (label) }
        }
    }
}
