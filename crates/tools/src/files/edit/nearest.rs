//! The error for a search that is not in the text, with the lines that are most like it.

use std::collections::HashSet;
use std::fmt::Write;

use volery_spec::text::{head, one_line};

use super::numbers::without_numbers;
use super::{Edit, line_at};
use crate::content::lines::CUT_MARK;

const MAX_COMPARED_LINES: usize = 20;
const MAX_SHOWN_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 300;
/// The search is compared with every line, so a huge file gets no such help.
const MAX_TEXT_BYTES: usize = 2 << 20;
const LEAST_LIKENESS: f64 = 0.25;

/// The secrets in `text` must be masked already.
pub(super) fn not_found(text: &str, edit: &Edit, may_quote: bool) -> String {
    let mut message = String::from("`search` was not found.");
    let unnumbered = without_numbers(&edit.search);
    if unnumbered.is_some() {
        message += " Leave line numbers out of `search` and `replace`.";
    }
    let search = unnumbered.as_deref().unwrap_or(&edit.search);
    let Some(first) = nearest_line(text, search) else {
        return message + " Nothing in the file is close to it; read the file again.";
    };
    let count = search.lines().count();
    if let Some(at) = text.find(&edit.replace).filter(|_| !edit.replace.trim().is_empty())
        && line_at(text, at).abs_diff(first + 1) <= count
    {
        message += " `replace` is there, so the edit may have been made already.";
    }
    let _ = write!(message, " The nearest text is at line {}", first + 1);
    if !may_quote {
        return message + "; read from there.";
    }

    // A line more on each side, since the search may have left one out.
    let lines = || (1..).zip(text.lines()).take(first + count + 1).skip(first.saturating_sub(1));
    let differs = |(_, line): &(usize, &str)| !search.contains(line.trim());
    let wanted = |line: &&str| !text.contains(line.trim());
    // Of a long search, the part around the first line that is wrong.
    let wrong = lines().skip(1).find(differs).map_or(0, |(number, _)| number);
    let from = if count + 2 > MAX_SHOWN_LINES { wrong.saturating_sub(3) } else { 0 };
    message += ":\n";
    for (number, line) in lines().filter(|it| it.0 >= from).take(MAX_SHOWN_LINES) {
        let shown = head(line, MAX_LINE_BYTES);
        let cut = if shown.len() < line.len() { CUT_MARK } else { "" };
        let _ = writeln!(message, "{number}: {shown}{cut}");
    }
    match search.lines().take(10 * MAX_COMPARED_LINES).find(wanted) {
        Some(line) if count > 1 => message + &format!("The file has no `{}`.", one_line(line, 80)),
        _ => message + "Copy from these exactly, white space included.",
    }
}

/// The index of the line from which the text is most like the search.
fn nearest_line(text: &str, search: &str) -> Option<usize> {
    if text.len() > MAX_TEXT_BYTES {
        let (before, first) = search.lines().enumerate().find(|it| !it.1.trim().is_empty())?;
        return Some((line_at(text, text.find(first.trim())?) - 1).saturating_sub(before));
    }
    let wanted =
        search.lines().map(trigrams).enumerate().filter(|(_, trigrams)| !trigrams.is_empty());
    let wanted: Vec<_> = wanted.take(MAX_COMPARED_LINES).collect();
    let all: HashSet<_> = wanted.iter().flat_map(|(_, trigrams)| trigrams).collect();
    let total: usize = wanted.iter().map(|(_, trigrams)| trigrams.len()).sum();
    let mut scores = vec![0.0; text.lines().count()];
    for (index, line) in text.lines().enumerate() {
        let own = trigrams(line);
        let useful: Vec<_> = own.iter().filter(|trigram| all.contains(trigram)).collect();
        for (offset, trigrams) in &wanted {
            let shared =
                useful.iter().filter(|it| trigrams.binary_search(it).is_ok()).count() as f64;
            // A long line has most trigrams by chance, so the rest of a line counts against it a little.
            let score = shared * (0.6 + 0.4 * shared / own.len().max(1) as f64) / total as f64;
            if let Some(sum) = index.checked_sub(*offset).and_then(|it| scores.get_mut(it)) {
                *sum += score;
            }
        }
    }
    let best = scores.into_iter().enumerate().min_by(|a, b| b.1.total_cmp(&a.1));
    best.filter(|(_, score)| *score >= LEAST_LIKENESS).map(|(index, _)| index)
}

/// The distinct runs of three characters in a line, sorted. Its start and its end count as characters.
fn trigrams(line: &str) -> Vec<[char; 3]> {
    let letters = line.chars().filter(|it| !it.is_whitespace()).map(|it| it.to_ascii_lowercase());
    let letters: Vec<_> = ['\n'].into_iter().chain(letters).chain(['\n']).collect();
    let mut trigrams: Vec<_> = letters.windows(3).map(|it| [it[0], it[1], it[2]]).collect();
    trigrams.sort_unstable();
    trigrams.dedup();
    trigrams
}
