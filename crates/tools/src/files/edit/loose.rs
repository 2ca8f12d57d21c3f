//! Finds a search whose quotes, dashes, spaces or indentation differ from the file's.
//!
//! The model's change is the difference between its search and its replacement. That change is made to
//! the file's own text, so what the model only repeated keeps the file's characters.

use std::borrow::Cow;

use similar::{Algorithm, DiffOp, capture_diff_slices};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::indentation::Indentation;
use super::{Edit, MAX_MATCHES, Replacement, Scope, starts_of};

/// These bound the time by size and not by a clock, so that the edit that runs is the one previewed.
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_EDIT_TOKENS: usize = 8000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Token<'a> {
    kind: Kind,
    text: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Kind {
    /// It starts each line that is not blank, and may be empty.
    Indent,
    Space,
    /// With the white space before it.
    LineEnd,
    Word,
    Sign,
}

pub(super) fn matches(text: &str, edit: &Edit) -> Vec<Replacement> {
    if text.len().max(edit.search.len()).max(edit.replace.len()) > MAX_TEXT_BYTES {
        return Vec::new();
    }
    let is_of_lines = matches!(edit.scope, Scope::Lines { .. });
    // A search that is not indented may start anywhere in a line.
    let starts_line = is_of_lines || edit.search.starts_with([' ', '\t']);
    let [search, replace] = [&edit.search, &edit.replace].map(|it| tokens(it, starts_line));
    let wanted = keys(&search).0;
    // An edit of nothing but spacing or quotes must name them rightly: it may have been made already.
    if search.len() + replace.len() > MAX_EDIT_TOKENS
        || edit.search.trim().is_empty()
        || wanted == keys(&replace).0
    {
        return Vec::new();
    }

    let file = tokens(text, true);
    let (all, offsets) = keys(&file);
    let starts: Vec<_> = starts_of(&all, &wanted).collect();
    if edit.scope == Scope::All && starts.len() == MAX_MATCHES || starts.is_empty() {
        return Vec::new();
    }
    let change = Change::new(search, replace);
    let of_lines = Change::new(tokens(&edit.search, true), tokens(&edit.replace, true));
    let replacement = |start: usize| {
        let first = offsets.binary_search(&start).ok()?;
        let end = first + change.search.len();
        let found = file.get(first..end)?;
        let before = first.checked_sub(1).map(|it| file[it]);
        if is_of_lines && before.is_some_and(|it| it.kind != Kind::LineEnd) {
            return None;
        }
        // If the model left the same indentation off every line, its first line is a whole one too.
        let indent = before.filter(|it| it.kind == Kind::Indent);
        let is_dedented = indent.zip(change.indentation(found));
        let (change, found) = match is_dedented {
            Some((indent, rest)) if rest.is_shifted_by(indent.text) => {
                (&of_lines, file.get(first - 1..end)?)
            }
            _ => (&change, found),
        };
        let start = found.first()?.text.as_ptr().addr() - text.as_ptr().addr();
        let range = start..start + found.iter().map(|it| it.text.len()).sum::<usize>();
        Some(Replacement { range, text: change.made_to(found) })
    };
    starts.into_iter().filter_map(replacement).collect()
}

struct Change<'a> {
    search: Vec<Token<'a>>,
    /// Each token of the replacement, with its place in the search if it only repeats that.
    replace: Vec<(Token<'a>, Option<usize>)>,
}

impl<'a> Change<'a> {
    fn new(search: Vec<Token<'a>>, replace: Vec<Token<'a>>) -> Self {
        let mut repeats = vec![None; replace.len()];
        for op in capture_diff_slices(Algorithm::Myers, &search, &replace) {
            let DiffOp::Equal { old_index, new_index, len } = op else { continue };
            // A lone quote or space amid new text is the same only by chance.
            let is_repeated = old_index + new_index == 0
                || (old_index + len, new_index + len) == (search.len(), replace.len())
                || (search.iter().skip(old_index).take(len))
                    .any(|it| matches!(it.kind, Kind::Word | Kind::LineEnd));
            for (slot, index) in repeats.iter_mut().skip(new_index).zip(old_index..old_index + len)
            {
                *slot = is_repeated.then_some(index);
            }
        }
        Self { search, replace: replace.into_iter().zip(repeats).collect() }
    }

