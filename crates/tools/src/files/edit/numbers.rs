//! Line numbers that a model has copied from a read, along with the lines.

use super::{Edit, Scope};

/// The text without the numbers, if every line has one and they count up.
pub(in crate::files) fn without_numbers(text: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().map(numbered).collect::<Option<_>>()?;
    let counts_up = lines.windows(2).all(|pair| pair[0].0.checked_add(1) == Some(pair[1].0));
    counts_up.then(|| lines.iter().flat_map(|(_, line)| [line, "\n"]).collect())
}

/// The edit of whole lines that was meant. `None` if only some lines of the replacement look numbered,
/// since those numbers may be meant.
pub(super) fn unnumbered(edit: &Edit) -> Option<Edit> {
    let search = without_numbers(&edit.search).filter(|it| !it.trim().is_empty())?;
    let lines = || edit.replace.lines().map(numbered);
    let replace: Vec<_> = match lines().all(|line| line.is_none()) {
        true => edit.replace.lines().collect(),
        false => lines().map(|line| Some(line?.1)).collect::<Option<_>>()?,
    };
    let replace = replace.into_iter().flat_map(|line| [line, "\n"]).collect();
    Some(Edit { search, replace, scope: Scope::Lines { below: None } })
}

/// The number and the rest of a line, as `file.read` or another agent's tool shows it.
fn numbered(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let (digits, rest) = line.split_at(line.find(|it: char| !it.is_ascii_digit())?);
    let text = [": ", "\t", "→", "| "].iter().find_map(|mark| rest.strip_prefix(mark));
    Some((digits.parse().ok()?, text.or((rest == ":").then_some(""))?))
}
