//! A request as a Chat Completions body.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use volery_core::Image;
use volery_spec::{Preset, ReasoningField};

use super::decode::is_prose;
use super::{DETAILS, FIELD, SAME_TEXT};
use crate::adapter::EncodeParams;
use crate::conversation::{ConversationEntry, ModelEntry, data_url};
use crate::json::Fields;
use crate::message_list::MessageList;
use crate::native::PartContent;
use crate::protocols::gemini::STAND_IN_SIGNATURE;

/// The request body without its messages.
#[derive(Serialize)]
struct BodyFields<'a> {
    #[serde(flatten)]
    fields: Fields,
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Declaration<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<T> {
    function: T,
}

#[derive(Serialize)]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    #[serde(rename = "user")]
    Images {
        content: Vec<Value>,
    },
    Assistant {
        content: &'a str,
        #[serde(flatten)]
        native: Fields,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<WireCall<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireCall<'a> {
    id: &'a str,
    function: WireFunction<'a>,
    #[serde(flatten)]
    native: Fields,
}

#[derive(Serialize)]
struct WireFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn encode(mut params: EncodeParams<'_>, list: &mut MessageList) -> Vec<u8> {
    let declarations = params.conversation.tools.iter().map(|tool| Function {
        function: Declaration {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
        },
    });
    let mut fields = std::mem::take(&mut params.fields);
    let cap_name = if params.workarounds.quirks.has_new_cap_name {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    fields.insert(cap_name.into(), params.cap.into());
    let (conversation, tools) = (params.conversation, declarations.collect());
    let head = BodyFields { fields, model: params.preset.api_id(), stream: true, tools };
    let system = WireMessage::System { content: conversation.system };
    list.body(&head, ("messages", Some(system)), conversation, |_, entry| match entry {
        ConversationEntry::User { text, images, follows_result } => {
            let bridge = bridge(&params).filter(|_| *follows_result);
            let message = if images.is_empty() {
                WireMessage::User { content: text }
            } else {
                let words = [json!({"type": "text", "text": text})].into_iter();
                WireMessage::Images {
                    content: words.chain(images.iter().copied().map(image_part)).collect(),
                }
            };
            bridge.into_iter().chain([message]).collect()
        }
        ConversationEntry::Model(model_entry) => round(model_entry, &params),
    })
}

/// Returns the assistant message that a strict server requires between a tool result and a user
/// message.
fn bridge<'a>(params: &EncodeParams<'_>) -> Option<WireMessage<'a>> {
    let (native, tool_calls) = Default::default();
    let noted = WireMessage::Assistant { content: "Noted.", native, tool_calls };
    params.workarounds.quirks.is_strict.then_some(noted)
}

fn round<'a>(model_entry: &'a ModelEntry<'a>, params: &EncodeParams<'_>) -> Vec<WireMessage<'a>> {
    let mut messages = vec![assistant(model_entry, params)];
    let calls = model_entry.calls.iter();
    messages.extend(
        calls
            .clone()
            .map(|call| WireMessage::Tool { tool_call_id: &call.id, content: &call.result }),
    );
    // A tool message can hold only text, so the images follow in a user message.
    let images = calls.filter_map(|call| {
        let image = image_part(call.image?);
        Some([json!({"type": "text", "text": call.caption()}), image])
    });
    let content: Vec<_> = images.flatten().collect();
    if !content.is_empty() {
        messages.extend(bridge(params).into_iter().chain([WireMessage::Images { content }]));
    }
    messages
}

fn image_part(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": data_url(image)}})
}

fn assistant<'a>(model_entry: &'a ModelEntry<'a>, params: &EncodeParams<'_>) -> WireMessage<'a> {
    let quirks = params.workarounds.quirks;
    let calls = model_entry.calls.iter().map(|call| WireCall {
        id: &call.id,
        function: WireFunction { name: &call.name, arguments: call.arguments },
        native: Fields::new(),
    });
    let (mut tool_calls, mut native) = (calls.collect::<Vec<_>>(), Fields::new());
    for (piece, fields) in
        model_entry.native.iter().filter_map(|part| Some((part.piece, part.fields?)))
    {
        match piece {
            PartContent::Call(index) => tool_calls[index].native.clone_from(fields),
            PartContent::Thought(_) if quirks.takes_no_reasoning => {}
            PartContent::Thought(text) => {
                native.extend(reasoning(text, fields, model_entry.truncated, params.preset));
            }
            PartContent::Text(_) | PartContent::Opaque => native.extend(fields.clone()),
        }
    }
    if let Some(first) = tool_calls.first_mut() {
        if quirks.needs_reasoning {
            // Some servers take an empty text for a missing one.
            native.entry("reasoning_content").or_insert(" ".into());
        }
        if quirks.needs_signatures {
            let stand_in = json!({"google": {"thought_signature": STAND_IN_SIGNATURE}});
            first.native.entry("extra_content").or_insert(stand_in);
        }
    }
    WireMessage::Assistant { content: model_entry.text, native, tool_calls }
}

fn reasoning(text: &str, stored: &Fields, truncated: bool, preset: &Preset) -> Fields {
    let came_in = stored.get(FIELD).and_then(Value::as_str);
    let is_meant = preset.reasoning_field_from.as_deref().is_none_or(|from| came_in == Some(from));
    let name = match preset.reasoning_field.as_ref().filter(|_| is_meant) {
        Some(ReasoningField::Off(_)) => return Fields::new(),
        Some(ReasoningField::Named(name)) => Some(name.as_str()),
        None => came_in,
    };
    let mut fields = Fields::new();
    fields.extend(name.filter(|_| !text.is_empty()).map(|name| (name.into(), text.into())));
    let mut details = stored.get(DETAILS).and_then(Value::as_array).cloned().unwrap_or_default();
    // If the output limit cut a block off before its signature, the block cannot be sent back.
    details
        .retain(|it| !truncated || it["type"] != "reasoning.text" || it["signature"].is_string());
    for (key, value) in details.iter_mut().filter_map(Value::as_object_mut).flatten() {
        if is_prose(key) && *value == SAME_TEXT {
            *value = text.into();
        }
    }
    if !details.is_empty() {
        fields.insert(DETAILS.into(), details.into());
    }
    fields
}
