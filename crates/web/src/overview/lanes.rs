//! Activations as bars, in a lane for each agent.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use volery_core::Timestamp;
use volery_project::{ActivationStatus, ActivationView};
use volery_server::Problem;
use volery_spec::text::one_line;

use super::{axis, label, percent};
use crate::context::PageContext;
use crate::widgets::{Colour, cost, duration, empty, pill, plain, segment, the_last, time};

/// Agents past this many share the last lane.
const LANES: usize = 12;
/// A gap shorter than this is never compressed.
const LULL_MS: u64 = 5 * 60_000;
const THINNEST_BAR: f64 = 0.004;

/// Maps time to a position on the chart. Long gaps are compressed, since an idle night would
/// squeeze the work into a sliver.
struct TimeScale {
    /// Each moment at which something began or ended, with its place from 0 to 1.
    marks: Vec<(Timestamp, f64)>,
    /// Stretches of this length or more are folded.
    lull: u64,
}

impl TimeScale {
    fn new(mut moments: Vec<Timestamp>) -> Self {
        moments.sort();
        moments.dedup();
        let gaps: Vec<u64> = moments.windows(2).map(|pair| pair[1].since(pair[0])).collect();
        let mut ascending = gaps.clone();
        ascending.sort_unstable();
        let (mut busy, mut lull) = (0, u64::MAX);
        for gap in ascending {
            if busy > 0 && gap > LULL_MS.max(3 * busy) {
                lull = gap;
                break;
            }
            busy += gap;
        }
        let folds = gaps.iter().filter(|gap| **gap >= lull).count() as f64;
        let folded = busy as f64 / (2.0 * folds).max(10.0);
        let (whole, mut place) = ((busy as f64 + folded * folds).max(1.0), 0.0);
        let places = [0].into_iter().chain(gaps).map(|gap| {
            place += if gap >= lull { folded } else { gap as f64 };
            place / whole
        });
        Self { marks: moments.into_iter().zip(places).collect(), lull }
    }

    fn place(&self, moment: Timestamp) -> f64 {
        self.marks.iter().find(|(at, _)| *at >= moment).map_or(1.0, |(_, place)| *place)
    }

    fn moment(&self, place: f64) -> Timestamp {
        let within = self.marks.windows(2).find(|pair| place <= pair[1].1).map(|pair| {
            let ((from, left), (to, right)) = (pair[0], pair[1]);
            from.plus((to.since(from) as f64 * (place - left) / (right - left)) as u64)
        });
        within.or(self.marks.last().map(|(at, _)| *at)).unwrap_or_default()
    }

    /// The compressed gaps, each with its left and right edge and its real duration.
    fn folds(&self) -> impl Iterator<Item = (f64, f64, u64)> {
        let stretches = self.marks.windows(2).map(|it| (it[0].1, it[1].1, it[1].0.since(it[0].0)));
        stretches.filter(|(.., length)| *length >= self.lull)
    }
}

fn outcome(activation: &ActivationView) -> (Colour, &'static str) {
    match activation.status {
        ActivationStatus::Running => (Colour::Busy, "Open"),
        ActivationStatus::Completed => (Colour::Good, "Completed"),
        ActivationStatus::Failed => (Colour::Bad, "Failed"),
        ActivationStatus::Cancelled => (Colour::Calm, "Interrupted"),
    }
}

fn agent(activation: &ActivationView) -> &str {
    activation.agent.as_ref().map_or("", |agent| agent.as_str())
}

/// The agents that get a lane, in the order in which they woke, and how many do not. Failures go
/// first, then open work, then the agents that woke most often.
fn lane_names(activations: &[ActivationView]) -> (Vec<&str>, usize) {
    let own = |name| activations.iter().filter(move |it| agent(it) == name);
    let first = |name| own(name).map(|it| it.id).min();
    let mut names: Vec<&str> = activations.iter().map(agent).collect();
    names.sort_by_cached_key(|name| {
        (own(*name).map(|it| outcome(it).0).min(), Reverse(own(*name).count()), first(*name))
    });
    names.dedup();
    let all = names.len();
    names.truncate(if all > LANES { LANES - 1 } else { all });
    names.sort_by_cached_key(|name| first(*name));
    let others = all - names.len();
    (names, others)
}

