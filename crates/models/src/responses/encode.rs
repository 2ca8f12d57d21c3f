//! A request as a Responses body.

use serde_json::{Value, json};

use super::ENCRYPTED_REASONING;
use crate::adapter::{Order, with};
use crate::conversation::{Answered, Entry, Said, data_url};
use crate::memo::List;
use crate::native::{Part, Piece};

const KEY: &str = "input";

pub(super) fn encode(
    Order { conversation, preset, lessons, mut fields, cap }: Order<'_>,
    list: &mut List,
) -> Vec<u8> {
    if let Some(Value::Array(include)) = fields.get_mut("include") {
        include.retain(|what| !lessons.quirks.lacks_encryption || what != ENCRYPTED_REASONING);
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
        Entry::User { text, .. } => {
            vec![json!({"type": "message", "role": "user", "content": text})]
        }
        Entry::Model(said) => {
            output(said).into_iter().chain(said.calls.iter().map(result)).collect()
        }
    })
}

fn output(said: &Said<'_>) -> Vec<Value> {
    let item = |&Part { piece, fields }: &Part<'_>| match piece {
        Piece::Text("") => None,
        // An item that has an id must be whole. One without is taken as plain history.
        Piece::Text(text) if fields.is_some_and(|fields| fields.contains_key("id")) => {
            let content = [json!({"type": "output_text", "text": text, "annotations": []})];
            let message = json!({"type": "message", "role": "assistant", "status": "completed", "content": content});
            Some(with(message, fields))
        }
        Piece::Text(text) => {
            Some(with(json!({"type": "message", "role": "assistant", "content": text}), fields))
        }
        Piece::Call(index) => {
            let Answered { id, name, arguments, .. } = &said.calls[index];
            Some(with(
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
                fields,
            ))
        }
        Piece::Thought(_) | Piece::Opaque => fields.map(|item| item.clone().into()),
    };
    let mut items: Vec<_> = said.parts().iter().filter_map(item).collect();
    // Reasoning is rejected without the item that it led to.
    while said.truncated && items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

fn result(call: &Answered<'_>) -> Value {
    let output = match call.image {
        None => json!(call.result),
        Some(image) => json!([
            {"type": "input_text", "text": call.result},
            {"type": "input_image", "image_url": data_url(image), "detail": "auto"},
        ]),
    };
    json!({"type": "function_call_output", "call_id": call.id, "output": output})
}
