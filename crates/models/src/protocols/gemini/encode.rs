//! A request as a `generateContent` body.

use serde_json::{Value, json};
use volery_core::Image;

use super::{STAND_IN_SIGNATURE, is_before_3};
use crate::ToolSchema;
use crate::adapter::EncodeParams;
use crate::conversation::{CallWithResult, ConversationEntry, ModelEntry};
use crate::json::{merge, with};
use crate::message_list::MessageList;
use crate::native::{PartContent, ReplyPart};

const KEY: &str = "contents";

pub(super) fn encode(
    EncodeParams { conversation, preset, mut fields, cap, .. }: EncodeParams<'_>,
    list: &mut MessageList,
) -> Vec<u8> {
    merge(&mut fields, json!({"generationConfig": {"maxOutputTokens": cap}}));
    fields.shift_remove(KEY);
    let mut body = Value::Object(fields);
    if !conversation.system.is_empty() {
        body["systemInstruction"] = json!({"parts": [{"text": conversation.system}]});
    }
    if !conversation.tools.is_empty() {
        let declarations: Vec<_> = conversation.tools.iter().map(declaration).collect();
        body["tools"] = json!([{"functionDeclarations": declarations}]);
    }
    let nests_images = !is_before_3(preset.api_id());
    list.body(&body, (KEY, None), conversation, |_, entry| contents(entry, nests_images))
}

fn contents(entry: &ConversationEntry<'_>, nests_images: bool) -> Vec<Value> {
    let mut contents = Vec::new();
    let mut add = |role: &str, parts: Vec<Value>| {
        if !parts.is_empty() {
            contents.push(Value::from_iter([("role", Value::from(role)), ("parts", parts.into())]));
        }
    };
    match entry {
        ConversationEntry::User { text, images, .. } => {
            let images = images.iter().copied().map(inline);
            add("user", [json!({"text": text})].into_iter().chain(images).collect())
        }
        ConversationEntry::Model(model_entry) => {
            add("model", model_parts(model_entry));
            add(
                "user",
                model_entry.calls.iter().map(|call| response(call, nests_images)).collect(),
            );
            let apart = model_entry.calls.iter().filter(|_| !nests_images);
            let apart = apart.filter_map(|call| {
                let image = inline(call.image?);
                Some([json!({"text": call.caption()}), image])
            });
            add("user", apart.flatten().collect());
        }
    }
    contents
}

/// Uses `parametersJsonSchema`, which takes any JSON Schema without `$schema`. The `parameters`
/// field takes only a subset.
fn declaration(tool: &ToolSchema) -> Value {
    let mut schema = json!(tool.parameters);
    if let Some(schema) = schema.as_object_mut() {
        schema.shift_remove("$schema");
    }
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema})
}

fn model_parts(model_entry: &ModelEntry<'_>) -> Vec<Value> {
    let part = |&ReplyPart { piece, fields }: &ReplyPart<'_>| {
        let part = match piece {
            PartContent::Text("") | PartContent::Thought("") if fields.is_none() => return None,
            PartContent::Text(text) => json!({"text": text}),
            PartContent::Thought(text) => json!({"text": text, "thought": true}),
            PartContent::Call(index) => {
                let call = &model_entry.calls[index];
                let mut part =
                    json!({"functionCall": addressed(call, "args", call.parsed_arguments())});
                // Gemini signs only the first of parallel calls, and demands that one back.
                if index == 0 {
                    part["thoughtSignature"] = STAND_IN_SIGNATURE.into();
                }
                part
            }
            PartContent::Opaque => json!({}),
        };
        Some(with(part, fields))
    };
    model_entry.parts().iter().filter_map(part).collect()
}

fn response(call: &CallWithResult<'_>, nests_images: bool) -> Value {
    let key = if call.failed { "error" } else { "output" };
    let mut response = addressed(call, "response", json!({key: call.result}));
    if let Some(image) = call.image.filter(|_| nests_images) {
        response["parts"] = vec![inline(image)].into();
    }
    Value::from_iter([("functionResponse", response)])
}

/// A call with no id is matched to its response by order.
fn addressed(call: &CallWithResult<'_>, key: &str, value: Value) -> Value {
    let id = (!call.is_anonymous).then(|| ("id", json!(call.id)));
    id.into_iter().chain([("name", json!(call.name)), (key, value)]).collect()
}

fn inline(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}})
}
