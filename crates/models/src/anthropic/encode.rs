//! A request as a Messages body.

use serde_json::{Value, json};

use crate::adapter::{Fields, Order, to_bytes, with};
use crate::conversation::{Answered, Entry, Said};
use crate::native::{Part, Piece};

const LEAST_BUDGET: u64 = 1024;

pub(super) fn encode(Order { conversation, preset, mut fields, cap, .. }: Order<'_>) -> Vec<u8> {
    let marker = fields.shift_remove("cache_control");
    fit_thinking(&mut fields, cap, &conversation.entries);
    if let Some(Value::Object(choice)) = fields.get_mut("tool_choice") {
        choice.entry("type").or_insert("auto".into());
    }
    let mut body = Value::Object(fields);
    body["model"] = preset.api_id().into();
    body["stream"] = true.into();
    body["max_tokens"] = cap.into();
    let tools = conversation.tools.iter().map(|tool| {
        json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
    });
    if tools.len() > 0 {
        body["tools"] = tools.collect();
    }

    // The server joins messages of one role. Joining them here would change one already sent.
    let mut messages = Vec::new();
    let mut previous_end = None;
    for entry in &conversation.entries {
        match entry {
            Entry::User(text) => messages.push(("user", vec![text_block(text)])),
            Entry::Model(said) => {
                previous_end = messages.len().checked_sub(1);
                messages.push((
                    "assistant",
                    said.parts().iter().filter_map(|part| block(part, said)).collect(),
                ));
                if !said.calls.is_empty() {
                    messages.push(("user", said.calls.iter().map(result).collect()));
                }
            }
        }
    }
    let mut system =
        (!conversation.system.trim().is_empty()).then(|| text_block(conversation.system));
    if let Some(marker) = marker {
        // The server looks only 20 blocks back from a breakpoint, and one round can add more. So
        // the end of the last request is marked as well as the end of this one.
        let ends = [previous_end, messages.len().checked_sub(1)];
        let marked =
            messages.iter_mut().enumerate().filter(|(place, _)| ends.contains(&Some(*place)));
        for block in marked.filter_map(|(_, (_, blocks))| blocks.last_mut()).chain(&mut system) {
            block["cache_control"] = marker.clone();
        }
    }
    if let Some(system) = system {
        body["system"] = vec![system].into();
    }
    let message = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    };
    body["messages"] = messages.into_iter().map(message).collect();
    to_bytes(&body)
}

/// A thinking budget must be below the cap, and cannot start in the middle of a run of tool calls.
fn fit_thinking(fields: &mut Fields, cap: u32, entries: &[Entry<'_>]) {
    let Some(budget) = fields.get_mut("thinking").and_then(|it| it.get_mut("budget_tokens")) else {
        return;
    };
    let cap = u64::from(cap);
    let fitted = budget.as_u64().filter(|budget| *budget < cap).unwrap_or(cap / 4 * 3);
    *budget = fitted.into();
    let run = entries.iter().rev().map_while(|entry| match entry {
        Entry::Model(said) => Some(said),
        Entry::User(_) => None,
    });
    if fitted < LEAST_BUDGET || run.last().is_some_and(|first| first.native.is_empty()) {
        fields.shift_remove("thinking");
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn block(&Part { piece, fields }: &Part<'_>, said: &Said<'_>) -> Option<Value> {
    match piece {
        Piece::Text(text) => (!text.trim().is_empty()).then(|| text_block(text)),
        // One that was cut off has no signature.
        Piece::Thought(text) => {
            fields.map(|_| with(json!({"type": "thinking", "thinking": text}), fields))
        }
        Piece::Call(index) => {
            let call = &said.calls[index];
            Some(
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments()}),
            )
        }
        Piece::Opaque => fields.map(|block| block.clone().into()),
    }
}

fn result(call: &Answered<'_>) -> Value {
    let text = text_block(if call.result.trim().is_empty() { "[no output]" } else { &call.result });
    let image = call.image.map(|image| {
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
    });
    let mut result = json!({"type": "tool_result", "tool_use_id": call.id});
    result["content"] = [text].into_iter().chain(image).collect();
    if call.failed {
        result["is_error"] = true.into();
    }
    result
}
