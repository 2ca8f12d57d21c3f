//! What the team did last: its messages and milestones, and its tool calls if there is room.

use std::cmp::Reverse;

use maud::{Markup, html};
use volery_core::EventKind;
use volery_project::{ActivationView, Time, Tone, Window};
use volery_server::Problem;
use volery_spec::text::one_line;

use crate::frame::Scene;
use crate::widgets::{Mood, empty, plain, time};

const SHOWN: usize = 8;
/// How many events to look through for milestones.
const RECENT: u64 = 100;

struct Deed {
    seq: u64,
    at: Time,
    mood: Mood,
    who: String,
    what: String,
}

pub(super) fn card(scene: &Scene, activations: &[ActivationView]) -> Result<Markup, Problem> {
    use EventKind::*;
    let messages = scene.view.messages(Window::Last(SHOWN as u64))?.into_iter();
    let mut deeds: Vec<Deed> = messages
        .map(|message| Deed {
            seq: message.seq,
            at: message.at,
            mood: Mood::Calm,
            who: format!("{} → {}", message.from, message.to),
            what: one_line(&message.body, 160),
        })
        .collect();
    let (calls, rest): (Vec<_>, Vec<_>) =
        (scene.view.records(Window::Last(RECENT))?.into_iter().rev()).partition(|record| {
            match &record.kind {
                // What a call of a task tool did has an event of its own, in words.
                ToolCalled { tool, .. } => tool.task_tool().is_none(),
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
    let room = SHOWN.saturating_sub(deeds.len() + milestones.len());
    // An agent that works for long without a word should not look idle.
    let last_word = deeds.last().map_or(0, |deed| deed.seq);
    let unspoken = calls.iter().take(SHOWN / 2).filter(|call| call.seq > last_word).count();
    for record in milestones.into_iter().chain(calls.into_iter().take(room.max(unspoken))) {
        let event = scene.view.tell(record)?;
        deeds.push(Deed {
            seq: event.seq,
            at: event.at,
            mood: match event.tone {
                Tone::Good => Mood::Good,
                Tone::Warning => Mood::NeedsYou,
                Tone::Bad => Mood::Bad,
                _ => Mood::Busy,
            },
            who: event.agent.map_or("Volery".into(), |agent| agent.to_string()),
            what: one_line(&event.summary, 160),
        });
    }
    deeds.sort_by_key(|deed| Reverse(deed.seq));
    let is_alike = |one: &Deed, other: &Deed| one.who == other.who && one.what == other.what;
    let lines = deeds.iter().enumerate().filter_map(|(place, deed)| {
        let is_latest = !deeds.iter().take(place).any(|later| is_alike(deed, later));
        is_latest.then(|| (deed, deeds.iter().filter(|other| is_alike(deed, other)).count()))
    });
    Ok(html! {
        section #lately .card {
            .row { h2.grow { "Lately" } a.small href={ (scene.base) "/messages" } { "All messages" } }
            @if deeds.is_empty() { (empty("Nothing has happened yet.")) }
            ol.deeds {
                @for (deed, times) in lines.take(SHOWN) {
                    li.(deed.mood.class()) {
                        p.grow { strong { (plain(&deed.who)) } " " span.muted { (plain(&deed.what)) @if times > 1 { " (again)" } } }
                        (time(deed.at))
                    }
                }
            }
        }
    })
}
