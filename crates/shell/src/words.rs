//! Splits a command into words as a POSIX shell would, and remembers where each byte came from.
//!
//! It stops at the first construct with quoting rules of its own, such as a here-document. So what
//! it calls literal is literal.

use std::mem::take;
use std::ops::Range;

/// A word with its quotes and escapes removed.
#[derive(Debug, Default)]
pub struct Word {
    pub text: String,
    /// It holds a variable or a substitution, so `text` is not its value.
    pub is_expanded: bool,
    /// For each byte of `text`.
    origins: Vec<SourceSpan>,
}

#[derive(Debug, Clone)]
struct SourceSpan {
    bytes: Range<usize>,
    quote: Option<char>,
}

impl Word {
    /// The bytes of `source` that spell this part of the word. `None` if the quotes around them
    /// would not pair up without them.
    pub fn spelling(&self, source: &str, part: Range<usize>) -> Option<Range<usize>> {
        let origins = self.origins.get(part)?;
        let (first, last) = (origins.first()?, origins.last()?);
        let (mut start, mut end) = (first.bytes.start, last.bytes.end);
        if first.quote != last.quote {
            if let Some(quote) = first.quote {
                start = source.get(..start)?.strip_suffix(quote)?.len();
            }
            if let Some(quote) = last.quote {
                end = source.len() - source.get(end..)?.strip_prefix(quote)?.len();
            }
        }
        Some(start..end)
    }

    fn push(&mut self, c: char, origin: SourceSpan) {
        self.text.push(c);
        self.origins.resize(self.text.len(), origin);
    }
}

/// The words of each simple command, as far as the text can be read with certainty.
pub fn simple_commands(source: &str) -> Vec<Vec<Word>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), Word::default());
    let (mut chars, mut quote) = (source.char_indices().chain([(source.len(), '\n')]), None);
    let mut is_between_words = true;
    while let Some((at, c)) = chars.next() {
        let rest = source.get(at + c.len_utf8()..).unwrap_or_default();
        let origin = SourceSpan { bytes: at..at + c.len_utf8(), quote };
        let starts_word = take(&mut is_between_words);
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => word.push(c, origin),
            (_, '\\') if quote.is_none() || rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                match chars.next() {
                    Some((_, '\n')) | None => is_between_words = starts_word,
                    Some((next, c)) => {
                        word.push(c, SourceSpan { bytes: at..next + c.len_utf8(), quote })
                    }
                }
            }
            (_, '$' | '`') => {
                let Some(inner) = substitution(c, rest) else { break };
                chars.by_ref().take(inner.chars().count()).for_each(drop);
                word.is_expanded = true;
                word.push('$', origin);
            }
            (Some(_), _) => word.push(c, origin),
            (None, '\'' | '"') => quote = Some(c),
            (None, '<') if rest.starts_with('<') => break,
            (None, '#') if starts_word => {
                chars.by_ref().take(rest.chars().take_while(|c| *c != '\n').count()).for_each(drop);
            }
            (None, ' ' | '\t' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')') => {
                is_between_words = true;
                words.extend(Some(take(&mut word)).filter(|it| !it.text.is_empty()));
                if !matches!(c, ' ' | '\t' | '<' | '>') && !words.is_empty() {
                    commands.push(take(&mut words));
                }
            }
            (None, _) => word.push(c, origin),
        }
    }
    commands.extend((!words.is_empty()).then_some(words));
    commands
}

/// What follows a `$` or a backtick, up to its closing mark. `None` if it has quoting of its own.
fn substitution(opening: char, rest: &str) -> Option<&str> {
    let (skipped, closing) = match (opening, rest.chars().next()) {
        ('`', _) => (0, '`'),
        (_, Some('(')) => (1, ')'),
        (_, Some('{')) => (1, '}'),
        (_, Some('\'' | '[')) => return None,
        _ => return Some(""),
    };
    let end = rest.find(closing)?;
    let is_simple = !rest.get(skipped..end)?.contains(|c| "'\"\\`({#;<\n".contains(c));
    rest.get(..=end).filter(|_| is_simple)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn literals(source: &str) -> Vec<String> {
        let words = simple_commands(source).into_iter().flatten();
        words.filter(|word| !word.is_expanded).map(|word| word.text).collect()
    }

    #[test]
    fn quotes_and_escapes_are_removed() {
        assert_eq!(
            literals(r#"A='a$b;c' é "x\"\y" it\'s|'a'\''b'"#),
            ["A=a$b;c", "é", "x\"\\y", "it's", "a'b"]
        );
        assert_eq!(literals("a \"$(date)\" `id -u` ${B:-x y} $C # it's\nd"), ["a", "d"]);
    }

    #[test]
    fn nothing_is_literal_after_a_construct_with_quoting_of_its_own() {
        for source in ["a <<E\n'$(b)'\nE", "a \"$(b \" '$(c)' \")\"", "a $'\\'' ; b '", "a 'b"] {
            assert_eq!(literals(source), ["a"], "{source}");
        }
    }

    #[test]
    fn a_spelling_leaves_the_quotes_around_it_in_pairs() {
        for (source, wanted) in
            [("A='b'\\''c'", Some("b'\\''c")), ("A=b'c'", Some("b'c'")), ("'A=b'c", None)]
        {
            let word = simple_commands(source).remove(0).remove(0);
            let spelling = word.spelling(source, 2..word.text.len());
            assert_eq!(spelling.and_then(|it| source.get(it)), wanted, "{source}");
        }
    }
}
