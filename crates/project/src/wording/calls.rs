//! The arguments of a model's call, or what it is told if they cannot be read.

use serde_json::Value;
use volery_core::ToolCall;
use volery_spec::ToolError;

pub const CUT_OFF: &str = "your reply was cut off inside this call's arguments, so it did not run. \
                       Make the call again with less in it, or split the work over several calls";

/// A call's arguments. Broken JSON is never repaired: half a command can be worse than none.
pub fn arguments(call: &ToolCall) -> Result<Value, ToolError> {
    match call.arguments.trim() {
        "" | "null" => Ok(Value::Object(serde_json::Map::new())),
        json => serde_json::from_str(json).map_err(|error| match error.is_eof() {
            true => CUT_OFF.into(),
            false => format!("the arguments are not valid JSON ({error}), so the call did not run")
                .into(),
        }),
    }
}
