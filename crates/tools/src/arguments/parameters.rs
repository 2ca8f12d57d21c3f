//! The schema of a tool's arguments: in full for checking them, and trimmed for showing to a model.

use std::marker::PhantomData;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::check::{self, Result, bad, is_hidden, null_has_meaning};

/// What a tool takes, derived from the type `T` of its arguments. The default value is the only one.
pub struct Parameters<T> {
    schema: Value,
    arguments: PhantomData<fn() -> T>,
}

impl<T: JsonSchema> Default for Parameters<T> {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
        Self { schema, arguments: PhantomData }
    }
}

impl<T: DeserializeOwned> Parameters<T> {
    pub fn parse(&self, arguments: &Value) -> Result<T> {
        let checked = check::object(&self.schema, arguments)?;
        serde_path_to_error::deserialize(checked).or_else(|error| bad(error.to_string()))
    }

    /// The error for an argument that this call needs, although the schema does not require it.
    pub(crate) fn missing<U>(&self, name: &str) -> Result<U> {
        check::missing(&self.schema, name)
    }

    /// Only what helps a model to make the call, since every word is paid for in each request.
    /// `is_described` picks the properties that keep their descriptions, by name and depth.
    pub fn shown(&self, is_described: fn(&str, usize) -> bool) -> Value {
        let mut schema = self.schema.clone();
        trim(&mut schema, "", 0, is_described);
        schema
    }
}

fn trim(schema: &mut Value, name: &str, depth: usize, is_described: fn(&str, usize) -> bool) {
    let Value::Object(fields) = schema else { return };
    fields.retain(|key, value| match key.as_str() {
        "type" | "enum" | "items" | "properties" | "required" => true,
        "description" => is_described(name, depth),
        "additionalProperties" => *value != true,
        _ => false,
    });
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("type", types @ Value::Array(_)) if !null_has_meaning(name) => {
                *types = types[0].take()
            }
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("items" | "additionalProperties", inner) => trim(inner, name, depth + 1, is_described),
            ("properties", Value::Object(properties)) => {
                properties.retain(|_, property| !is_hidden(property));
                for (name, property) in properties {
                    trim(property, name, depth + 1, is_described);
                }
            }
            _ => {}
        }
    }
}
