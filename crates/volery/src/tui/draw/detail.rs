//! The selected row, in the tab that is open.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Padding, Paragraph};

use super::{panel, title};
use crate::tui::app::{App, Viewport};
use crate::tui::model::Tab;
use crate::tui::text::{DIM, PLAIN, TextBlock, WARNING};

pub fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let mut block = panel().padding(Padding::horizontal(1));
    let inner = block.inner(area);
    let (width, height) = (usize::from(inner.width), usize::from(inner.height));
    if inner.is_empty() {
        return;
    }
    let (Some(row), Some((_, open))) = (app.selected(), &app.detail.of) else {
        let lines =
            TextBlock::new("The selected row is gone. Press j or k to select another.", DIM);
        return frame.render_widget(Paragraph::new(lines.lines(width)).block(block), area);
    };
    let tab = |tab: &Tab| {
        let style = if tab == open { PLAIN.not_dim().reversed() } else { DIM };
        Span::styled(format!(" {tab:?} "), style)
    };
    let tabs = Line::from_iter(row.key.id.tabs().iter().map(tab));
    let tabs = if tabs.width() + 12 > width { tab(open).into() } else { tabs };
    let beside = Rect { width: area.width.saturating_sub(tabs.width() as u16), ..area };
    block = block.title(title(&row.name, beside)).title(tabs.right_aligned());
    let is_live = *open == Tab::Output && !app.detail.is_held();
    let arriving = if is_live { app.streams.of(row) } else { Vec::new() };
    let wrap = |blocks: &[TextBlock]| blocks.iter().flat_map(|it| it.lines(width)).collect();
    let arriving: Vec<Line<'_>> = wrap(&arriving);

    let (follows, is_held) = (app.detail.follows(), app.detail.is_held());
    let detail = &mut app.detail;
    detail.wrapped.take_if(|(wrapped_at, _)| *wrapped_at != width);
    let (_, lines) = detail.wrapped.get_or_insert_with(|| (width, wrap(&detail.blocks)));
    let last_top = (lines.len() + arriving.len()).saturating_sub(height);
    let top = detail.scroll.unwrap_or(if follows { last_top } else { 0 }).min(last_top);
    detail.drawn = Some(Viewport { top, height, last_top });
    let more = match last_top - top {
        _ if is_held => " scrolled back: End follows ".into(),
        0 => String::new(),
        more => format!(" ↓ {more} more: PgDn "),
    };
    block = block.title_bottom(Line::styled(more, WARNING.not_dim()).right_aligned());
    let mut shown: Vec<_> = lines.iter().chain(&arriving).skip(top).take(height).cloned().collect();
    if shown.is_empty() {
        shown.push(Line::styled("Nothing yet.", DIM));
    }
    frame.render_widget(Paragraph::new(shown).block(block), area);
}