    fn indentation(&self, found: &[Token<'a>]) -> Option<Indentation<'a>> {
        let indents = self.search.iter().zip(found).filter(|(it, _)| it.kind == Kind::Indent);
        Indentation::of(indents.map(|(given, real)| (given.text, real.text)).collect())
    }

    /// `found` has a token for each of the search's.
    fn made_to(&self, found: &[Token<'a>]) -> Option<String> {
        let indentation = self.indentation(found)?;
        let texts = self.replace.iter().map(|(token, repeats)| match (token.kind, repeats) {
            (Kind::Indent, _) => indentation.in_file(token.text).map(Cow::from),
            (_, Some(index)) => Some(found.get(*index)?.text.into()),
            (_, None) => Some(token.text.into()),
        });
        texts.collect()
    }
}

/// The tokens join up to the text.
fn tokens(mut text: &str, mut starts_line: bool) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let run =
            |goes_on: &dyn Fn(char) -> bool| text.find(|it| !goes_on(it)).unwrap_or(text.len());
        let spaces = run(&|it| it.is_whitespace() && it != '\n');
        let (kind, length) = match first {
            _ if text.as_bytes().get(spaces) == Some(&b'\n') => (Kind::LineEnd, spaces + 1),
            _ if starts_line => (Kind::Indent, spaces),
            _ if spaces > 0 => (Kind::Space, spaces),
            _ if is_in_word(first) => (Kind::Word, run(&is_in_word)),
            '.' if text.starts_with("...") => (Kind::Sign, 3),
            _ if first.is_alphanumeric() => (Kind::Word, first.len_utf8()),
            _ => (Kind::Sign, first.len_utf8()),
        };
        let rest = text.split_at(length).1;
        let rest = if kind == Kind::LineEnd { rest } else { rest.trim_start_matches(is_invisible) };
        tokens.push(Token { kind, text: text.split_at(text.len() - rest.len()).0 });
        (text, starts_line) = (rest, kind == Kind::LineEnd);
    }
    tokens
}

/// Chinese and Japanese have no spaces, so there each character is a word.
fn is_in_word(it: char) -> bool {
    it.is_alphanumeric() && it < '\u{2E80}'
        || it == '_'
        || is_combining_mark(it)
        || is_invisible(it)
}

fn is_invisible(it: char) -> bool {
    matches!(it, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}')
}

/// What the tokens are matched by, with a NUL around each, and where each one's NUL stands.
fn keys(tokens: &[Token]) -> (String, Vec<usize>) {
    let (mut keys, mut offsets) = (String::from("\0"), Vec::with_capacity(tokens.len()));
    for Token { kind, text } in tokens {
        offsets.push(keys.len() - 1);
        match kind {
            Kind::Indent => keys.push('\t'),
            Kind::Space => keys.push(' '),
            Kind::LineEnd => keys.push('\n'),
            Kind::Word | Kind::Sign if text.is_ascii() && *text != "\0" => keys += text,
            Kind::Word | Kind::Sign => {
                keys.extend(text.chars().filter(|it| !is_invisible(*it)).nfkc().map(plain));
            }
        }
        keys.push('\0');
    }
    (keys, offsets)
}

fn plain(it: char) -> char {
    match it {
        '‘' | '’' | '‚' | '‛' | '′' => '\'',
        '“' | '”' | '„' | '‟' => '"',
        '\u{2010}'..='\u{2015}' | '−' => '-',
        // It stands for a secret, and must not pass for the end of a key.
        '\0' => '\u{FFFF}',
        _ => it,
    }
}
