//! The built-in tools, as models see them. Each file here is declared by its line in the registry,
//! `crates/spec/src/tools/registry.rs`, and implements [`Arguments`] for the type that the line names.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use volery_spec::Tool;

use crate::arguments::{BadArguments, Parameters, unquoted};
use crate::invocation::{Arguments, Invocation};

/// A tool as a model is shown it.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolDefinition {
    pub name: String,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
}

pub fn definition(tool: Tool) -> ToolDefinition {
    let entry = entry(tool);
    let (description, parameters) = (entry.description(), entry.parameters());
    ToolDefinition { name: tool.wire_name(), description, parameters }
}

impl Invocation {
    pub fn parse(tool: Tool, arguments: &Value) -> Result<Self, BadArguments> {
        entry(tool).invocation(arguments)
    }
}

/// A tool's [`Parameters`], without their type.
trait RegistryEntry {
    fn description(&self) -> &'static str;
    fn parameters(&self) -> Value;
    fn invocation(&self, arguments: &Value) -> Result<Invocation, BadArguments>;
}

impl<T: Arguments> RegistryEntry for Parameters<T> {
    fn description(&self) -> &'static str {
        T::DESCRIPTION
    }

    fn parameters(&self) -> Value {
        in_fixed_order(self.shown(|_, depth| depth > 0))
    }

    fn invocation(&self, arguments: &Value) -> Result<Invocation, BadArguments> {
        let unquoted = unquoted(arguments);
        let arguments = unquoted.as_ref().unwrap_or(arguments);
        T::shorthand(arguments).unwrap_or_else(|| self.parse(arguments)?.invocation())
    }
}

macro_rules! modules_and_entries {
    (
        built_in {$(mod $file:ident {$(
            $tool:ident = $name:literal $(or $alias:literal)?, $arguments:ident, $($traits:expr),+;
        )+})*}
        for_tasks $task_tools:tt
    ) => {
        $(mod $file;)*

        /// A tool's schema is derived when it is first needed.
        fn entry(tool: Tool) -> &'static dyn RegistryEntry {
            match tool {
                $($(Tool::$tool => {
                    static ENTRY: LazyLock<Parameters<$file::$arguments>> =
                        LazyLock::new(Parameters::default);
                    &*ENTRY
                })+)*
            }
        }
    };
}

volery_spec::tool_registry!(modules_and_entries);

/// Gives every schema the same keys in the same order, however its type was declared.
fn in_fixed_order(mut schema: Value) -> Value {
    let mut ordered = Map::new();
    let is_object = schema["type"] == "object";
    for key in ["type", "enum", "items", "properties", "required", "description"] {
        let value = match (key, schema[key].take()) {
            ("required", Value::Null) if is_object => json!([]),
            ("properties", Value::Null) if is_object => json!({}),
            (_, Value::Null) => continue,
            ("items", item) => in_fixed_order(item),
            ("properties", Value::Object(all)) => {
                all.into_iter().map(|(name, property)| (name, in_fixed_order(property))).collect()
            }
            (_, value) => value,
        };
        ordered.insert(key.into(), value);
    }
    ordered.extend(is_object.then(|| ("additionalProperties".into(), false.into())));
    ordered.into()
}
