//! Builds the fields of a form from a JSON Schema. A value that fits no other field is typed as
//! JSON.

use maud::{Markup, html};
use serde_json::Value;

use crate::widgets::plain;

/// A string whose `maxLength` is above this gets a textarea.
const LINE_CHARS: u64 = 200;
const LONG_NAMES: [&str; 6] = ["body", "text", "message", "content", "prompt", "description"];

pub(super) fn fields(schema: &Value) -> Markup {
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
    };
    html! {
        @if let Some(properties) = schema["properties"].as_object().filter(|all| !all.is_empty()) {
            .fields {
                @for (name, own) in properties { (field(name, resolved(schema, own), is_required(name))) }
            }
        }
    }
}

fn resolved<'a>(root: &'a Value, own: &'a Value) -> &'a Value {
    let target = own["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    target.unwrap_or(own)
}

/// The schema's type. If it is a list such as `["string", "null"]`, the first that is not `null`.
fn kind(schema: &Value) -> &str {
    let kinds =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null").unwrap_or_default()
}

fn words(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn field(name: &str, schema: &Value, required: bool) -> Markup {
    let (default, title) = (schema.get("default"), schema["title"].as_str().unwrap_or(name));
    let default = default.filter(|value| !value.is_null());
    let help =
        html! { @if let Some(text) = schema["description"].as_str() { small { (plain(text)) } } };
    let number = |key: &str| schema[key].as_number();
    let select = |options: &[Value]| {
        html! {
            select name=(name) data-type="json" required[required] {
                @if default.is_none() { option value="" {} }
                @for option in options { option value=(option) selected[Some(option) == default] { (plain(&words(option))) } }
            }
        }
    };
    let area = |kind: Option<&str>, hint: &str, text: Option<String>| {
        html! {
            textarea name=(name) rows="3" data-type=[kind] placeholder=(hint) required[required] { (text.unwrap_or_default()) }
        }
    };
    let is_long = LONG_NAMES.contains(&name)
        || schema["maxLength"].as_u64().is_some_and(|most| most > LINE_CHARS)
        || schema["format"] == "textarea";
    let (control, is_wide) = match (schema["enum"].as_array(), kind(schema)) {
        (Some(options), _) => (select(options), false),
        // A checkbox cannot be left unset, so an optional boolean gets a drop-down list.
        (_, "boolean") if default.is_none() && !required => {
            (select(&[true.into(), false.into()]), false)
        }
        (_, "boolean") => {
            let is_set = default == Some(&Value::Bool(true));
            return html! { label.flag.across { input type="checkbox" name=(name) checked[is_set]; (plain(title)) (help) } };
        }
        (_, kind @ ("number" | "integer")) => {
            let control = html! {
                input type="number" name=(name) data-type="number" value=[default] required[required]
                    min=[number("minimum")] max=[number("maximum")] step=(if kind == "integer" { "1" } else { "any" });
            };
            (control, false)
        }
        (_, "string") if is_long => (area(None, "", default.map(words)), true),
        (_, "string") => {
            let control = html! {
                input type="text" name=(name) value=[default.map(words)] required[required] minlength=[number("minLength")];
            };
            (control, false)
        }
        (_, "array") if kind(&schema["items"]) == "string" => {
            let lines = default
                .and_then(Value::as_array)
                .map(|all| all.iter().map(words).collect::<Vec<_>>());
            (area(Some("lines"), "One on each line", lines.map(|lines| lines.join("\n"))), true)
        }
        _ => (area(Some("json"), "JSON", default.map(|value| format!("{value:#}"))), true),
    };
    html! {
        label.across[is_wide] {
            span.caption { (plain(title)) @if required { span.needed aria-hidden="true" { " *" } } }
            (control)
            (help)
        }
    }
}
