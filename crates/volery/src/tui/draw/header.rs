//! The state, the spend, what needs a person, and the lists to choose from.

use ratatui::text::{Line, Span};
use volery_core::Usd;

use crate::tui::app::App;
use crate::tui::model::{List, Mood, Sheet};
use crate::tui::text::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARNING, cell, spread};

const GAUGE_CELLS: usize = 10;

pub fn lines(app: &App, width: usize) -> Vec<Line<'static>> {
    let sheets: Vec<&Sheet> = app.shown_sheets().collect();
    let (mut state, spend) = match sheets[..] {
        [] => (vec![Span::styled(app.scope.clone(), DIM)], Vec::new()),
        [only] => (one(only), budget(only, width)),
        _ => {
            let busy = sheets.iter().filter(|sheet| sheet.mood == Mood::Busy).count();
            let spent = Usd(sheets.iter().map(|sheet| sheet.spent.0).sum());
            let name = Span::styled(format!("{} projects", sheets.len()), BOLD);
            let spent = format!("{spent} against their budgets ");
            (vec![name, format!("  {busy} at work").into()], vec![spent.into()])
        }
    };
    state.splice(..0, [Span::styled(" volery ", ACCENT.reversed().bold()), " ".into()]);
    // The spend gives way, first to the state and then to what needs a person.
    let needs = needs(&sheets);
    let fits =
        |left: &[Span<'_>]| left.iter().chain(&spend).map(Span::width).sum::<usize>() < width;
    let (first, second) = match (fits(&state), fits(&needs)) {
        (true, _) => (spend, Vec::new()),
        (false, true) => (Vec::new(), spend),
        (false, false) => Default::default(),
    };
    vec![spread(state, first, width), spread(needs, second, width), lists(app, width)]
}

fn one(sheet: &Sheet) -> Vec<Span<'static>> {
    let state = format!("  {} {}", sheet.mood.mark(), sheet.state);
    vec![Span::styled(sheet.name.clone(), BOLD), Span::styled(state, sheet.mood.style())]
}

fn budget(sheet: &Sheet, width: usize) -> Vec<Span<'static>> {
    let mut spans = vec![cell(&sheet.budget, width / 2, PLAIN), " ".into()];
    if let Some(share) = sheet.share_used.filter(|_| width >= 70) {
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

fn needs(sheets: &[&Sheet]) -> Vec<Span<'static>> {
    let words = |sheet: &&Sheet| match sheets.len() {
        1 => sheet.needs.join(" · "),
        _ => format!("{}: {}", sheet.name, sheet.needs.join(", ")),
    };
    let needs: Vec<_> = sheets.iter().filter(|it| !it.needs.is_empty()).map(words).collect();
    if needs.is_empty() {
        return vec![Span::styled(" Nothing needs you", DIM)];
    }
    let needs = Span::styled(format!(" {}", needs.join(" · ")), WARNING.bold());
    vec![Span::styled(" ! Needs you ", WARNING.reversed().bold()), needs]
}

fn lists(app: &App, width: usize) -> Line<'static> {
    let mut spans = Vec::new();
    for (number, list) in (1..).zip(List::ALL) {
        let label = match app.count(list) {
            _ if width < 72 && list != app.list => format!(" {number} "),
            0 => format!(" {number} {list:?} "),
            count => format!(" {number} {list:?} ({count}) "),
        };
        let waits = app.all_rows(list).any(|row| row.mood == Mood::NeedsPerson);
        let style = if waits { WARNING } else { PLAIN };
        let style = if list == app.list { style.reversed().bold() } else { style };
        spans.push(Span::styled(label, style));
    }
    spread(spans, Vec::new(), width)
}
