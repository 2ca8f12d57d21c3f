//! Checks a model's arguments against a schema, and puts them in the form that serde expects.
//!
//! Slips that have only one meaning are forgiven: `null` or `""` for an argument that is left out, a
//! name or a choice in another spelling, a number, boolean or JSON in quotes, a whole number for a text,
//! and one item in place of a list. Anything else is an error that says what would be valid.
//!
//! A schema may have four keys of our own, for what other agents' tools have taught models:
//!
//! | Key | On | Holds |
//! |---|---|---|
//! | `aliases` | A property | Its other names |
//! | `synonyms` | A choice | Other words, each with the choice that it means |
//! | `hidden` | A property | `true` if it is taken but not offered |
//! | `ignored` | An object | Names that are dropped, since they change nothing here |

use serde_json::{Map, Value};
use volery_spec::ToolError;
use volery_spec::text::{is_same_name, nearest, one_line};

/// What is wrong with a call, in words for the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadArguments(String);

impl From<BadArguments> for ToolError {
    fn from(bad: BadArguments) -> Self {
        Self::new(bad)
    }
}

pub(crate) type Result<T> = std::result::Result<T, BadArguments>;

pub(crate) fn bad<T>(text: impl Into<String>) -> Result<T> {
    Err(BadArguments(text.into()))
}

/// For a task's timeout, `null` means none, and leaving it out means the default.
pub(super) fn null_has_meaning(name: &str) -> bool {
    name.ends_with("timeout_ms")
}

pub(super) fn object(schema: &Value, given: &Value) -> Result<Value> {
    let unquoted = unquoted(given);
    let given = unquoted.as_ref().unwrap_or(given);
    if !given.is_object() && !given.is_null() {
        return bad(format!("expected a JSON object. {}", usage(schema)));
    }
    // A wrong name often explains the other mistakes, so it is reported first.
    let given = given.as_object().into_iter().flatten();
    let given = given.filter(|(key, _)| !is_listed(&schema["ignored"], key));
    let given = given.map(|(key, value)| Ok((property_named(schema, key)?, value)));
    let (mut checked, mut seen) = (Map::new(), Vec::new());
    for ((name, property), value) in given.collect::<Result<Vec<_>>>()? {
        if value.is_null() {
            checked.extend(null_has_meaning(name).then(|| (name.into(), Value::Null)));
            continue;
        }
        if seen.contains(&name) {
            return bad(format!("`{name}` is given twice, in two spellings"));
        }
        seen.push(name);
        if !is_filler(value, property, is_required(schema, name)) {
            checked.insert(name.into(), argument(name, property, value)?);
        }
    }
    match properties(schema).find(|it| is_required(schema, it.0) && !checked.contains_key(it.0)) {
        Some((name, _)) => missing(schema, name),
        None => Ok(checked.into()),
    }
}

pub(super) fn missing<T>(schema: &Value, name: &str) -> Result<T> {
    bad(format!("`{name}` is missing. {}", usage(schema)))
}

fn property_named<'a>(schema: &'a Value, key: &str) -> Result<(&'a str, &'a Value)> {
    let is_meant = |(name, property): &(&str, &Value)| {
        is_same_name(key, name) || is_listed(&property["aliases"], key)
    };
    if let Some(found) = properties(schema).find(is_meant) {
        return Ok(found);
    }
    let hint = nearest(key, offered(schema).map(|(name, _)| name))
        .map_or(".".into(), |name| format!("; did you mean `{name}`?"));
    bad(format!("unknown argument `{}`{hint} {}", one_line(key, 60), usage(schema)))
}

/// Some models fill every optional argument, with `""` for those that they do not mean.
fn is_filler(value: &Value, property: &Value, is_required: bool) -> bool {
    let is_text = main_type(property) == "string"
        && property["enum"].is_null()
        && !also_takes(property, "object");
    let may_be_blank = property["maxLength"].is_null();
    value.as_str().is_some_and(|text| text.trim().is_empty())
        && !(is_text && (may_be_blank || is_required))
}

fn argument(name: &str, schema: &Value, value: &Value) -> Result<Value> {
    match (main_type(schema), value) {
        ("string", _) if schema["enum"].is_array() => choice(name, schema, value),
        ("string", Value::String(given)) => text(name, schema, given),
        ("string", _) if also_takes(schema, "object") => Ok(value.to_string().into()),
        // A fraction may have lost a last 0 on the way.
        ("string", Value::Number(given)) if !given.is_f64() => Ok(given.to_string().into()),
        ("string", _) => wrong(name, "a string", value),
        ("boolean", _) => flag(name, value),
        ("integer" | "number", _) => number(name, schema, value),
        ("array", _) => list(name, schema, value),
        ("object", _) if schema["properties"].is_object() => {
            object(schema, value).or_else(|error| bad(format!("{name}: {error}")))
        }
        ("object", _) if !value.is_object() => wrong(name, "an object", value),
        _ => Ok(value.clone()),
    }
}

