//! Credentials that can be recognised by their form alone, whatever their name.

use std::ops::Range;

/// Known token prefixes, each with how many characters must follow it.
const PREFIXES: [(&str, usize); 16] = [
    ("ghp_", 8),
    ("gho_", 8),
    ("ghu_", 8),
    ("ghs_", 8),
    ("ghr_", 8),
    ("github_pat_", 8),
    ("glpat-", 8),
    ("sk-", 16),
    ("sk_live_", 8),
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 30),
    ("xoxa-", 8),
    ("xoxb-", 8),
    ("xoxp-", 8),
    ("xapp-", 16),
];

/// Whether text of any kind holds a private key, or a token with a well-known prefix.
pub fn holds_credential(text: &str) -> bool {
    !find(text).is_empty()
}

/// The byte ranges of what `holds_credential` finds, together with `known`, sorted and without
/// overlap.
pub fn credential_spans(text: &str, mut known: Vec<Range<usize>>) -> Vec<Range<usize>> {
    known.extend(find(text));
    merged(known)
}

/// Sorts the ranges, and merges those that overlap.
pub(crate) fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    ranges
}

/// The lines of base64 in each private key, however the text around them is quoted or numbered.
pub(crate) fn key_lines(text: &str) -> impl Iterator<Item = &str> {
    const SHORTEST: usize = 16;
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let keys = private_keys(text).filter_map(|span| text.get(span));
    let runs =
        keys.flat_map(|key| key.split("\\n")).flat_map(move |it| it.split(move |c| !is_base64(c)));
    runs.filter(|run| run.len() >= SHORTEST && crate::is_opaque(run))
}

/// The byte ranges of the credentials, in no particular order.
fn find(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<_> = private_keys(text).collect();
    let mut start = 0;
    for word in
        text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"_-".contains(c))
    {
        // The hyphen of `${NAME:-default}` is no part of the word.
        let token = word.trim_start_matches('-');
        if is_token(token) {
            found.push(start + word.len() - token.len()..start + word.len());
        }
        start += word.len() + 1;
    }
    found
}

fn is_token(word: &str) -> bool {
    let is_name = |rest: &str| {
        rest.split(['-', '_']).all(|it| it.len() < 16 && it.chars().all(char::is_lowercase))
    };
    PREFIXES.iter().any(|(prefix, least)| {
        // `sk-` also starts ordinary names, such as `sk-learn-pipeline-notes`. The longer prefixes
        // do not.
        word.strip_prefix(prefix).is_some_and(|rest| match *prefix {
            _ if rest.len() < *least => false,
            "sk-" => !is_name(rest),
            "AKIA" | "ASIA" => !rest.contains('_'),
            _ => true,
        })
    })
}

/// Finds the private keys. One with no end marker reaches as far as its base64 does.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let after = |from: usize, mark: &str| Some(from + text.get(from..)?.find(mark)? + mark.len());
    let is_base64 = |word: &&str| {
        let word = word.trim();
        word.is_empty()
            || word.len() >= 16 && word.chars().all(|c| c.is_alphanumeric() || "+/=".contains(c))
    };
    let mut reached = 0;
    text.match_indices("-----BEGIN ").filter_map(move |(start, opening)| {
        let body = after(start + opening.len(), "-----").filter(|_| start >= reached)?;
        text.get(start..body).filter(|label| label.contains("PRIVATE KEY"))?;
        reached = after(body, "-----END ").and_then(|end| after(end, "-----")).or_else(|| {
            let rest = text.get(body..)?;
            let length = rest.split_inclusive('\n').take_while(is_base64).map(str::len).sum();
            Some(body + rest.get(..length)?.trim_end().len()).filter(|end| *end > body)
        })?;
        Some(start..reached)
    })
}
