//! The JSON Schema for editors. It describes files as people write them, which is wider than `Spec`.

use serde_json::{Map, Value, json};
use volery_spec::Spec;

use crate::assemble::EXTENDS;
use crate::shape::{other_names, spellings};
use crate::shorthand::{MULTIPLEXER_STRICT, Shorthand};

/// The schema of a project file.
pub fn schema() -> Value {
    let mut schema = schemars::schema_for!(Spec).to_value();
    widen_definition("Spec", &mut schema, "#");
    if let Some(definitions) = schema["$defs"].as_object_mut() {
        for (name, definition) in definitions.iter_mut() {
            widen_definition(name, definition, &format!("#/$defs/{name}"));
        }
        let indirect = json!({
            "description": "An import, a placeholder, or nothing.",
            "type": ["string", "null"],
            "pattern": r"^@import\(.+\)$|\$\{.+\}",
        });
        definitions.insert("Indirect".into(), indirect);
    }
    schema["title"] = "Volery project".into();
    schema
}

fn widen_definition(name: &str, definition: &mut Value, own_path: &str) {
    if let Some(choices) = definition.get_mut("enum").and_then(Value::as_array_mut) {
        let others: Vec<_> =
            choices.iter().filter_map(Value::as_str).flat_map(other_names).collect();
        choices.extend(others.into_iter().map(Value::from));
    } else if name == "Deferred" || name == "Secret" {
        definition["type"] = json!(["string", "number", "boolean"]);
    }
    let Some(Value::Object(mut fields)) = definition.get_mut("properties").map(Value::take) else {
        return;
    };
    if name == "Spec" {
        let older = json!({ "description": "An older spelling of `multiplexer.strict`.", "type": "boolean" });
        fields.insert(MULTIPLEXER_STRICT.into(), older);
    }
    let mut properties = Map::new();
    for (key, field) in fields {
        let short = Shorthand::of(name, &key).map(|short| match short {
            Shorthand::Item => field["items"].clone(),
            Shorthand::Commas => json!({ "type": "string" }),
            Shorthand::Field(_) => json!({ "$ref": "#/$defs/PaneBackend" }),
        });
        let mut field = widen(field);
        if let Some(branches) = field["anyOf"].as_array_mut() {
            branches.extend(short);
        }
        properties.extend(spellings(&key).into_iter().map(|spelling| (spelling, field.clone())));
    }
    if let Some(branches) = properties.get_mut("script").and_then(|s| s["anyOf"].as_array_mut()) {
        branches.push(json!({ "type": "string" }));
    }
    let profile = json!({ "anyOf": [{ "type": "object" }, { "$ref": "#/$defs/Indirect" }] });
    properties.insert(
        EXTENDS.into(),
        json!({
            "description": "Profiles to merge, from first to last, below the keys written here.",
            "anyOf": [{ "$ref": own_path }, profile, { "type": "array", "items": profile }],
        }),
    );
    definition["properties"] = properties.into();
    let required = definition.as_object_mut().and_then(|object| object.shift_remove("required"));
    // A nudge takes missing keys from the scheduler's defaults, and any section may take them from
    // `extends`.
    if let Some(required) = required.filter(|_| name != "BackoffNudge") {
        definition["anyOf"] = json!([{ "required": required }, { "required": [EXTENDS] }]);
    }
}

/// Lets an import or placeholder stand for a value, and for each of its items or entries.
fn widen(mut schema: Value) -> Value {
    let Some(object) = schema.as_object_mut() else { return schema };
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = object.get_mut(key) {
            *inner = widen(inner.take());
        }
    }
    if object.get("additionalProperties").is_some_and(Value::is_object) {
        // Among ids, `extends` is a list of profiles. Anything else is one more entry.
        let entry = &object["additionalProperties"];
        let extends = json!({ EXTENDS: { "anyOf": [{ "type": "array" }, entry] } });
        object.insert("properties".into(), extends);
    }
    let mut wide = Map::new();
    for key in ["description", "default"] {
        wide.extend(object.shift_remove_entry(key));
    }
    let is_text = schema["type"] == "string" || schema["type"][0] == "string";
    let other = match is_text {
        true => json!({ "type": ["number", "boolean", "null"] }),
        false => json!({ "$ref": "#/$defs/Indirect" }),
    };
    wide.insert("anyOf".into(), json!([schema, other]));
    wide.into()
}
