//! Turns outside text into screen lines. All such text is escaped here, so that it cannot control
//! the terminal.

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use volery_project::Tone;
use volery_spec::text::{head, printable};

use super::model::Indicator;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const BAD: Style = Style::new().fg(Color::Red);

/// More than any terminal shows of one line.
const LINE_BYTES: usize = 4096;

impl Indicator {
    pub fn style(self) -> Style {
        match self {
            Self::Idle => DIM,
            Self::Busy => ACCENT,
            Self::NeedsPerson => WARNING,
            Self::Good => GOOD,
            Self::Bad => BAD,
        }
    }

    /// A symbol that tells the indicators apart without colour.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Idle => "○",
            Self::Busy => "●",
            Self::NeedsPerson => "!",
            Self::Good => "✓",
            Self::Bad => "✗",
        }
    }
}

pub fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Detail | Tone::Aside => DIM,
        Tone::Action => ACCENT,
        Tone::Speech => PLAIN,
        Tone::Good => GOOD,
        Tone::Warning => WARNING,
        Tone::Bad => BAD,
    }
}

/// Text in one style, before it is wrapped to a width.
#[derive(Debug, Clone, PartialEq)]
pub struct TextBlock {
    pub text: String,
    pub style: Style,
    pub wrap_mode: WrapMode,
}

/// How a line that is too long is broken.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WrapMode {
    Words,
    /// Each break is marked, so that the rest of a line cannot pose as another.
    Exact,
    /// The rest is cut off, as suits a table or a copy of a terminal's screen.
    Cut,
}

impl TextBlock {
    pub fn new(text: impl Into<String>, style: Style) -> Self {
        Self { text: text.into(), style, wrap_mode: WrapMode::Words }
    }

    pub fn with_wrap(self, wrap_mode: WrapMode) -> Self {
        Self { wrap_mode, ..self }
    }

    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        for line in printable(&self.text).split('\n') {
            match self.wrap_mode {
                WrapMode::Cut => lines.push(shorten(&glyphs(line), width)),
                wrap_mode => wrap(&glyphs(line), width, wrap_mode, &mut lines),
            }
        }
        lines.into_iter().map(|line| Line::styled(line, self.style)).collect()
    }
}

/// A grapheme, and its width in cells.
type Glyph = (String, usize);

/// Splits a line that is already escaped. Graphemes of no width are escaped too, so that nothing is
/// invisible.
fn glyphs(line: &str) -> Vec<Glyph> {
    let (line, mut glyphs) = (Span::raw(line.replace('\t', "    ")), Vec::new());
    for symbol in line.styled_graphemes(PLAIN).map(|grapheme| grapheme.symbol) {
        match Span::raw(symbol).width() {
            0 => glyphs.extend(symbol.escape_unicode().map(|c| (c.to_string(), 1))),
            width => glyphs.push((symbol.into(), width)),
        }
    }
    glyphs
}

/// How many of the first glyphs fit in `width`.
fn fitting(glyphs: &[Glyph], width: usize) -> usize {
    let mut used = 0;
    let fits = |(_, cells): &&Glyph| {
        used += cells;
        used <= width
    };
    glyphs.iter().take_while(fits).count()
}

fn join(glyphs: &[Glyph]) -> String {
    glyphs.iter().map(|(symbol, _)| symbol.as_str()).collect()
}

fn shorten(glyphs: &[Glyph], width: usize) -> String {
    match fitting(glyphs, width) {
        all if all == glyphs.len() => join(glyphs),
        _ if width == 0 => String::new(),
        _ => join(&glyphs[..fitting(glyphs, width - 1)]) + "…",
    }
}

/// Wraps a line without dropping anything, not even the spaces at a break.
fn wrap(mut rest: &[Glyph], width: usize, wrap_mode: WrapMode, into: &mut Vec<String>) {
    let is_space = |(symbol, _): &Glyph| symbol == " ";
    let depth = rest.iter().take_while(|glyph| is_space(glyph)).count().min(width / 3);
    let hanging = " ".repeat(depth) + if wrap_mode == WrapMode::Exact { "↪" } else { "" };
    let mut margin = "";
    loop {
        let room = width.saturating_sub(margin.chars().count());
        let mut count = fitting(rest, room).max(1).min(rest.len());
        if wrap_mode == WrapMode::Words && count < rest.len() {
            let space = rest[..count].iter().rposition(is_space).filter(|at| *at > depth);
            count = space.map_or(count, |at| at + 1);
        }
        into.push(format!("{margin}{}", join(&rest[..count])));
        (rest, margin) = (&rest[count..], &hanging);
        if rest.is_empty() {
            return;
        }
    }
}

/// `text` on one line of at most `width` cells.
pub fn cell(text: &str, width: usize, style: Style) -> Span<'static> {
    let line = printable(head(text, LINE_BYTES)).replace('\n', " ");
    Span::styled(shorten(&glyphs(&line), width), style)
}

/// Puts `left` at the start of a line and `right` at its end. If both do not fit, `left` is
/// shortened.
pub fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let taken: usize = right.iter().map(Span::width).sum();
    let mut room = width.saturating_sub(taken + usize::from(taken > 0));
    let mut spans = Vec::new();
    for span in left {
        let span = cell(&span.content, room, span.style);
        room = room.saturating_sub(span.width());
        spans.push(span);
    }
    spans.push(Span::raw(" ".repeat(room + usize::from(taken > 0))));
    Line::from_iter(spans.into_iter().chain(right))
}
