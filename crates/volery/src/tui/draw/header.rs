//! The header: the project's state, its spend, what needs a person, and a tab for each list.

use ratatui::text::{Line, Span};
use volery_core::Usd;

use crate::tui::app::App;
use crate::tui::model::{Indicator, ProjectSummary, RowKind};
use crate::tui::text::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARNING, cell, spread};

const GAUGE_CELLS: usize = 10;
/// The widths from which every list's tab has room for its name, and for its count too.
const NAMES_WIDTH: usize = 72;
const COUNTS_WIDTH: usize = 94;

pub fn lines(app: &App, width: usize) -> Vec<Line<'static>> {
    let summaries: Vec<&ProjectSummary> = app.shown_summaries().collect();
    let (mut state, spend) = match summaries[..] {
        [] => (vec![Span::styled(app.scope.clone(), DIM)], Vec::new()),
        [only] => (one(only), budget(only, width)),
        _ => {
            let busy =
                summaries.iter().filter(|summary| summary.indicator == Indicator::Busy).count();
            let spent = Usd(summaries.iter().map(|summary| summary.spent.0).sum());
            let name = Span::styled(format!("{} projects", summaries.len()), BOLD);
            let spent = format!("{spent} spent in all ");
            (vec![name, format!("  {busy} at work").into()], vec![spent.into()])
        }
    };
    state.splice(..0, [Span::styled(" volery ", ACCENT.reversed().bold()), " ".into()]);
    // The spend goes beside the state if it fits, or else on the second line, or else nowhere.
    let needs = needs(&summaries);
    let fits =
        |left: &[Span<'_>]| left.iter().chain(&spend).map(Span::width).sum::<usize>() < width;
    let (first, second) = match (fits(&state), fits(&needs)) {
        (true, _) => (spend, Vec::new()),
        (false, true) => (Vec::new(), spend),
        (false, false) => Default::default(),
    };
    vec![spread(state, first, width), spread(needs, second, width), lists(app, width)]
}

fn one(summary: &ProjectSummary) -> Vec<Span<'static>> {
    let state = format!("  {} {}", summary.indicator.mark(), summary.state);
    vec![Span::styled(summary.name.clone(), BOLD), Span::styled(state, summary.indicator.style())]
}

fn budget(summary: &ProjectSummary, width: usize) -> Vec<Span<'static>> {
    let mut spans = vec![cell(&summary.budget, width / 2, PLAIN), " ".into()];
    if let Some(share) = summary.share_used.filter(|_| width >= 70) {
        let full = ((share * GAUGE_CELLS as f64).round() as usize).min(GAUGE_CELLS);
        let style = match share {
            0.9.. => BAD,
            0.7.. => WARNING,
            _ => GOOD,
        };
        spans.push(Span::styled("█".repeat(full), style));
        spans.push(Span::styled("░".repeat(GAUGE_CELLS - full) + " ", DIM));
    }
    spans
}

fn needs(summaries: &[&ProjectSummary]) -> Vec<Span<'static>> {
    let words = |summary: &&ProjectSummary| match summaries.len() {
        1 => summary.needs.join(" · "),
        _ => format!("{}: {}", summary.name, summary.needs.join(", ")),
    };
    let needs: Vec<_> = summaries.iter().filter(|it| !it.needs.is_empty()).map(words).collect();
    if needs.is_empty() {
        return vec![Span::styled(" Nothing needs you", DIM)];
    }
    let needs = Span::styled(format!(" {}", needs.join(" · ")), WARNING.bold());
    vec![Span::styled(" ! Needs you ", WARNING.reversed().bold()), needs]
}

fn lists(app: &App, width: usize) -> Line<'static> {
    let mut spans = Vec::new();
    for (number, list) in (1..).zip(RowKind::ALL) {
        let label = match app.count(list) {
            _ if width < NAMES_WIDTH && list != app.list => format!(" {number} "),
            count if count == 0 || width < COUNTS_WIDTH && list != app.list => {
                format!(" {number} {list:?} ")
            }
            count => format!(" {number} {list:?} ({count}) "),
        };
        let waits = app.all_rows(list).any(|row| row.indicator == Indicator::NeedsPerson);
        let style = if waits { WARNING } else { PLAIN };
        let style = if list == app.list { style.reversed().bold() } else { style };
        spans.push(Span::styled(label, style));
    }
    spread(spans, Vec::new(), width)
}
