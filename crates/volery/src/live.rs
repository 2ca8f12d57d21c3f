//! The footer of the terminal: a few lines that are redrawn in place, below the scrollback.

use std::io::{self, IsTerminal, Write};

use console::{Term, measure_text_width, truncate_str};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

pub fn is_available() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn spinner() -> char {
    SPINNER[(volery_project::now().0 / 100).rem_euclid(10) as usize]
}

/// The greatest height and width of the footer.
pub fn footer_size() -> (usize, usize) {
    let (height, width) = Term::stderr().size();
    (usize::from(height / 2).max(3), usize::from(width).saturating_sub(1).max(20))
}

#[derive(Default)]
pub struct LiveArea {
    /// The width of each line from the top of the footer to the cursor. Empty if there is no footer.
    widths: Vec<usize>,
}

impl LiveArea {
    /// Appends `scrollback`, which must be complete lines, and replaces the footer.
    pub fn draw(&mut self, scrollback: &str, footer_lines: &[String]) {
        let below = (!footer_lines.is_empty()).then(String::new);
        let lines: Vec<_> = footer_lines.iter().cloned().chain(below).collect();
        self.draw_with_cursor(scrollback, &lines, (footer_lines.len(), 0));
    }

    /// As [`Self::draw`], and leaves the cursor at a row and column of the footer. It is one write,
    /// so that nothing flickers.
    pub fn draw_with_cursor(
        &mut self,
        scrollback: &str,
        lines: &[String],
        (row, column): (usize, usize),
    ) {
        let (_, width) = footer_size();
        // A terminal that has become narrower has wrapped the old lines.
        let rows: usize = self.widths.iter().map(|old| old.div_ceil(width + 1).max(1)).sum();
        let mut text = match rows {
            0 => scrollback.to_owned(),
            _ => format!("\r{}\x1b[J{scrollback}", up(rows - 1)),
        };
        // A line that wrapped would throw off the count of lines to erase.
        let fitted =
            |line: &String| truncate_str(&line.replace('\t', " "), width, "…").into_owned();
        let lines: Vec<_> = lines.iter().map(fitted).collect();
        self.widths = lines.iter().take(row).map(|line| measure_text_width(line)).collect();
        if !lines.is_empty() {
            self.widths.push(column);
            text += &lines.join("\n");
            text += &format!("{}\x1b[{}G", up(lines.len().saturating_sub(row + 1)), column + 1);
        }
        let _ = io::stderr().write_all(text.as_bytes());
    }

    pub fn clear(&mut self) {
        self.draw("", &[]);
    }
}

/// To a terminal, a count of 0 means 1.
fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
