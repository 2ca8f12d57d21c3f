//! JSON Schemas in the form that the OpenAPI document wants.

use aide::openapi::{MediaType, SchemaObject};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

/// The schema of a request, with every subschema inlined.
pub(super) fn request_schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    settings.into_generator().into_root_schema_for::<T>()
}

pub(super) fn media(json_schema: Schema) -> MediaType {
    let schema = SchemaObject { json_schema, example: None, external_docs: None };
    MediaType { schema: Some(schema), ..MediaType::default() }
}
