//! Gets bare `@import(...)`, `@file:` and `${VAR}` past a YAML parser.
//!
//! YAML reserves a leading `@`, and reads braces as structure inside `{}` and `[]`. The parser is
//! given a copy in which those bytes are a letter. Every offset stays the same, so a scalar that was
//! touched takes its characters from the original again.

use crate::placeholders::Placeholder;
use crate::reference::{FILE_PREFIX, LITERAL_PREFIX};

pub const IMPORT_PREFIX: &str = "@import(";

/// `text` with the punctuation of markers replaced.
pub fn shield(text: &str) -> String {
    rewrite(text, |marker, out| {
        // Inside a quoted string, what looks like one marker may run on into the next value.
        let reach = if marker.contains(['"', '\'']) { 1 } else { marker.len() };
        let shielded = |(at, c): (usize, char)| match c {
            '@' | '{' | '}' | '[' | ']' | ',' | ':' | '#' if at < reach => 'x',
            _ => c,
        };
        out.extend(marker.char_indices().map(shielded));
    })
}

/// `text` with each placeholder replaced by as many digits, which JSON takes wherever it stands.
pub fn as_strict_json(text: &str) -> String {
    rewrite(text, |marker, out| match marker.starts_with('$') && !marker.contains('"') {
        true => out.extend(marker.bytes().map(|_| '1')),
        false => out.push_str(marker),
    })
}

fn rewrite(mut rest: &str, mut replace: impl FnMut(&str, &mut String)) -> String {
    let mut out = String::with_capacity(rest.len());
    while let Some(start) = rest.find(['@', '$']) {
        let (before, candidate) = rest.split_at(start);
        out.push_str(before);
        let length = marker_length(candidate);
        let (marker, after) = candidate.split_at(length.unwrap_or(1));
        match length {
            Some(_) => replace(marker, &mut out),
            None => out.push_str(marker),
        }
        rest = after;
    }
    out + rest
}

fn marker_length(text: &str) -> Option<usize> {
    if let Some(inner) = text.strip_prefix(IMPORT_PREFIX) {
        let end = inner.find([')', '\n', '@']).filter(|end| inner.as_bytes()[*end] == b')');
        Some(IMPORT_PREFIX.len() + end.unwrap_or(0))
    } else if text.starts_with(FILE_PREFIX) || text.starts_with(LITERAL_PREFIX) {
        Some(1)
    } else {
        Placeholder::leading(text).map(|placeholder| placeholder.written.len())
    }
}

/// The true value of a plain or block scalar. These have no escapes: only their white space differs
/// from their source.
pub fn restore(value: &str, source: &str) -> String {
    let is_space = |c: char| matches!(c, ' ' | '\t' | '\n');
    let mut originals = source.chars().filter(|c| !is_space(*c));
    value.chars().map(|c| if is_space(c) { c } else { originals.next().unwrap_or(c) }).collect()
}
