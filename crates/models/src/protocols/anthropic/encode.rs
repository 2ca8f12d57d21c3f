//! A request as a Messages body.

use serde_json::{Value, json};
use volery_core::Image;

use crate::adapter::EncodeParams;
use crate::conversation::{CallWithResult, ConversationEntry, ModelEntry};
use crate::json::{Fields, with};
use crate::message_list::MessageList;
use crate::native::{PartContent, ReplyPart};

const MIN_BUDGET: u64 = 1024;
const KEY: &str = "messages";

pub(super) fn encode(
    EncodeParams { conversation, preset, mut fields, cap, .. }: EncodeParams<'_>,
    list: &mut MessageList,
) -> Vec<u8> {
    let marker = fields.shift_remove("cache_control");
    fields.shift_remove(KEY);
    fit_thinking(&mut fields, cap, conversation.state.run_lacks_reasoning);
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

    let marked = |block: Option<&mut Value>| {
        if let Some((block, marker)) = block.zip(marker.as_ref()) {
            block["cache_control"] = marker.clone();
        }
    };
    if !conversation.system.trim().is_empty() {
        let mut system = text_block(conversation.system);
        marked(Some(&mut system));
        body["system"] = vec![system].into();
    }
    // The server looks only 20 blocks back from a breakpoint, and one round can add more. So the end
    // of the last request is marked as well as the end of this one.
    let ends = [conversation.end_of_last_request(), conversation.entries.len().checked_sub(1)];
    list.body(&body, (KEY, None), conversation, |index, entry| {
        let mut messages = messages(entry);
        let last = messages.last_mut().filter(|_| ends.contains(&Some(index)));
        marked(last.and_then(|(_, blocks)| blocks.last_mut()));
        let message = |(role, blocks): (&str, Vec<Value>)| {
            Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
        };
        messages.into_iter().map(message).collect()
    })
}

/// Consecutive messages of one role are left for the server to join. Joining them here would change
/// a message that was already sent, and so miss the cache.
fn messages(entry: &ConversationEntry<'_>) -> Vec<(&'static str, Vec<Value>)> {
    match entry {
        ConversationEntry::User { text, images, .. } => {
            let images = images.iter().copied().map(image_block);
            vec![("user", images.chain([text_block(text)]).collect())]
        }
        ConversationEntry::Model(model_entry) => {
            let blocks =
                model_entry.parts().iter().filter_map(|part| block(part, model_entry)).collect();
            let results = model_entry.calls.iter().map(result);
            let results = (results.len() > 0).then(|| ("user", results.collect()));
            [("assistant", blocks)].into_iter().chain(results).collect()
        }
    }
}

/// A thinking budget must be below the cap, and cannot start in the middle of a run of tool calls.
fn fit_thinking(fields: &mut Fields, cap: u32, run_lacks_reasoning: bool) {
    let Some(budget) = fields.get_mut("thinking").and_then(|it| it.get_mut("budget_tokens")) else {
        return;
    };
    let cap = u64::from(cap);
    let fitted = budget.as_u64().filter(|budget| *budget < cap).unwrap_or(cap / 4 * 3);
    *budget = fitted.into();
    if fitted < MIN_BUDGET || run_lacks_reasoning {
        fields.shift_remove("thinking");
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image_block(image: &Image) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
}

fn block(
    &ReplyPart { piece, fields }: &ReplyPart<'_>,
    model_entry: &ModelEntry<'_>,
) -> Option<Value> {
    match piece {
        PartContent::Text(text) => (!text.trim().is_empty()).then(|| text_block(text)),
        // Thinking that was cut off has no signature, so it cannot be sent back.
        PartContent::Thought(text) => {
            fields.map(|_| with(json!({"type": "thinking", "thinking": text}), fields))
        }
        PartContent::Call(index) => {
            let call = &model_entry.calls[index];
            Some(
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments()}),
            )
        }
        PartContent::Opaque => fields.map(|block| block.clone().into()),
    }
}

fn result(call: &CallWithResult<'_>) -> Value {
    let text = text_block(if call.result.trim().is_empty() { "[no output]" } else { &call.result });
    let image = call.image.map(image_block);
    let mut result = json!({"type": "tool_result", "tool_use_id": call.id});
    result["content"] = [text].into_iter().chain(image).collect();
    if call.failed {
        result["is_error"] = true.into();
    }
    result
}
