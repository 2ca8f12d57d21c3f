//! Reading, merging and respelling JSON. The readers are lenient, because a provider may omit any
//! field or send null for it.

use heck::ToSnakeCase;
use serde_json::{Map, Value, json};

pub(crate) type Fields = Map<String, Value>;

/// Returns the string, or an empty one if the value is anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Copies the fields of an object that are not null and whose keys pass `keep`.
pub(crate) fn pick(object: &Value, keep: impl Fn(&str) -> bool) -> Fields {
    let fields = object.as_object().into_iter().flatten();
    let kept = fields.filter(|(key, value)| !value.is_null() && keep(key));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `object` with `fields` added.
pub(crate) fn with(mut object: Value, fields: Option<&Fields>) -> Value {
    if let (Some(object), Some(fields)) = (object.as_object_mut(), fields) {
        object.extend(fields.clone());
    }
    object
}

/// Merges `layer` into `fields`. An object that ends up empty is dropped, unless it was written
/// empty.
pub(crate) fn merge(fields: &mut Fields, layer: Value) {
    let Value::Object(layer) = layer else { return };
    for (key, value) in layer {
        match value {
            Value::Null => drop(fields.shift_remove(&key)),
            Value::Object(inner) => {
                let mut merged =
                    fields.get(&key).and_then(Value::as_object).cloned().unwrap_or_default();
                let is_written_empty = inner.is_empty();
                merge(&mut merged, inner.into());
                if merged.is_empty() && !is_written_empty {
                    fields.shift_remove(&key);
                } else {
                    fields.insert(key, merged.into());
                }
            }
            value => drop(fields.insert(key, value)),
        }
    }
}

/// `{key: value}` in snake_case, down to `depth` levels of keys.
pub(crate) fn snake_case(key: &str, value: &Value, depth: u8) -> Value {
    respell(&json!({key: value}), depth, str::to_snake_case)
}

pub(crate) fn respell(value: &Value, depth: u8, spell: fn(&str) -> String) -> Value {
    let Some(fields) = value.as_object().filter(|_| depth > 0) else { return value.clone() };
    let field = |(key, value): (&String, &Value)| {
        // The keys in these are the user's own.
        let is_free = key == "labels" || key.to_lowercase().ends_with("schema");
        (spell(key), respell(value, if is_free { 0 } else { depth - 1 }, spell))
    };
    fields.iter().map(field).collect()
}
