//! Makes a server's input schema one that every provider accepts, since one that is refused fails
//! the whole request. It only loosens: the server still checks arguments against its own.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// Bounds the work on references that go round in a circle.
const MAX_MERGES: usize = 64;

pub fn portable(schema: Map<String, Value>) -> Value {
    let original = Value::Object(schema);
    let mut root =
        Root { original: &original, properties: Object::new(), required: Vec::new(), merges: 0 };
    root.merge(&original, true);
    let Root { properties, mut required, .. } = root;
    required.retain(|name| properties.contains_key(*name));
    let mut portable = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        portable["required"] = json!(required);
    }
    for key in ["description", "$defs", "definitions"] {
        if let Some(value) = original.get(key) {
            portable[key] = value.clone();
        }
    }
    let is_merged =
        ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| original.get(key).is_some());
    if let Some(others) = original.get("additionalProperties").filter(|_| !is_merged) {
        portable["additionalProperties"] = others.clone();
    }
    let whole = portable.clone();
    repair(&mut portable, &whole);
    portable
}

/// The top of a schema may not be a reference or a combination, so their parts are gathered here.
struct Root<'a> {
    original: &'a Value,
    properties: Object,
    required: Vec<&'a str>,
    merges: usize,
}

impl<'a> Root<'a> {
    fn merge(&mut self, part: &'a Value, always_applies: bool) {
        self.merges += 1;
        if self.merges > MAX_MERGES {
            return;
        }
        for (name, schema) in part["properties"].as_object().into_iter().flatten() {
            match self.properties.get_mut(name) {
                None => drop(self.properties.insert(name.clone(), schema.clone())),
                Some(known) if known != schema => *known = json!({"anyOf": [known.take(), schema]}),
                Some(_) => {}
            }
        }
        for name in part["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if always_applies && !self.required.contains(&name) {
                self.required.push(name);
            }
        }
        if let Some(target) = resolve(&part["$ref"], self.original) {
            self.merge(target, always_applies);
        }
        for key in ["allOf", "anyOf", "oneOf"] {
            for branch in part[key].as_array().into_iter().flatten() {
                self.merge(branch, always_applies && key == "allOf");
            }
        }
    }
}

fn resolve<'a>(reference: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// Mends what providers refuse at any depth.
fn repair(schema: &mut Value, root: &Value) {
    let Some(object) = schema.as_object_mut() else {
        *schema = json!({});
        return;
    };
    object.retain(|key, value| match key.as_str() {
        "$schema" | "$id" => false,
        "$ref" => resolve(value, root).is_some(),
        // Older drafts have booleans here.
        "required" => value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        _ => true,
    });
    let is_array = |kind: &Value| kind == "array";
    let kind = object.get("type").unwrap_or(&Value::Null);
    if is_array(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_array)) {
        object.entry("items").or_insert(json!({}));
    }
    for (key, value) in object {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|schema| repair(schema, root));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(|schema| repair(schema, root));
            }
            ("items", schema) | ("additionalProperties", schema @ Value::Object(_)) => {
                repair(schema, root);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(schema: Value) -> Value {
        portable(serde_json::from_value(schema).unwrap())
    }

    #[test]
    fn pitfall_11_what_some_provider_refuses_is_mended() {
        assert_eq!(of(json!({})), json!({"type": "object", "properties": {}}));
        let schema = json!({
            "$schema": "draft-04",
            "properties": {
                "list": {"type": ["array", "null"], "required": true},
                "$id": true,
                "far": {"$ref": "other.json#/a"},
                "near": {"$ref": "#/$defs/pair"},
            },
            "required": ["list", "absent"],
            "$defs": {"pair": {"type": "array", "items": [{"type": "string"}]}},
        });
        let mended = json!({
            "type": "object",
            "properties": {
                "list": {"type": ["array", "null"], "items": {}},
                "$id": {},
                "far": {},
                "near": {"$ref": "#/$defs/pair"},
            },
            "required": ["list"],
            "$defs": {"pair": {"type": "array", "items": {}}},
        });
        assert_eq!(of(schema), mended);
    }

    #[test]
    fn a_combination_at_the_top_becomes_one_object() {
        let schema = json!({
            "$ref": "#",
            "allOf": [{"properties": {"id": {"type": "string"}}, "required": ["id"]}],
        });
        assert_eq!(of(schema)["type"], "object");
        let schema = json!({
            "allOf": [{"properties": {"id": {"type": "string"}}, "required": ["id"]}],
            "oneOf": [
                {"properties": {"op": {"const": "add"}}, "required": ["op"]},
                {"properties": {"op": {"const": "cut"}}},
            ],
        });
        let op = json!({"anyOf": [{"const": "add"}, {"const": "cut"}]});
        let properties = json!({"id": {"type": "string"}, "op": op});
        assert_eq!(
            of(schema),
            json!({"type": "object", "properties": properties, "required": ["id"]})
        );
    }
}
