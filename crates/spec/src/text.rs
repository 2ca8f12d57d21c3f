//! Cutting, quoting and comparing text. These are the only places where a string is cut at a byte count.

/// The longest start of `text` that fits in `max_bytes` and ends between characters.
pub fn head(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(max_bytes)).0
}

/// The longest end of `text` that fits in `max_bytes` and starts between characters.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.ceil_char_boundary(text.len().saturating_sub(max_bytes))).1
}

/// `text` on one line of at most `max_chars` characters, ending in `…` if it was cut.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut line: String = words.skip(1).take(max_chars + 1).collect();
    if line.chars().count() > max_chars {
        line.pop();
        line.pop();
        line.push('…');
    }
    line
}

/// Spells out what could move the cursor, recolour or reorder text. Line ends and tabs stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || c.is_control() && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `word` as one literal word of a POSIX shell.
pub fn shell_word(word: &str) -> String {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "_-./".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Whether two names differ only in case and in what separates their words.
pub fn is_same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|it| !"_-. ".contains(*it)).map(|it| it.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

/// The candidate of which `wrong` is most likely a misspelling.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = head(wrong, 200).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&wrong, &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score > 0.7)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, candidate)| candidate)
}

/// Two lowercase digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pitfall_24_no_cut_lands_inside_a_character() {
        let text = "a漢🦀é";
        let heads: Vec<_> = (0..=11).map(|bytes| head(text, bytes)).collect();
        let tails: Vec<_> = (0..=11).map(|bytes| tail(text, bytes)).collect();
        assert_eq!([heads[3], heads[4], heads[7], heads[11]], ["a", "a漢", "a漢", text]);
        assert_eq!([tails[1], tails[5], tails[6], tails[11]], ["", "é", "🦀é", text]);
    }

    #[test]
    fn one_line_folds_space_and_marks_a_cut() {
        assert_eq!(one_line(" a\n\n b\t漢 ", 5), "a b 漢");
        assert_eq!(one_line("漢字漢字漢字", 4), "漢字漢…");
    }
}
