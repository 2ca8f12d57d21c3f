//! Events of a Chat Completions stream.

use serde_json::{Value, json};

pub fn text_event(text: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {"content": text}}]})
}

/// `piece` is one entry of `tool_calls`.
pub fn call_event(piece: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": {"tool_calls": [piece]}}]})
}

pub fn finish_event(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
}
