//! The footer of the terminal: a few lines that are redrawn in place, below the scrollback.

use std::io::{self, IsTerminal, Write};

use console::{Term, truncate_str};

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
    height: usize,
}

impl LiveArea {
    /// Appends `scrollback`, which must be complete lines, and replaces the footer. It is one
    /// write, so that nothing flickers.
    pub fn draw(&mut self, scrollback: &str, footer_lines: &[String]) {
        let mut text = match std::mem::replace(&mut self.height, footer_lines.len()) {
            0 => scrollback.to_owned(),
            old => format!("\r\x1b[{old}A\x1b[J{scrollback}"),
        };
        if !footer_lines.is_empty() {
            // A line that wrapped would throw off the count of lines to erase.
            let (_, width) = footer_size();
            text.extend(
                footer_lines.iter().map(|line| {
                    format!("{}\n", truncate_str(&line.replace('\t', " "), width, "…"))
                }),
            );
        }
        let _ = io::stderr().write_all(text.as_bytes());
    }

    pub fn clear(&mut self) {
        self.draw("", &[]);
    }
}
