//! Draws the state. It records in the state what was visible, and does no I/O.

mod detail;
mod footer;
mod header;
mod list;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Paragraph};
use volery_core::Timestamp;

use super::app::{App, Mode};
use super::keys::HELP;
use super::text::{ACCENT, BOLD, DIM, PLAIN, TextBlock, cell};

const MIN_SIZE: (u16, u16) = (30, 10);
/// From this width on, the list is drawn beside the detail pane and not above it.
const WIDE: u16 = 90;
const HELP_COLUMN: usize = 44;

/// Which kinds of time are on the screen. They must be redrawn every second.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LiveTimes {
    pub ages: bool,
    pub countdowns: bool,
}

pub fn draw(frame: &mut Frame<'_>, app: &mut App, now: Timestamp) -> LiveTimes {
    let area = frame.area();
    app.detail.drawn = None;
    if area.width < MIN_SIZE.0 || area.height < MIN_SIZE.1 {
        let message = format!("Too small: needs {}x{}. q quits.", MIN_SIZE.0, MIN_SIZE.1);
        let lines = TextBlock::new(message, PLAIN).lines(area.width.into());
        frame.render_widget(Paragraph::new(lines), area);
        return LiveTimes::default();
    }
    let footer = footer::Footer::new(app, area);
    let heights = [Constraint::Length(3), Constraint::Fill(1), Constraint::Length(footer.height())];
    let [top, body, bottom] = Layout::vertical(heights).areas(area);
    frame.render_widget(Paragraph::new(header::lines(app, top.width.into())), top);
    footer.draw(frame, bottom);
    if let Mode::Help(top) = &mut app.mode {
        help(frame, body, top);
        return LiveTimes::default();
    }
    if app.is_zoomed {
        detail::draw(frame, body, app);
        return LiveTimes::default();
    }
    let count = u16::try_from(app.rows().len()).unwrap_or(u16::MAX);
    let [left, right] = if count == 0 {
        [body, Rect::ZERO]
    } else if body.width >= WIDE {
        let width = Constraint::Length((body.width / 5 * 2).clamp(42, 70));
        Layout::horizontal([width, Constraint::Fill(1)]).areas(body)
    } else {
        let most = (body.height / 4).max(2) * 2;
        let height = Constraint::Length(count.saturating_mul(2).saturating_add(2).min(most));
        Layout::vertical([height, Constraint::Fill(1)]).areas(body)
    };
    detail::draw(frame, right, app);
    list::draw(frame, left, app, now)
}

fn panel() -> Block<'static> {
    Block::bordered().border_type(BorderType::Rounded).border_style(DIM)
}

fn title(text: &str, area: Rect) -> Line<'static> {
    let room = usize::from(area.width).saturating_sub(2);
    cell(&format!(" {text} "), room, BOLD.not_dim()).into()
}

fn help(frame: &mut Frame<'_>, area: Rect, top: &mut usize) {
    let block = panel().title(title("Keys", area)).padding(Padding::horizontal(1));
    let inner = block.inner(area);
    let lines_of = |groups: &[(&'static str, &'static [(&str, &str)])]| {
        let mut lines = Vec::new();
        for (heading, keys) in groups {
            lines.push(Line::styled(*heading, BOLD));
            lines.extend(keys.iter().map(|(key, does)| {
                Line::from(vec![cell(&format!("{key:<15}"), 15, ACCENT), (*does).into()])
            }));
            lines.push(Line::default());
        }
        lines.pop();
        lines
    };
    let columns = match usize::from(inner.width) >= 2 * HELP_COLUMN {
        true => vec![lines_of(&HELP[..2]), lines_of(&HELP[2..])],
        false => vec![lines_of(&HELP)],
    };
    let hidden = columns[0].len().saturating_sub(inner.height.into());
    *top = hidden.min(*top);
    let more = if *top < hidden { " j: more " } else { "" };
    frame.render_widget(block.title_bottom(Line::from(more).right_aligned()), area);
    let areas = Layout::horizontal(columns.iter().map(|_| Constraint::Fill(1))).split(inner);
    for (lines, area) in columns.into_iter().zip(areas.iter()) {
        frame.render_widget(Paragraph::new(Vec::from_iter(lines.into_iter().skip(*top))), *area);
    }
}
