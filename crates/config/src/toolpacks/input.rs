//! Validates a call's arguments against an `inputSchema`. A schema can refer to nothing outside
//! itself.

use boon::{CompileError, Compiler, Draft, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::{Value, json};
use volery_spec::Invalid;
use volery_spec::text::one_line;

const ADDRESS: &str = "file:///inputSchema";
const MAX_FAULTS: usize = 8;

/// The error names each argument that does not fit, and why.
pub fn check_input(schema: &Value, input: &Value) -> Result<(), Invalid> {
    let (schemas, index) =
        compile(schema).or_else(|_| compile(&without_foreign_patterns(schema)))?;
    schemas.validate(input, index).map_err(|error| faults(&error).into())
}

/// Returns whether the whole schema can be checked, or why none of it can.
pub fn is_fully_usable(schema: &Value) -> Result<bool, Invalid> {
    compile(schema)
        .map(|_| true)
        .or_else(|_| compile(&without_foreign_patterns(schema)).map(|_| false))
}

/// Tries two drafts of JSON Schema, because schemas seldom say which they follow.
fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), Invalid> {
    let under = |draft| {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.set_default_draft(draft);
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.add_resource(ADDRESS, schema.clone()).map_err(|error| error.to_string())?;
        match compiler.compile(ADDRESS, &mut schemas) {
            Ok(index) => Ok((schemas, index)),
            Err(CompileError::ValidationError { src, .. }) => Err(faults(&src)),
            Err(CompileError::LoadUrlError { .. } | CompileError::UnsupportedUrlScheme { .. }) => {
                Err("a `$ref` or `$schema` leads outside it".to_owned())
            }
            Err(other) => Err(one_line(&format!("{other:#}").replace(ADDRESS, ""), 300)),
        }
    };
    Ok(under(Draft::V2020_12).or_else(|error| under(Draft::V7).map_err(|_| error))?)
}

/// Drops the patterns that only JavaScript can run, such as those that look ahead.
fn without_foreign_patterns(schema: &Value) -> Value {
    match schema {
        Value::Object(keys) => (keys.iter())
            .filter(|(key, value)| {
                *key != "pattern"
                    || !value.is_string()
                    || compile(&json!({"pattern": value})).is_ok()
            })
            .map(|(key, value)| (key.clone(), without_foreign_patterns(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_foreign_patterns).collect(),
        other => other.clone(),
    }
}

fn faults(error: &ValidationError<'_, '_>) -> String {
    let (mut pending, mut found) = (vec![error], Vec::new());
    while let Some(error) = pending.pop().filter(|_| found.len() < MAX_FAULTS) {
        pending.extend(error.causes.iter().rev());
        if error.causes.is_empty() {
            let fault = match error.instance_location.to_string().strip_prefix('/') {
                Some(location) => format!("`{location}`: {}", error.kind),
                None => error.kind.to_string(),
            };
            found.push(one_line(&fault, 300));
        }
    }
    found.join("; ")
}
