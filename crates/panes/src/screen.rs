//! What a person would see in the pane.

use std::num::NonZeroU16;

/// Rows and columns, until someone attaches.
pub(crate) const DEFAULT_SIZE: (u16, u16) = (40, 120);
pub(crate) const HISTORY_LINES: usize = 1000;

pub(crate) struct Screen(vt100::Parser);

/// The visible text at one moment.
pub(crate) struct ScreenView {
    pub rows: Vec<String>,
    /// The row where typing would appear.
    pub caret_row: usize,
    pub before_caret: String,
    pub is_caret_hidden: bool,
}

impl Screen {
    pub fn new((rows, columns): (u16, u16)) -> Self {
        Self(vt100::Parser::new(at_least_two(rows), at_least_two(columns), HISTORY_LINES))
    }

    pub fn resize(&mut self, (rows, columns): (u16, u16)) {
        self.0.set_size(at_least_two(rows), at_least_two(columns));
    }

    pub fn draw(&mut self, output: &[u8]) {
        self.0.process(output);
    }

    pub fn takes_pastes(&self) -> bool {
        self.0.screen().bracketed_paste()
    }

    pub fn view(&self) -> ScreenView {
        let screen = self.0.screen();
        let rows: Vec<_> = self.rows().collect();
        let (mut row, mut column) = screen.cursor_position();
        // Some programs park the cursor under their text, and draw a caret in reverse video.
        if screen.hide_cursor() && rows.iter().skip(row.into()).all(String::is_empty) {
            (row, column) = self.drawn_caret().unwrap_or((row, column));
        }
        let before_caret = screen.rows(0, column).nth(row.into()).unwrap_or_default();
        ScreenView {
            rows,
            caret_row: row.into(),
            before_caret: tidy(&before_caret),
            is_caret_hidden: screen.hide_cursor(),
        }
    }

    fn drawn_caret(&self) -> Option<(u16, u16)> {
        let screen = self.0.screen();
        let (rows, columns) = screen.size();
        (0..rows.get()).rev().find_map(|row| {
            let is_reversed =
                |column: &u16| screen.cell(row, *column).is_some_and(|it| it.inverse());
            let mut reversed = (0..columns.get()).filter(is_reversed);
            reversed.next().filter(|_| reversed.next().is_none()).map(|column| (row, column))
        })
    }

    pub fn last_lines(&mut self, count: usize) -> String {
        let mut lines = Vec::new();
        self.0.screen_mut().set_scrollback(count);
        for back in (1..=self.0.screen().scrollback()).rev() {
            self.0.screen_mut().set_scrollback(back);
            lines.extend(self.rows().next());
        }
        self.0.screen_mut().set_scrollback(0);
        lines.extend(self.rows());
        while lines.pop_if(|line| line.is_empty()).is_some() {}
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    fn rows(&self) -> impl Iterator<Item = String> {
        let screen = self.0.screen();
        screen.rows(0, screen.size().1.get()).map(|row| tidy(&row))
    }
}

fn tidy(row: &str) -> String {
    row.trim_end().replace('\u{a0}', " ")
}

/// Room for a wide character.
fn at_least_two(count: u16) -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(count.max(2) - 1)
}
