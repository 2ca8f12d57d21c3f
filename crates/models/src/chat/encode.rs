//! A request as a Chat Completions body.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use volery_spec::Preset;

use crate::names::{CallIds, legal_name};
use crate::{Request, Turn};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    stream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Declaration<'a>>>,
    messages: Vec<Message<'a>>,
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
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(crate) fn encode(
    request: &Request<'_>,
    preset: &Preset,
    options: &Map<String, Value>,
) -> Vec<u8> {
    let declarations = request.tools.iter().map(|tool| Function {
        function: Declaration {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
        },
    });
    let body = Body {
        settings: settings(preset, options, !request.tools.is_empty()),
        stream: true,
        tools: declarations.collect(),
        messages: messages(request),
    };
    // Writing strings and JSON values to memory cannot fail.
    serde_json::to_vec(&body).unwrap_or_default()
}

fn settings(preset: &Preset, options: &Map<String, Value>, has_tools: bool) -> Map<String, Value> {
    let own = [
        ("model", json!(preset.api_model.as_ref().or(preset.model.as_ref()))),
        ("stream_options", json!({"include_usage": true})),
        ("max_tokens", json!(preset.max_output_tokens)),
        ("temperature", json!(preset.temperature)),
        ("top_p", json!(preset.top_p)),
        ("top_k", json!(preset.top_k)),
        ("reasoning_effort", json!(preset.reasoning_effort)),
        ("tool_choice", json!(preset.tool_choice.filter(|_| has_tools))),
    ];
    let mut settings: Map<String, Value> =
        own.into_iter().map(|(key, value)| (key.into(), value)).collect();
    settings.extend(options.clone());
    settings.extend(preset.provider_options.clone());
    settings.retain(|key, value| {
        !value.is_null() && !matches!(key.as_str(), "stream" | "tools" | "messages")
    });
    settings
}

fn messages<'a>(request: &Request<'a>) -> Vec<Message<'a>> {
    let mut ids = CallIds::default();
    let mut messages = vec![Message::System { content: request.system }];
    for turn in request.turns {
        match turn {
            Turn::User(content) => messages.push(Message::User { content }),
            // Some servers reject an assistant message that holds nothing.
            Turn::Assistant(round) if round.reply().bytes() == 0 => {}
            Turn::Assistant(round) => {
                let (tool_calls, results): (Vec<_>, Vec<_>) = round
                    .calls()
                    .map(|(call, result)| {
                        let id = ids.next(&call.id);
                        let function =
                            Invocation { name: legal_name(&call.name), arguments: &call.arguments };
                        (
                            Call { id: id.clone(), function },
                            Message::Tool { tool_call_id: id, content: &result.text },
                        )
                    })
                    .unzip();
                messages.push(Message::Assistant { content: &round.reply().text, tool_calls });
                messages.extend(results);
            }
        }
    }
    messages
}
