//! A request as a `generateContent` body.

use serde_json::{Value, json};
use volery_core::Image;

use super::{STAND_IN_SIGNATURE, is_before_3};
use crate::ToolSchema;
use crate::adapter::{Order, with};
use crate::conversation::{Answered, Entry, Said};
use crate::memo::List;
use crate::native::{Part, Piece};
use crate::settings::merge;

const KEY: &str = "contents";

pub(super) fn encode(
    Order { conversation, preset, mut fields, cap, .. }: Order<'_>,
    list: &mut List,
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

fn contents(entry: &Entry<'_>, nests_images: bool) -> Vec<Value> {
    let mut contents = Vec::new();
    let mut add = |role: &str, parts: Vec<Value>| {
        if !parts.is_empty() {
            contents.push(Value::from_iter([("role", Value::from(role)), ("parts", parts.into())]));
        }
    };
    match entry {
        Entry::User { text, .. } => add("user", vec![json!({"text": text})]),
        Entry::Model(said) => {
            add("model", model_parts(said));
            add("user", said.calls.iter().map(|call| response(call, nests_images)).collect());
            let apart = said.calls.iter().filter(|_| !nests_images);
            let apart = apart.filter_map(|call| {
                let image = inline(call.image?);
                Some([json!({"text": call.caption()}), image])
            });
            add("user", apart.flatten().collect());
        }
    }
    contents
}

/// `parameters` takes only a subset of JSON Schema. This field takes all but `$schema`.
fn declaration(tool: &ToolSchema) -> Value {
    let mut schema = json!(tool.parameters);
    if let Some(schema) = schema.as_object_mut() {
        schema.shift_remove("$schema");
    }
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema})
}

fn model_parts(said: &Said<'_>) -> Vec<Value> {
    let part = |&Part { piece, fields }: &Part<'_>| {
        let part = match piece {
            Piece::Text("") | Piece::Thought("") if fields.is_none() => return None,
            Piece::Text(text) => json!({"text": text}),
            Piece::Thought(text) => json!({"text": text, "thought": true}),
            Piece::Call(index) => {
                let call = &said.calls[index];
                let mut part =
                    json!({"functionCall": addressed(call, "args", call.parsed_arguments())});
                // Gemini signs only the first of parallel calls, and demands that one back.
                if index == 0 {
                    part["thoughtSignature"] = STAND_IN_SIGNATURE.into();
                }
                part
            }
            Piece::Opaque => json!({}),
        };
        Some(with(part, fields))
    };
    said.parts().iter().filter_map(part).collect()
}

fn response(call: &Answered<'_>, nests_images: bool) -> Value {
    let key = if call.failed { "error" } else { "output" };
    let mut response = addressed(call, "response", json!({key: call.result}));
    if let Some(image) = call.image.filter(|_| nests_images) {
        response["parts"] = vec![inline(image)].into();
    }
    Value::from_iter([("functionResponse", response)])
}

/// A call with no id is matched to its response by order.
fn addressed(call: &Answered<'_>, key: &str, value: Value) -> Value {
    let id = (!call.is_anonymous).then(|| ("id", json!(call.id)));
    id.into_iter().chain([("name", json!(call.name)), (key, value)]).collect()
}

fn inline(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}})
}
