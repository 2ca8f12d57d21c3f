//! How a line of a file is shown: whole, or the part that fits, with no secret cut in two.

use std::ops::Range;

use volery_secrets::Secrets;

pub(crate) const MAX_LINE_CHARS: usize = 2000;
pub(crate) const CUT_MARK: &str = " [line cut]";

/// A line, without its end, as a read shows it.
pub(crate) fn shown_line(line: &str, secrets: &Secrets) -> String {
    shown_part(line.as_bytes(), 0..width(line.as_bytes()), secrets)
}

/// How many bytes of the line a read shows.
pub(crate) fn width(line: &[u8]) -> usize {
    if line.len() <= MAX_LINE_CHARS {
        return line.len();
    }
    let mut starts = (0..line.len()).filter(|at| !continues_character(line[*at]));
    starts.nth(MAX_LINE_CHARS).unwrap_or(line.len()).min(4 * MAX_LINE_CHARS)
}

/// The start of the character at this byte, or the end of the line.
pub(crate) fn character_start(line: &[u8], at: usize) -> usize {
    let is_start = |at: &usize| line.get(*at).is_none_or(|byte| !continues_character(*byte));
    let at = at.min(line.len());
    (at.saturating_sub(3)..=at).rfind(is_start).unwrap_or(at)
}

/// A part of a line, masked. It is marked as cut if the line goes on.
pub(crate) fn shown_part(line: &[u8], part: Range<usize>, secrets: &Secrets) -> String {
    let around = part.start.saturating_sub(secrets.wide_margin())
        ..line.len().min(part.end + secrets.wide_margin());
    let [before, shown, after] = [around.start..part.start, part.clone(), part.end..around.end]
        .map(|range| String::from_utf8_lossy(&line[range]));
    let within = before.len()..before.len() + shown.len();
    let text = secrets.mask_within(&[before, shown, after].concat(), within);
    if part.end < line.len() { text + CUT_MARK } else { text }
}

pub(crate) fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

fn continues_character(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}
