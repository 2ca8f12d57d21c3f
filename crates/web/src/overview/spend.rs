//! What counts against the budget, over time.

use maud::{Markup, html};
use volery_project::SpendPoint;
use volery_server::Problem;

use super::{axis, percent};
use crate::budget::{Gauge, gauges};
use crate::context::PageContext;
use crate::widgets::{cost, empty, number, plain};

const STEPS: u16 = 48;
/// A budget that is more than this many times the spend would flatten the curve.
const FARTHEST_BUDGET: u64 = 10;

pub(super) fn card(context: &PageContext) -> Result<Markup, Problem> {
    let points = context.view.spend_over_time(STEPS)?;
    Ok(html! {
        section #spend .card {
            @for (place, gauge) in gauges(context.status).iter().enumerate() {
                .row {
                    @if place == 0 { h2 { "Spend" } }
                    span.grow {}
                    span.muted.small { (gauge.words()) }
                }
                @if !points.is_empty() { (chart(gauge, &points)) }
            }
            @if points.is_empty() { (empty("Nothing has been spent yet.")) } @else {
                details {
                    summary { "By model" }
                    .scroll { table {
                        thead { tr { th { "Model" } th.number { "Tokens in" } th.number { "Out" } th.number { "Cost" } } }
                        tbody { @for (model, usage) in &context.status.usage_by_model { tr {
                            td { (plain(model)) } td.number { (number(usage.input)) }
                            td.number { (number(usage.output)) } td.number { (cost(*usage)) }
                        } } }
                    } }
                }
            }
        }
    })
}

/// Rounds up to a multiple of the value's power of ten, and to an even number, so that half of it
/// is a round label too.
fn round_up(value: u64) -> u64 {
    let step = 10u64.pow(value.max(1).ilog10()).max(2);
    value.max(1).div_ceil(step).saturating_mul(step)
}

fn chart(gauge: &Gauge, points: &[SpendPoint]) -> Markup {
    let unit = gauge.unit;
    let values: Vec<u64> = points.iter().map(|point| unit.of(point.counted)).collect();
    let peak = values.iter().copied().max().unwrap_or(0);
    let budget = gauge.limit.filter(|most| peak == 0 || *most / FARTHEST_BUDGET <= peak);
    let top = budget.filter(|most| *most >= peak).unwrap_or(round_up(peak));
    let depth = |value: u64| 1.0 - value as f64 / top as f64;
    let corners =
        values.iter().enumerate().map(|(step, value)| format!("{step},{:.4}", depth(*value)));
    let line = corners.collect::<Vec<_>>().join(" ");
    let times: Vec<_> = points.iter().step_by(usize::from(STEPS / 2)).map(|it| it.at.0).collect();
    let description =
        format!("Spend over time, at most {}. Now {}.", unit.words(peak), gauge.words());
    html! {
        .chart {
            .scale aria-hidden="true" { @for value in [top, top / 2, 0] { span { (unit.figure(value)) } } }
            svg.plot role="img" aria-label=(description) {
                @for y in ["0%", "50%", "100%"] { line.rule x2="100%" y1=(y) y2=(y) {} }
                svg viewBox={ "0 0 " (STEPS) " 1" } preserveAspectRatio="none" {
                    polygon.area points={ "0,1 " (line) " " (STEPS) ",1" } {}
                    polyline.curve points=(line) {}
                }
                @if let Some(most) = budget {
                    @let y = percent(depth(most));
                    line.budget x2="100%" y1=(y) y2=(y) {}
                    text.budget x="4" y=(y) dy="15" { "Budget" }
                } @else if let Some(most) = gauge.limit {
                    text x="4" y="15" { "↑ The budget is " (unit.words(most)) }
                }
            }
            (axis(&times))
        }
    }
}
