//! The configuration as a pack's `store.config()` gives it.

use heck::ToLowerCamelCase;
use serde_json::Value;
use volery_spec::Spec;

use crate::shape::Shape;
use crate::spec_json::to_json;

/// The sections that Suzumio has, and `limits`. The others are left out, because some hold command
/// lines, which may hold secrets.
const SECTIONS: [&str; 11] = [
    "name",
    "task",
    "agents",
    "tools",
    "channels",
    "scheduler",
    "communication",
    "limits",
    "backend",
    "platforms",
    "observability",
];

/// With Suzumio's camelCase keys, and without any value that may be a secret.
pub fn public_config(spec: &Spec) -> Value {
    let mut json = to_json(spec);
    crate::spec_json::strip_manifests(&mut json);
    if let Some(sections) = json.as_object_mut() {
        sections.retain(|key, _| SECTIONS.contains(&key.as_str()));
    }
    respelt(json, Shape::of_spec()).unwrap_or_default()
}

fn respelt(value: Value, shape: &Shape) -> Option<Value> {
    Some(match (value, shape.for_map()) {
        (_, Shape::Secret | Shape::Deferred | Shape::Script(_)) => return None,
        (Value::Object(entries), shape) => {
            let entry = |(key, value): (String, Value)| {
                let value = respelt(value, shape.child(&key))?;
                let is_ours = matches!(shape, Shape::Section(_));
                Some((if is_ours { key.to_lower_camel_case() } else { key }, value))
            };
            entries.into_iter().filter_map(entry).collect()
        }
        (Value::Array(items), shape) => {
            items.into_iter().filter_map(|item| respelt(item, shape.item())).collect()
        }
        (other, _) => other,
    })
}
