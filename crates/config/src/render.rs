//! A `Spec` as YAML that loads, from any folder, to the same `Spec`.
//!
//! A general emitter would not do: it does not know which text our loader takes for an import or a
//! placeholder.

use std::borrow::Cow;

use serde_json::{Value, json};
use volery_spec::Spec;

use crate::placeholders::escape;
use crate::redact::printable_char;
use crate::reference::Reference;
use crate::shape::Shape;
use crate::spec_json::to_json;
use crate::syntax::{import_target, scalars};
use crate::toolpacks;

/// YAML finds the `:` of a key only within 1024 characters, unless `?` announces the key.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;

/// The resolved configuration, with every default written out.
pub fn render(spec: &Spec) -> String {
    write_spec(spec, to_json(spec))
}

/// Like `render`, but hides secrets, for a reader who may not see the files themselves.
pub fn render_without_secrets(spec: &Spec) -> String {
    write_spec(spec, json_without_secrets(spec))
}

pub fn json_without_secrets(spec: &Spec) -> Value {
    let mut json = to_json(spec);
    crate::secrets::hide_secrets("", &mut json);
    json
}

fn write_spec(spec: &Spec, mut json: Value) -> String {
    let mut out = String::new();
    let top = OutputPosition { shape: Shape::of_spec(), indent: 0, in_script: false };
    let profiles = json.get_mut("profiles").and_then(Value::as_object_mut).into_iter().flatten();
    for profile in profiles.filter_map(|(_, profile)| profile.as_object_mut()) {
        // What a profile leaves out is inherited, so an emptied field has to be written.
        for key in ["tags", "toolpacks", "disabled_tools", "subagents"] {
            profile.entry(key).or_insert_with(|| json!([]));
        }
        profile.entry("adapter_options").or_insert_with(|| json!({}));
    }
    crate::spec_json::strip_manifests(&mut json);
    write_value(&mut out, &json, top);
    out + &toolpacks::comments(spec)
}

#[derive(Clone, Copy)]
struct OutputPosition<'a> {
    shape: &'a Shape,
    indent: usize,
    in_script: bool,
}

impl<'a> OutputPosition<'a> {
    fn inside(self, shape: &'a Shape) -> Self {
        let in_script = self.in_script || matches!(shape, Shape::Script(_));
        Self { shape, indent: self.indent + 2, in_script }
    }
}

/// Writes from the current column, which for a map or list must be `at.indent`, to a line's end.
fn write_value(out: &mut String, value: &Value, at: OutputPosition) {
    let margin = " ".repeat(at.indent);
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (index, (key, value)) in entries.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                match one_line(key) {
                    key if key.len() > MAX_SIMPLE_KEY_BYTES => {
                        *out += &format!("? {key}\n{margin}:")
                    }
                    key => *out += &format!("{key}:"),
                }
                *out += &if has_entries(value) { format!("\n{margin}  ") } else { " ".into() };
                write_value(out, value, at.inside(at.shape.for_map().child(key)));
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                out.push_str("- ");
                write_value(out, item, at.inside(at.shape.item()));
            }
        }
        Value::String(text) => {
            let keeps_placeholders = match at.shape {
                Shape::Secret | Shape::Deferred => Reference::parse(text).is_none(),
                Shape::Command => true,
                _ => at.in_script,
            };
            write_text(out, &if keeps_placeholders { text.clone() } else { escape(text) }, &margin);
        }
        _ => *out += &format!("{value}\n"),
    }
}

fn has_entries(value: &Value) -> bool {
    value.as_object().is_some_and(|entries| !entries.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

pub(crate) fn write_text(out: &mut String, text: &str, margin: &str) {
    if !fits_block(text) {
        let tag = if import_target(text).is_some() { "!!str " } else { "" };
        *out += &format!("{tag}{}\n", one_line(text));
        return;
    }
    out.push_str(match text.len() - text.trim_end_matches('\n').len() {
        0 => "|-\n",
        1 => "|\n",
        _ => "|+\n",
    });
    for line in text.lines() {
        out.extend([if line.is_empty() { "" } else { margin }, line, "\n"]);
    }
}

/// A block takes its indentation from its first line, and has no escapes.
fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\t', '\n'])
        && text.chars().all(|c| is_visible(c) || c == '\n' || c == '\t')
}

fn is_visible(c: char) -> bool {
    printable_char(c) == c && !matches!(c, '\u{fffe}' | '\u{ffff}')
}

pub(crate) fn one_line(text: &str) -> Cow<'_, str> {
    if is_plain(text) {
        return text.into();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' | '\r' => quoted.extend(c.escape_default()),
            _ if is_visible(c) => quoted.push(c),
            _ => quoted += &format!("\\u{:04x}", u32::from(c)),
        }
    }
    (quoted + "\"").into()
}

/// Also quotes what only YAML 1.1 takes for a boolean, for the sake of other readers.
fn is_plain(text: &str) -> bool {
    let is_old_boolean =
        ["y", "n", "yes", "no", "on", "off"].iter().any(|w| w.eq_ignore_ascii_case(text));
    text.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && text.chars().all(|c| is_visible(c) && !"#@{}".contains(c))
        && !is_old_boolean
        && scalars::value(text).is_string()
}
