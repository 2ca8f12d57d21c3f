//! The bottom of the screen: a question, a field or a notice, above the keys that apply.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Padding, Paragraph};
use volery_spec::Priority;
use volery_spec::text::{head, tail};

use super::{panel, title};
use crate::text_input::TextInput;
use crate::tui::app::{App, Mode};
use crate::tui::model::{UiAction, UiCommand};
use crate::tui::text::{ACCENT, BOLD, DIM, PLAIN, TextBlock, WARNING, WrapMode, cell, spread};

/// How much of a text input is shown on each side of its cursor.
const SHOWN_BYTES: usize = 4096;

pub struct Footer {
    lines: Vec<Line<'static>>,
    block: Option<Block<'static>>,
    /// The text cursor's column and line.
    cursor: Option<(usize, usize)>,
    keys: Line<'static>,
}

impl Footer {
    pub fn new(app: &App, area: Rect) -> Self {
        let (width, most) = (usize::from(area.width), usize::from(area.height / 4));
        let boxed = |heading: &str, style| {
            let block = panel().border_style(style).padding(Padding::horizontal(1));
            Some(block.title(title(heading, area)))
        };
        let (mut lines, mut block, mut cursor) = (Vec::new(), None, None);
        let mut edit = |field: &TextInput| {
            let (shown, at) = field_lines(field, width - 5, most);
            cursor = Some(at);
            shown
        };
        let keys: Vec<(String, &str)> = match &app.mode {
            Mode::Browse => browsing_keys(app),
            Mode::Help(_) => vec![("Esc".into(), "close")],
            Mode::Filter => {
                (lines, block) = (edit(&app.filter), boxed("Filter", ACCENT));
                vec![("Enter".into(), "keep"), ("Esc".into(), "clear")]
            }
            Mode::Confirm(question, command) => {
                lines = TextBlock::new(question, BOLD).lines(width - 4);
                block = boxed(&command.project, WARNING);
                vec![("y".into(), "yes"), ("n".into(), "no")]
            }
            Mode::Write(heading, command, field) => {
                (lines, block) = (edit(field), boxed(&with_priority(heading, command), ACCENT));
                let priority =
                    matches!(command.action, UiAction::Send(..)).then_some(("Tab", "priority"));
                let keys = [("Enter", "send"), ("Esc", "keep draft")].into_iter().chain(priority);
                let keys = keys.chain([("Alt-Enter", "new line")]);
                keys.map(|(key, does)| (key.into(), does)).collect()
            }
        };
        let mut keys = key_line(keys, width, matches!(app.mode, Mode::Browse));
        match &app.notice {
            Some((indicator, text)) if block.is_some() => {
                keys =
                    cell(&format!(" {} {text}", indicator.mark()), width, indicator.style()).into();
            }
            Some((indicator, text)) => {
                let text = format!(" {} {}", indicator.mark(), text.replace('\n', " "));
                lines = TextBlock::new(head(&text, SHOWN_BYTES), indicator.style()).lines(width);
                lines.truncate(most);
            }
            None => {}
        }
        Self { lines, block, cursor, keys }
    }

    pub fn height(&self) -> u16 {
        self.lines.len() as u16 + if self.block.is_some() { 3 } else { 1 }
    }

    pub fn draw(self, frame: &mut Frame<'_>, area: Rect) {
        let [above, keys] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
        let block = self.block.unwrap_or_default();
        let inner = block.inner(above);
        frame.render_widget(Paragraph::new(self.lines).block(block), above);
        frame.render_widget(self.keys, keys);
        if let Some((column, line)) = self.cursor {
            frame.set_cursor_position((inner.x + column as u16, inner.y + line as u16));
        }
    }
}

fn with_priority(heading: &str, command: &UiCommand) -> String {
    let UiAction::Send(_, priority) = command.action else { return heading.into() };
    let meaning = match priority {
        Priority::P0 => "interrupts it",
        Priority::P1 => "arrives at its next step",
        Priority::P2 => "waits until it is quiet",
        Priority::P3 => "comes last",
    };
    format!("{heading} · {priority} {meaning}")
}

/// Returns at most `most` lines around the cursor, and the cursor's position in them.
fn field_lines(
    field: &TextInput,
    width: usize,
    most: usize,
) -> (Vec<Line<'static>>, (usize, usize)) {
    let wrap = |text: String| TextBlock::new(text, PLAIN).with_wrap(WrapMode::Exact).lines(width);
    let before = tail(&field.before, SHOWN_BYTES);
    let up_to = wrap(before.into());
    let top = up_to.len().saturating_sub(most);
    let cursor = (up_to.last().map_or(0, Line::width), up_to.len().saturating_sub(top + 1));
    let all = wrap(format!("{before}{}", head(&field.after, SHOWN_BYTES)));
    (all.into_iter().skip(top).take(most).collect(), cursor)
}

/// The key hints, the most useful first, since a narrow screen drops the last ones.
fn browsing_keys(app: &App) -> Vec<(String, &'static str)> {
    let own = app.selected().map_or(0, |row| row.bindings.len());
    let mut keys: Vec<_> =
        app.bindings().map(|binding| (binding.key.into(), binding.label)).collect();
    let is_within = app.is_zoomed
        || app.team.is_some()
        || app.project.is_some()
        || !app.filter.text().is_empty();
    let has_tabs = app.selected().is_some_and(|row| row.key.id.tabs().len() > 1);
    let moves = [
        is_within.then_some(("Esc", "back")),
        (!app.is_zoomed && app.selected().is_some()).then_some(("Enter", "open")),
        has_tabs.then_some(("Tab", "next tab")),
    ];
    keys.splice(own..own, moves.into_iter().flatten().map(|(key, does)| (key.into(), does)));
    keys.push(("/".into(), "filter"));
    keys
}

fn key_line(keys: Vec<(String, &str)>, width: usize, has_help: bool) -> Line<'static> {
    let pair = |key: &str, does: &str| {
        [Span::styled(format!(" {key}"), ACCENT.bold()), Span::styled(format!(" {does} "), DIM)]
    };
    let last = if has_help { [pair("?", "keys"), pair("q", "quit")].concat() } else { Vec::new() };
    let mut used: usize = last.iter().map(Span::width).sum();
    let fits = |pair: &[Span<'_>; 2]| {
        used += pair.iter().map(Span::width).sum::<usize>();
        used < width
    };
    let first = keys.iter().map(|(key, does)| pair(key, does)).take_while(fits);
    spread(first.flatten().collect(), last, width)
}
