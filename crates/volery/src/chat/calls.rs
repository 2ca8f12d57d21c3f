//! How a call's output and edits look in a chat.

use std::collections::VecDeque;

use volery_project::{FileEdit, Tone};
use volery_spec::text::{head, printable};

use crate::show;

const RUNNING_LINES: usize = 8;
const RESULT_LINES: usize = 6;
const DIFF_LINES: usize = 80;
const LINE_BYTES: usize = 400;

/// The latest lines of a command that is running.
#[derive(Default)]
pub struct OutputTail(VecDeque<String>);

impl OutputTail {
    pub fn push(&mut self, text: &str) {
        self.0.extend(output_lines(text).map(|line| row(&line)));
        self.0.drain(..self.0.len().saturating_sub(RUNNING_LINES));
    }

    pub fn rows(&self) -> impl Iterator<Item = String> {
        self.0.iter().cloned()
    }
}

/// The lines as a terminal would leave them, without their colours.
pub fn output_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| {
        // A progress bar draws over its own line.
        let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        printable(&console::strip_ansi_codes(last))
    })
}

fn row(line: &str) -> String {
    show::style(Tone::Aside).apply_to(format!("  │ {}", cut(line))).to_string()
}

fn cut(line: &str) -> String {
    let start = head(line, LINE_BYTES);
    format!("{start}{}", if start.len() < line.len() { "…" } else { "" })
}

/// The end of a command's result, whose last line says how it ended.
pub fn result_rows(result: &str, tone: Tone) -> Vec<String> {
    let mut lines: Vec<_> = output_lines(result).collect();
    let end = lines.pop().map(|end| format!("  {}", show::style(tone).apply_to(cut(&end))));
    let earlier = lines.len().saturating_sub(RESULT_LINES);
    let skipped = (earlier > 0).then(|| row(&format!("… {earlier} earlier lines")));
    skipped.into_iter().chain(lines[earlier..].iter().map(|line| row(line))).chain(end).collect()
}

pub fn edit_rows(FileEdit { path, lines, .. }: &FileEdit) -> Vec<String> {
    let count = |sign| lines.lines().filter(|line| line.starts_with(sign)).count();
    let heading =
        format!("  {} +{} -{}", printable(path).replace('\n', " "), count('+'), count('-'));
    let styled = |line| format!("    {}", show::diff_style(line).apply_to(cut(&printable(line))));
    let more = lines.lines().count().checked_sub(DIFF_LINES).filter(|more| *more > 0);
    let more = more.map(|more| format!("    … {more} more lines"));
    [heading].into_iter().chain(lines.lines().take(DIFF_LINES).map(styled)).chain(more).collect()
}
