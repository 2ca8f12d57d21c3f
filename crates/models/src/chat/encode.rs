//! A request as a Chat Completions body.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use volery_spec::{Preset, ReasoningField};

use super::decode::is_prose;
use super::{DETAILS, FIELD, SAME_TEXT};
use crate::adapter::{Fields, Order};
use crate::conversation::{Entry, Said, data_url};
use crate::gemini::STAND_IN_SIGNATURE;
use crate::memo::List;
use crate::native::Piece;

/// All but the messages.
#[derive(Serialize)]
struct Head<'a> {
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
enum Message<'a> {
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
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(flatten)]
    native: Fields,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn encode(mut order: Order<'_>, list: &mut List) -> Vec<u8> {
    let declarations = order.conversation.tools.iter().map(|tool| Function {
        function: Declaration {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
        },
    });
    let mut fields = std::mem::take(&mut order.fields);
    let cap_name =
        if order.lessons.quirks.has_new_cap_name { "max_completion_tokens" } else { "max_tokens" };
    fields.insert(cap_name.into(), order.cap.into());
    let (conversation, tools) = (order.conversation, declarations.collect());
    let head = Head { fields, model: order.preset.api_id(), stream: true, tools };
    let system = Message::System { content: conversation.system };
    list.body(&head, ("messages", Some(system)), conversation, |_, entry| match entry {
        Entry::User { text, follows_result } => {
            let bridge = bridge(&order).filter(|_| *follows_result);
            bridge.into_iter().chain([Message::User { content: text }]).collect()
        }
        Entry::Model(said) => round(said, &order),
    })
}

/// What a strict server wants between a result and a message of the user's.
fn bridge<'a>(order: &Order<'_>) -> Option<Message<'a>> {
    let (native, tool_calls) = Default::default();
    let noted = Message::Assistant { content: "Noted.", native, tool_calls };
    order.lessons.quirks.is_strict.then_some(noted)
}

fn round<'a>(said: &'a Said<'a>, order: &Order<'_>) -> Vec<Message<'a>> {
    let mut messages = vec![assistant(said, order)];
    let calls = said.calls.iter();
    messages.extend(
        calls.clone().map(|call| Message::Tool { tool_call_id: &call.id, content: &call.result }),
    );
    // A tool's message can hold only text.
    let images = calls.filter_map(|call| {
        let image = json!({"type": "image_url", "image_url": {"url": data_url(call.image?)}});
        Some([json!({"type": "text", "text": call.caption()}), image])
    });
    let content: Vec<_> = images.flatten().collect();
    if !content.is_empty() {
        messages.extend(bridge(order).into_iter().chain([Message::Images { content }]));
    }
    messages
}

fn assistant<'a>(said: &'a Said<'a>, order: &Order<'_>) -> Message<'a> {
    let quirks = order.lessons.quirks;
    let calls = said.calls.iter().map(|call| Call {
        id: &call.id,
        function: Invocation { name: &call.name, arguments: call.arguments },
        native: Fields::new(),
    });
    let (mut tool_calls, mut native) = (calls.collect::<Vec<_>>(), Fields::new());
    for (piece, fields) in said.native.iter().filter_map(|part| Some((part.piece, part.fields?))) {
        match piece {
            Piece::Call(index) => tool_calls[index].native.clone_from(fields),
            Piece::Thought(_) if quirks.takes_no_reasoning => {}
            Piece::Thought(text) => {
                native.extend(reasoning(text, fields, said.truncated, order.preset));
            }
            Piece::Text(_) | Piece::Opaque => native.extend(fields.clone()),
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
    Message::Assistant { content: said.text, native, tool_calls }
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
    // The output limit may have come before a block's signature.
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
