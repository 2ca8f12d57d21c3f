//! Writes to stdout and stderr. Control characters in text from people, models and tools are
//! escaped, so that the text cannot control the terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use serde::Serialize;
use volery_spec::text::printable;

/// Prints results on stdout, as JSON or as text.
#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one value, as JSON or as the text that `show` gives.
    pub fn one<T: Serialize>(self, value: &T, show: impl Fn(&T) -> String) -> io::Result<()> {
        self.list([value], show)
    }

    pub fn list<'a, T: Serialize + 'a>(
        self,
        items: impl IntoIterator<Item = &'a T>,
        show: impl Fn(&T) -> String,
    ) -> io::Result<()> {
        let mut stdout = BufWriter::new(io::stdout().lock());
        for item in items {
            let line =
                if self.json { serde_json::to_string(item)? } else { printable(&show(item)) };
            writeln!(stdout, "{line}")?;
        }
        stdout.flush()
    }

    /// Prints the rows, as JSON Lines or as the text that `show` gives. If there are none, prints
    /// `none` on stderr.
    pub fn table<T: Serialize>(
        self,
        rows: &[T],
        show: impl Fn(&[T]) -> String,
        none: &str,
    ) -> io::Result<()> {
        match rows {
            _ if self.json => self.list(rows, |_| String::new()),
            [] => {
                note(none);
                Ok(())
            }
            _ => self.one(&rows, |rows| show(rows)),
        }
    }

    /// Prints a report or a file byte for byte, except that on a terminal its control characters
    /// are escaped.
    pub fn document(self, text: &str) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        let shown = stdout.is_terminal().then(|| printable(text));
        let end = if text.ends_with('\n') { "" } else { "\n" };
        write!(stdout, "{}{end}", shown.as_deref().unwrap_or(text))?;
        stdout.flush()
    }
}

/// Prints a line on stderr. A failure is ignored, since there is nowhere to report it.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all((printable(&text.to_string()) + "\n").as_bytes());
}