fn text(name: &str, schema: &Value, text: &str) -> Result<Value> {
    match schema["maxLength"].as_u64() {
        Some(_) if text.trim().is_empty() => bad(format!("`{name}` must not be blank")),
        Some(most) if text.len() as u64 > most => bad(format!(
            "`{name}` has {} bytes, over the limit of {most}; put long text in a file",
            text.len()
        )),
        _ => Ok(text.into()),
    }
}

fn choice(name: &str, schema: &Value, value: &Value) -> Result<Value> {
    let (choices, given) = (choices(schema), value.as_str().unwrap_or_default().trim());
    let synonyms = schema["synonyms"].as_object().into_iter().flatten();
    let synonyms = synonyms.filter_map(|(word, choice)| Some((word.as_str(), choice.as_str()?)));
    let mut words = choices.iter().map(|choice| (*choice, *choice)).chain(synonyms);
    match words.find(|(word, _)| is_same_name(word, given)) {
        Some((_, choice)) => Ok(choice.into()),
        None => wrong(name, &format!("one of {}", choices.join(", ")), value),
    }
}

fn flag(name: &str, value: &Value) -> Result<Value> {
    match value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok()) {
        Some(flag) => Ok(flag.into()),
        None => wrong(name, "true or false", value),
    }
}

fn number(name: &str, schema: &Value, value: &Value) -> Result<Value> {
    let least = schema["minimum"].as_u64().unwrap_or(0);
    let is_whole = main_type(schema) == "integer" && !also_takes(schema, "number");
    let given = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    match given.filter(|number| *number >= least as f64) {
        Some(number) if number.fract() == 0.0 && is_whole => Ok((number as u64).into()),
        Some(number) if number.is_finite() && !is_whole => Ok(number.into()),
        _ if is_whole => wrong(name, &format!("a whole number from {least} up"), value),
        _ => wrong(name, &format!("a number from {least} up"), value),
    }
}

fn list(name: &str, schema: &Value, value: &Value) -> Result<Value> {
    let (item_schema, may_be_empty) = (&schema["items"], schema["minItems"].is_null());
    let unquoted = unquoted(value).filter(|it| it.is_array() || main_type(item_schema) == "object");
    let value = unquoted.as_ref().unwrap_or(value);
    let items = match value {
        Value::Array(items) if may_be_empty || !items.is_empty() => items,
        Value::String(_) if main_type(item_schema) == "string" => std::slice::from_ref(value),
        Value::Object(_) if main_type(item_schema) == "object" => std::slice::from_ref(value),
        _ if may_be_empty => {
            return wrong(name, &format!("an array of {}s", main_type(item_schema)), value);
        }
        _ => {
            let expected = format!("an array of at least one {}", main_type(item_schema));
            return wrong(name, &expected, value);
        }
    };
    let item = |(index, item)| argument(&format!("{name}[{index}]"), item_schema, item);
    items.iter().enumerate().map(item).collect()
}

fn wrong<T>(name: &str, expected: &str, found: &Value) -> Result<T> {
    bad(format!("`{name}` must be {expected}, not {}", one_line(&found.to_string(), 60)))
}

fn usage(schema: &Value) -> String {
    let names = offered(schema).map(|(name, property)| match choices(property).join("|") {
        choices if !choices.is_empty() => format!("{name} ({choices})"),
        _ if is_required(schema, name) => format!("{name} (required)"),
        _ => name.into(),
    });
    format!("Valid arguments: {}.", names.collect::<Vec<_>>().join(", "))
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, property)| (name.as_str(), property))
}

fn offered(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    properties(schema).filter(|(_, property)| !is_hidden(property))
}

pub(super) fn is_hidden(property: &Value) -> bool {
    property["hidden"] == true
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

fn choices(schema: &Value) -> Vec<&str> {
    schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn main_type(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

fn also_takes(schema: &Value, other: &str) -> bool {
    schema["type"].as_array().is_some_and(|types| types.iter().any(|it| it == other))
}

fn is_listed(names: &Value, key: &str) -> bool {
    names.as_array().into_iter().flatten().filter_map(Value::as_str).any(|it| is_same_name(it, key))
}

/// The array or object that a string holds.
pub(crate) fn unquoted(value: &Value) -> Option<Value> {
    serde_json::from_str(value.as_str()?).ok().filter(|it: &Value| it.is_array() || it.is_object())
}
