//! A request as a Responses body.

use serde_json::{Value, json};
use volery_core::Image;

use super::ENCRYPTED_REASONING;
use crate::adapter::EncodeParams;
use crate::conversation::{CallWithResult, ConversationEntry, ModelEntry, data_url};
use crate::json::with;
use crate::message_list::MessageList;
use crate::native::{PartContent, ReplyPart};

const KEY: &str = "input";

pub(super) fn encode(
    EncodeParams { conversation, preset, workarounds, mut fields, cap }: EncodeParams<'_>,
    list: &mut MessageList,
) -> Vec<u8> {
    if let Some(Value::Array(include)) = fields.get_mut("include") {
        include.retain(|what| !workarounds.quirks.lacks_encryption || what != ENCRYPTED_REASONING);
    }
    fields.shift_remove(KEY);
    let mut body = Value::Object(fields);
    body["model"] = preset.api_id().into();
    body["stream"] = true.into();
    body["max_output_tokens"] = cap.into();
    body["instructions"] = conversation.system.into();
    // Strict mode, the default, would make every optional argument required.
    let tools = conversation.tools.iter().map(|tool| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": false,
        })
    });
    if tools.len() > 0 {
        body["tools"] = tools.collect();
    }
    list.body(&body, (KEY, None), conversation, |_, entry| match entry {
        ConversationEntry::User { text, images, .. } => {
            vec![json!({"type": "message", "role": "user", "content": content(text, images)})]
        }
        ConversationEntry::Model(model_entry) => {
            output(model_entry).into_iter().chain(model_entry.calls.iter().map(result)).collect()
        }
    })
}

fn output(model_entry: &ModelEntry<'_>) -> Vec<Value> {
    let item = |&ReplyPart { piece, fields }: &ReplyPart<'_>| match piece {
        PartContent::Text("") => None,
        // An item that has an id must be whole. One without is taken as plain history.
        PartContent::Text(text) if fields.is_some_and(|fields| fields.contains_key("id")) => {
            let content = [json!({"type": "output_text", "text": text, "annotations": []})];
            let message = json!({"type": "message", "role": "assistant", "status": "completed", "content": content});
            Some(with(message, fields))
        }
        PartContent::Text(text) => {
            Some(with(json!({"type": "message", "role": "assistant", "content": text}), fields))
        }
        PartContent::Call(index) => {
            let CallWithResult { id, name, arguments, .. } = &model_entry.calls[index];
            Some(with(
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
                fields,
            ))
        }
        PartContent::Thought(_) | PartContent::Opaque => fields.map(|item| item.clone().into()),
    };
    let mut items: Vec<_> = model_entry.parts().iter().filter_map(item).collect();
    // Reasoning is rejected without the item that it led to.
    while model_entry.truncated && items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

fn result(call: &CallWithResult<'_>) -> Value {
    let output = content(&call.result, call.image.as_slice());
    json!({"type": "function_call_output", "call_id": call.id, "output": output})
}

fn content(text: &str, images: &[&Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let images = images.iter().map(
        |image| json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"}),
    );
    [json!({"type": "input_text", "text": text})].into_iter().chain(images).collect()
}
