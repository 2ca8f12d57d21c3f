//! Finds the secrets that are written out in a file or a setting, so that they can be hidden from
//! whoever is shown it.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;
use volery_secrets::{Literal, MASK, SecretValue, credential_spans, is_plain, is_secret_under};
use volery_spec::text::{head, tail};

use super::classifier::{SettingKind, has_literal_password, spells_secret};
use super::inline::hide_plain;
use crate::FileDraft;
use crate::reference::Reference;
use crate::report::Reporter;
use crate::syntax::{Frontmatter, Node, NodeKind, import_target, parse, scalar_texts};

/// The placeholder for a secret that is written out in a file.
pub const HIDDEN: &str = "<hidden secret>";

/// Whether lines of a configuration, as in a diff, seem to spell out a secret.
pub fn lines_hold_secret(lines: &str) -> bool {
    !Literal::in_prose(lines).is_empty()
        || lines.lines().any(|line| in_line(line, &mut false).is_some())
}

fn is_secret(key: &str, text: &str) -> bool {
    let is_marked = is_secret_under(key, text);
    let is_harmless = matches!(text, "true" | "false")
        || Reference::parse(text).is_some()
        || import_target(text).is_some()
        || !is_marked && text.contains(char::is_whitespace);
    !is_harmless
        && if is_marked {
            spells_secret(text, SettingKind::Header("secret"))
        } else {
            has_literal_password(text)
        }
}

/// Hides in a resolved configuration what would be hidden in its files.
pub(crate) fn hide_secrets(key: &str, value: &mut Value) {
    match value {
        Value::String(text) if is_secret(key, text) => *text = HIDDEN.into(),
        Value::String(text) => {
            for bytes in credential_spans(text, Vec::new()).into_iter().rev() {
                text.replace_range(bytes, HIDDEN);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| hide_secrets("", item)),
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| hide_secrets(key, item)),
        _ => {}
    }
}

/// Like `hide_secrets`, for a setting that a person is asked to trust. It hides nothing that could
/// be a command.
pub(crate) fn hide_inert_secrets(key: &str, value: &mut Value) {
    // A name such as `apiKeyHelper` marks only some values, and may hold a command.
    let is_marked = |text: &str| is_secret_under(key, if is_plain(text) { text } else { "" });
    match value {
        Value::String(text) if is_marked(text) && is_secret(key, text) => *text = HIDDEN.into(),
        Value::String(text) if Reference::parse(text).is_none() => hide_plain(text, HIDDEN),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_inert_secrets("", item)),
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| hide_inert_secrets(key, item)),
        _ => {}
    }
}

/// Adds the range of each secret in the tree to `found`, and that of every scalar to `values`.
fn in_tree(node: &Node, key: &str, found: &mut Vec<Range<usize>>, values: &mut Vec<Range<usize>>) {
    match &node.kind {
        NodeKind::Scalar(scalar) => {
            let (text, bytes) = (&*scalar.text, node.location.start..node.location.end);
            if !node.is_null() && is_secret(key, text) {
                found.push(bytes.clone());
            }
            values.push(bytes);
        }
        NodeKind::List(items) => items.iter().for_each(|item| in_tree(item, "", found, values)),
        NodeKind::Map(map) => {
            map.entries.iter().for_each(|(key, entry)| in_tree(&entry.value, key, found, values))
        }
        NodeKind::Broken => {}
    }
}

/// Where a secret starts in text that has no structure. `is_awaited` is whether the line before
/// ended in a secret's name.
fn in_line(line: &str, is_awaited: &mut bool) -> Option<usize> {
    let start_of = |value: &str| line.len() - value.trim_start().len();
    let is_literal = |value: &str| {
        let value = value.trim_start_matches([' ', '"', '\'']);
        let first = value.split(',').next().unwrap_or_default();
        !value.is_empty()
            && !value.starts_with('@')
            && (!first.contains("${") || first.contains(":-"))
    };
    if std::mem::take(is_awaited) && !line.contains(": ") && !line.ends_with(':') {
        return is_literal(line).then(|| start_of(line));
    }
    for (colon, _) in line.match_indices(':') {
        let (before, value) = (head(line, colon), line.split_at(colon + 1).1);
        let name = before.trim_end().rsplit([' ', '{', ',']).next().unwrap_or_default();
        if value.starts_with("//") && has_literal_password(line.split_at(colon).1) {
            return Some(start_of(value));
        } else if is_secret_under(name, value.trim()) {
            *is_awaited = value.trim_matches([' ', '|', '>', '-']).is_empty();
            if !*is_awaited && is_literal(value) {
                return Some(start_of(value));
            }
        }
    }
    None
}

impl FileDraft {
    /// Finds where the draft's text has a secret that loading found.
    pub(crate) fn spellings(
        &self,
        SecretValue { value, labels, .. }: &SecretValue,
    ) -> Vec<Range<usize>> {
        let text = self.text.as_deref().unwrap_or_default();
        // A short secret, as in `-proot`, may be an ordinary word elsewhere, so its label must
        // match too.
        let label =
            labels.first().filter(|_| value.len() < MASK.len()).map_or("", |it| tail(it, 1));
        let places = text.match_indices(value).filter(|(at, _)| head(text, *at).ends_with(label));
        let escaped = scalar_texts(text).into_iter().filter(|(bytes, scalar)| {
            scalar.contains(value) && !text.get(bytes.clone()).is_some_and(|it| it.contains(value))
        });
        places.map(|(at, _)| at..at + value.len()).chain(escaped.map(|(bytes, _)| bytes)).collect()
    }

    /// Finds all the secrets in the draft. `known` are those that loading found, but loading does
    /// not see overridden values, comments, or what follows a syntax error.
    pub(crate) fn secrets(&self, mut known: Vec<Range<usize>>) -> Vec<Range<usize>> {
        let text = self.text.as_deref().unwrap_or_default();
        let is_markdown = self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"));
        let yaml = match Frontmatter::of(text) {
            Frontmatter::Closed { yaml, .. } if is_markdown => yaml,
            Frontmatter::Absent if is_markdown => "",
            _ => text,
        };
        let mut report = Reporter::default();
        let document = parse(report.add_file(PathBuf::new(), yaml.into()), &mut report);
        let mut values = Vec::new();
        in_tree(&document, "", &mut known, &mut values);
        values.sort_by_key(|value| value.start);
        let is_in_value = |at: usize| {
            let before = values.partition_point(|value| value.start <= at);
            before.checked_sub(1).is_some_and(|last| values[last].contains(&at))
        };
        let (mut start, mut is_awaited) = (0, false);
        for line in yaml.split_inclusive('\n') {
            let mut marks = line.match_indices('#').map(|(at, _)| at);
            let from = match report.has_errors() {
                true => Some(0),
                false => marks.find(|at| !is_in_value(start + at)),
            };
            if let Some(from) = from {
                let found = in_line(line.split_at(from).1.trim_end(), &mut is_awaited);
                known.extend(found.map(|at| start + from + at..start + line.trim_end().len()));
            }
            start += line.len();
        }
        known.extend(Literal::in_prose(text).into_iter().map(|it| it.span));
        credential_spans(text, known)
    }
}