pub(super) fn card(
    context: &PageContext,
    activations: &[ActivationView],
) -> Result<Markup, Problem> {
    let (now, project) = (volery_project::now(), context.project);
    let ends = |it: &ActivationView| [it.started_at.0, it.ended_at.map_or(now, |at| at.0)];
    let length = |it: &ActivationView| duration(ends(it)[1].since(it.started_at.0));
    let scale = TimeScale::new(activations.iter().flat_map(ends).collect());
    let (names, others) = lane_names(activations);
    let mut lanes: BTreeMap<usize, Vec<&ActivationView>> = BTreeMap::new();
    for activation in activations {
        let place = names.iter().position(|name| *name == agent(activation));
        lanes.entry(place.unwrap_or(names.len())).or_default().push(activation);
    }
    let href = |name: &str| format!("{}/agents/{}", context.base, segment(name));
    let bar = |it: &ActivationView| {
        let [left, right] = ends(it).map(|moment| scale.place(moment));
        let width = (right - left).max(THINNEST_BAR);
        let description = format!(
            "{}: woken by {}. {}, {}, {}",
            agent(it),
            it.woken_by,
            outcome(it).1,
            length(it),
            cost(it.totals.usage)
        );
        html! {
            a href=(href(agent(it))) tabindex="-1" {
                rect.bar.(outcome(it).0.class()) x=(percent(left.min(1.0 - width))) width=(percent(width)) y="5" height="16" rx="3" {
                    title { (plain(&description)) }
                }
            }
        }
    };
    Ok(html! {
        section #activations .card {
            .row {
                h2.grow { "Timeline" }
                @if !activations.is_empty() {
                    .legend aria-hidden="true" {
                        span.good { "Completed" } span.busy { "Open" } span.bad { "Failed" } span.calm { "Interrupted" }
                        @if scale.folds().next().is_some() {
                            span.lull { (duration(scale.folds().map(|(.., length)| length).sum())) " skipped" }
                        }
                    }
                }
            }
            @if activations.is_empty() { (empty("No agent has woken yet.")) } @else {
                .lanes {
                    @for (place, bars) in &lanes {
                        @if *place == names.len() {
                            span.muted { (others) " others" }
                        } @else { a href=(href(names[*place])) title=(names[*place]) { (plain(&label(context, project, names[*place])?)) } }
                        svg.lane aria-hidden="true" {
                            @for (left, right, length) in scale.folds() {
                                rect.lull x=(percent(left)) width=(percent(right - left)) height="100%" {
                                    title { (duration(length)) " in which nothing began or ended" }
                                }
                            }
                            @for activation in bars { (bar(activation)) }
                        }
                    }
                    (axis(&[0.0, 0.25, 0.5, 0.75, 1.0].map(|place| scale.moment(place))))
                }
                details {
                    summary { (the_last(activations.len(), "activation")) " as a table" }
                    .scroll tabindex="0" { table {
                        thead { tr { th { "Agent" } th { "Started" } th { "Woken by" } th { "Outcome" } th.number { "Took" } th.number { "Cost" } } }
                        tbody { @for it in activations.iter().rev() { tr {
                            td { (agent(it)) } td { (time(it.started_at)) } td { (plain(&it.woken_by)) }
                            td { (pill(outcome(it).0, outcome(it).1)) " " (plain(&one_line(it.ending.as_deref().unwrap_or(""), 120))) }
                            td.number { (length(it)) } td.number { (cost(it.totals.usage)) }
                        } } }
                    } }
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(seconds: &[i64]) -> TimeScale {
        TimeScale::new(seconds.iter().map(|second| Timestamp(second * 1000)).collect())
    }

    #[test]
    fn a_night_is_folded_so_that_the_work_around_it_stays_visible() {
        let scale = scale(&[0, 60, 30_060, 30_120]);
        assert_eq!(scale.folds().map(|(.., length)| length).collect::<Vec<_>>(), [30_000_000]);
        assert!(scale.place(Timestamp(60_000)) > 0.45);
        assert_eq!([0.0, 1.0].map(|place| scale.moment(place).0), [0, 30_120_000]);
    }

    #[test]
    fn steady_work_is_drawn_to_scale() {
        let steady = scale(&[0, 600, 1800, 2400]);
        assert_eq!((steady.folds().count(), steady.place(Timestamp(600_000))), (0, 0.25));
        assert_eq!(scale(&[7, 7]).moment(0.5), Timestamp(7000));
    }
}
