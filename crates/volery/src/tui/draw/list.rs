//! The open list, two lines to a row.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Padding, Paragraph};
use volery_core::Timestamp;
use volery_project::span;

use super::{LiveTimes, panel, title};
use crate::tui::app::App;
use crate::tui::model::{Row, RowId, RowKind};
use crate::tui::text::{ACCENT, BOLD, DIM, PLAIN, TextBlock, cell, spread};

pub fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App, now: Timestamp) -> LiveTimes {
    let mut heading = format!("{:?}", app.list);
    heading.extend(app.team.as_ref().map(|team| format!(" of {team}")));
    heading.extend(Some(app.filter.text()).filter(|it| !it.is_empty()).map(|it| format!(" /{it}")));
    let mut block = panel().title(title(&heading, area));
    let inner = block.inner(area);
    let (width, room) = (usize::from(inner.width), usize::from(inner.height / 2).max(1));
    let (count, position) = (app.rows().len(), app.position());
    if count == 0 {
        let lines = TextBlock::new(empty_text(app), DIM).lines(width.saturating_sub(2));
        frame.render_widget(Paragraph::new(lines).block(block.padding(Padding::uniform(1))), area);
        return LiveTimes::default();
    }
    let cursor = app.cursor_mut();
    let top = position.map_or(cursor.top, |at| cursor.top.clamp((at + 1).saturating_sub(room), at));
    let top = top.min(count.saturating_sub(room));
    cursor.top = top;

    let is_cut = app.shown_summaries().any(|summary| match app.list {
        RowKind::Tasks | RowKind::Teams => summary.unlisted > 0,
        RowKind::Backlogs => summary.unlisted_in_backlogs > 0,
        RowKind::Agents | RowKind::Approvals | RowKind::Projects => false,
    });
    if count > room || is_cut {
        let older = if is_cut { ", more not listed" } else { "" };
        let place = format!(" {}-{} of {count}{older} ", top + 1, count.min(top + room));
        block = block.title_bottom(Line::from(place).right_aligned());
    }
    let names_project = app.shown_summaries().count() > 1 && app.list != RowKind::Projects;
    let (mut lines, mut live_times) = (Vec::new(), LiveTimes::default());
    for (index, row) in app.rows().into_iter().enumerate().skip(top).take(room) {
        live_times.ages |= row.since.is_some();
        live_times.countdowns |= row.counts_down;
        lines.extend(row_lines(row, Some(index) == position, names_project, now, width));
    }
    frame.render_widget(Paragraph::new(lines).block(block), area);
    live_times
}

fn row_lines(
    row: &Row,
    is_selected: bool,
    names_project: bool,
    now: Timestamp,
    width: usize,
) -> [Line<'static>; 2] {
    let margin = if matches!(row.key.id, RowId::Item(_)) { "  " } else { "" };
    let bar = Span::styled(format!("{}{margin}", if is_selected { "▌" } else { " " }), ACCENT);
    let (name, about) = if is_selected { (ACCENT.bold(), PLAIN) } else { (BOLD, DIM) };
    let first = vec![
        bar.clone(),
        Span::styled(format!("{} ", row.indicator.mark()), row.indicator.style()),
        Span::styled(row.name.clone(), name),
        Span::styled(format!(" {}", row.state), row.indicator.style()),
    ];
    let age = row.since.map(|since| span(now.since(since).max(1000)));
    let figures = age.iter().chain([&row.cost]).filter(|it| !it.is_empty());
    let figures = figures.map(|it| cell(&format!("{it} "), width / 3, DIM)).collect();
    let project = if names_project { format!("{}: ", row.key.project) } else { String::new() };
    let second = vec![bar, Span::styled(format!("  {project}{}", row.about), about)];
    [spread(first, figures, width), spread(second, Vec::new(), width)]
}

fn empty_text(app: &App) -> &'static str {
    match app.list {
        _ if app.summaries.is_empty() => {
            "No project here yet. It will appear when `volery run`, `volery chat` or `volery task submit` starts one.\n\n`volery tui --all` shows every project."
        }
        _ if !app.filter.text().is_empty() => "Nothing matches. Esc clears the filter.",
        RowKind::Agents => "No agent is configured, and no task is at work.",
        RowKind::Tasks if app.team.is_some() => "This team has no tasks. Esc goes back.",
        RowKind::Tasks => "No tasks. N submits one.",
        RowKind::Teams => "No task teams. `volery team start` starts one from a strategy.",
        RowKind::Backlogs => "No backlogs. `volery backlog plan GOAL` drafts one.",
        RowKind::Approvals | RowKind::Projects => "No call or report waits for you.",
    }
}
