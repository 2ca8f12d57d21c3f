//! Who talks to whom: the busiest parties on a ring, and an arrow for each direction.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::f64::consts::{FRAC_PI_2, PI, TAU};

use maud::{Markup, html};
use volery_project::MessageFlow;
use volery_server::Problem;
use volery_spec::text::one_line;

use crate::context::PageContext;
use crate::widgets::{counted, empty, hue, initial, plain, the_last, time};

const MESSAGES: u64 = 50;
/// Parties past this many share the last node.
const NODES: usize = 8;
const NODE_RADIUS: f64 = 15.0;
/// Half the ring's width and height.
const RING: (f64, f64) = (150.0, 74.0);
/// How far an arrow bends, so that the one back does not cover it.
const BEND: f64 = 12.0;

type Point = (f64, f64);

pub(super) fn card(context: &PageContext) -> Result<Markup, Problem> {
    let mut exchanges = context.view.exchanges(MESSAGES)?;
    exchanges.sort_by_key(|exchange| Reverse(exchange.messages));
    let total: u64 = exchanges.iter().map(|exchange| exchange.messages).sum();
    Ok(html! {
        section #graph .card {
            .row {
                h2.grow { "Who talks to whom" }
                @if total > 0 { span.muted.small { (the_last(total as usize, "message")) } }
            }
            @if total == 0 { (empty("Nobody has sent a message yet.")) } @else {
                (drawing(&exchanges))
                details {
                    summary { "As a table" }
                    .scroll { table {
                        thead { tr { th { "From" } th { "To" } th { "Last" } th.number { "Messages" } } }
                        tbody { @for it in &exchanges { tr {
                            td { (plain(&it.sender)) } td { (plain(&it.recipient)) }
                            td { (time(it.last_at)) } td.number { (it.messages) }
                        } } }
                    } }
                }
            }
        }
    })
}

/// Returns the busiest parties, sorted by name so that they keep their positions, and how many were
/// left out.
fn parties(exchanges: &[MessageFlow]) -> (Vec<&str>, usize) {
    let mut traffic: BTreeMap<&str, u64> = BTreeMap::new();
    for exchange in exchanges {
        for party in [&exchange.sender, &exchange.recipient] {
            *traffic.entry(party).or_default() += exchange.messages;
        }
    }
    let mut names: Vec<&str> = traffic.keys().copied().collect();
    if names.len() > NODES {
        names.sort_by_key(|name| Reverse(traffic[name]));
        names.truncate(NODES - 1);
        names.sort_unstable();
    }
    let others = traffic.len() - names.len();
    (names, others)
}

fn drawing(exchanges: &[MessageFlow]) -> Markup {
    let (names, others) = parties(exchanges);
    let count = names.len() + usize::from(others > 0);
    let node = |name: &str| names.iter().position(|own| *own == name).unwrap_or(names.len());
    let mut arrows: BTreeMap<(usize, usize), u64> = BTreeMap::new();
    for it in exchanges {
        *arrows.entry((node(&it.sender), node(&it.recipient))).or_default() += it.messages;
    }
    arrows.retain(|(from, to), _| from != to);
    let most = arrows.values().copied().max().unwrap_or(0).max(4) as f64;
    let centre = |node: usize| {
        let angle = if count == 2 { PI } else { -FRAC_PI_2 } + TAU * node as f64 / count as f64;
        ((RING.0 * angle.cos()).round(), (RING.1 * angle.sin()).round())
    };
    let label = |node: usize| names.get(node).map_or(format!("{others} others"), |it| (*it).into());
    html! {
        svg.graph viewBox="-200 -108 400 216" role="img" aria-label="Who talks to whom. The table below has the same figures." {
            @for node in 0..count {
                marker.(hue(&label(node))) id={ "arrowhead-" (node) } viewBox="0 0 8 8" refX="2" refY="4" markerWidth="7"
                    markerHeight="7" markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8z" {} }
            }
            @for (&(from, to), &messages) in &arrows {
                path.arrow.(hue(&label(from))) d=(curve(centre(from), centre(to))) marker-end={ "url(#arrowhead-" (from) ")" }
                    stroke-width=(format!("{:.1}", 0.8 + 2.2 * messages as f64 / most)) {
                    title { (plain(&label(from))) " → " (plain(&label(to))) ": " (counted(messages as usize, "message")) }
                }
            }
            @for node in 0..count {
                @let ((x, y), name) = (centre(node), label(node));
                g.node.(hue(&name)) transform={ "translate(" (x) " " (y) ")" } {
                    title { (plain(&name)) }
                    circle r=(NODE_RADIUS) {}
                    text.initial y="4.5" { @if node < names.len() { (initial(&name)) } @else { "…" } }
                    text y=(if y < 0.0 { -21 } else { 29 }) { (plain(&one_line(&name, 16))) }
                }
            }
        }
    }
}

fn curve(from: Point, to: Point) -> String {
    let (across, down) = (to.0 - from.0, to.1 - from.1);
    let bend = BEND / across.hypot(down);
    let via = (from.0 + across / 2.0 + down * bend, from.1 + down / 2.0 - across * bend);
    let rim = |(x, y): Point, gap: f64| {
        let share = (NODE_RADIUS + gap) / (via.0 - x).hypot(via.1 - y);
        format!("{:.1} {:.1}", x + (via.0 - x) * share, y + (via.1 - y) * share)
    };
    format!("M{}Q{:.1} {:.1} {}", rim(from, 2.0), via.0, via.1, rim(to, 9.0))
}
