//! Holds a task's result to its JSON Schema.

use serde_json::Value;
use volery_config::toolpacks::check_input;
use volery_spec::StepFailure;

/// The result as JSON, or what to tell the agent. The result is the report's message, or else its
/// payload.
pub(super) fn conforming(
    schema: &str,
    message: &str,
    payload: Option<&str>,
) -> Result<String, StepFailure> {
    let schema: Value = serde_json::from_str(schema).unwrap_or_default();
    let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
    let candidates = parse(unfenced(message)).into_iter().chain(payload.and_then(parse));
    let mut why = None;
    for candidate in candidates {
        match check_input(&schema, &candidate) {
            Ok(()) => return Ok(candidate.to_string()),
            Err(faults) => why = why.or(Some(format!("it does not fit the schema: {faults}"))),
        }
    }
    Err(format!(
        "Not complete, because the result must be JSON that fits the task's schema, and {}. Report \
         again, with only that JSON as the message.",
        why.unwrap_or("it is not JSON".into())
    )
    .into())
}

/// Models often put JSON in a Markdown code block.
fn unfenced(text: &str) -> &str {
    let inner = text.trim().strip_prefix("```").and_then(|it| it.strip_suffix("```"));
    inner.map_or(text, |inner| inner.trim_start_matches("json"))
}
