//! What a pack's handler returns.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// What a handler returned.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct PackResult {
    pub output: String,
    pub title: Option<String>,
    pub metadata: Option<Value>,
}

impl From<Value> for PackResult {
    /// Whatever is not `{output, title, metadata}` is all output.
    fn from(mut value: Value) -> Self {
        let text = |value| match value {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        };
        let is_known = |key: &String| ["output", "title", "metadata"].contains(&key.as_str());
        let is_result = value.as_object().is_some_and(|keys| keys.keys().all(is_known));
        let mut take = |key| value.get_mut(key).filter(|_| is_result).map(Value::take);
        match take("output") {
            Some(output) => Self {
                output: text(output),
                title: take("title").map(text),
                metadata: take("metadata"),
            },
            None => Self { output: text(value), ..Self::default() },
        }
    }
}
