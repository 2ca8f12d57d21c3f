//! The latest activity: messages and milestones, and tool calls if there is room.

use std::cmp::Reverse;

use maud::{Markup, html};
use volery_core::EventKind;
use volery_project::{ActivationView, Time, Tone, Window};
use volery_server::Problem;
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::widgets::{Colour, empty, plain, time};

const SHOWN: usize = 8;
/// How many events to look through for milestones.
const RECENT: u64 = 100;

struct ActivityLine {
    seq: u64,
    at: Time,
    colour: Colour,
    who: String,
    what: String,
}

pub(super) fn card(
    context: &PageContext,
    activations: &[ActivationView],
) -> Result<Markup, Problem> {
    use EventKind::*;
    let messages = context.view.messages(Window::Last(SHOWN as u64))?.into_iter();
    let mut activity: Vec<ActivityLine> = messages
        .map(|message| ActivityLine {
            seq: message.seq,
            at: message.at,
            colour: Colour::Calm,
            who: format!("{} → {}", message.from, message.to),
            what: one_line(&message.body, 160),
        })
        .collect();
    let (calls, rest): (Vec<_>, Vec<_>) =
        (context.view.records(Window::Last(RECENT))?.into_iter().rev()).partition(|record| {
            match &record.kind {
                // A call of a task tool is left out, since its effect has a more readable event of
                // its own.
                ToolCalled { tool, .. } => !tool.is_for_tasks(),
                other => matches!(other, TaskSubmitted { .. } | TaskReported { .. }),
            }
        });
    let was_at_work = |at| {
        activations
            .iter()
            .any(|it| it.started_at.0 <= at && it.ended_at.is_none_or(|end| end.0 >= at))
    };
    let milestones = rest.into_iter().filter(|record| {
        matches!(
            record.kind,
            Submitted { .. }
                | TaskEnded { .. }
                | TeamCompleted { .. }
                | PlanChanged { .. }
                | ActivationFailed { .. }
                | LimitReached { .. }
                | ConfigRejected { .. }
        ) || matches!(record.kind, HostLost) && was_at_work(record.at)
    });
    let milestones: Vec<_> = milestones.take(SHOWN).collect();
    let room = SHOWN.saturating_sub(activity.len() + milestones.len());
    // Calls after the last message always get some room, so that an agent that works silently does
    // not look idle.
    let last_word = activity.last().map_or(0, |line| line.seq);
    let unspoken = calls.iter().take(SHOWN / 2).filter(|call| call.seq > last_word).count();
    for record in milestones.into_iter().chain(calls.into_iter().take(room.max(unspoken))) {
        let event = context.view.describe_event(record)?;
        activity.push(ActivityLine {
            seq: event.seq,
            at: event.at,
            colour: match event.tone {
                Tone::Good => Colour::Good,
                Tone::Warning => Colour::NeedsYou,
                Tone::Bad => Colour::Bad,
                _ => Colour::Busy,
            },
            who: event.agent.map_or("Volery".into(), |agent| agent.to_string()),
            what: one_line(&event.summary, 160),
        });
    }
    activity.sort_by_key(|line| Reverse(line.seq));
    let is_alike =
        |one: &ActivityLine, other: &ActivityLine| one.who == other.who && one.what == other.what;
    let lines = activity.iter().enumerate().filter_map(|(place, line)| {
        let is_latest = !activity.iter().take(place).any(|later| is_alike(line, later));
        is_latest.then(|| (line, activity.iter().filter(|other| is_alike(line, other)).count()))
    });
    Ok(html! {
        section #lately .card {
            .row { h2.grow { "Recent activity" } a.small href={ (context.base) "/messages" } { "All messages" } }
            @if activity.is_empty() { (empty("Nothing has happened yet.")) }
            ol.activity {
                @for (line, times) in lines.take(SHOWN) {
                    li.(line.colour.class()) {
                        p.grow { strong { (plain(&line.who)) } " " span.muted { (plain(&line.what)) @if times > 1 { " (again)" } } }
                        (time(line.at))
                    }
                }
            }
        }
    })
}
