//! The four wire protocols, as far as a test needs to answer in them and to judge a request.

use std::collections::HashSet;

use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

/// A reply that reasons, speaks and then calls. It counts 100 tokens in and 10 out.
#[derive(Debug, Clone, Default)]
pub struct SignedReply<'a> {
    pub signature: &'a str,
    pub text: &'a str,
    /// Each call's id, name and arguments.
    pub calls: Vec<(&'a str, &'a str, Value)>,
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    pub(crate) fn of(path: &str) -> Self {
        match path {
            _ if path.contains(":streamGenerateContent") => Self::Gemini,
            _ if path.ends_with("/responses") => Self::Responses,
            _ if path.ends_with("/messages") => Self::Anthropic,
            _ => Self::Chat,
        }
    }

    /// The provider's `type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "openai-compatible",
            Self::Responses => "openai",
            Self::Anthropic => "anthropic",
            Self::Gemini => "google",
        }
    }

    /// The field of a request that holds the conversation.
    pub fn history(self) -> &'static str {
        match self {
            Self::Chat | Self::Anthropic => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }

    pub(crate) fn events(self, reply: &SignedReply<'_>) -> Vec<Value> {
        let SignedReply { signature, text, calls } = reply;
        let calls = calls.iter();
        match self {
            Self::Chat => {
                let calls = calls.enumerate().map(|(index, (id, name, arguments))| {
                    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments.to_string()}})
                });
                let details =
                    [json!({"type": "reasoning.text", "text": "Hm.", "signature": signature})];
                let delta = json!({"reasoning_details": details, "content": text, "tool_calls": calls.collect::<Value>()});
                vec![json!({"choices": [{"delta": delta}]}), crate::finish_event("stop")]
            }
            Self::Responses => {
                let summary = [json!({"type": "summary_text", "text": "Hm."})];
                let content = [json!({"type": "output_text", "text": text})];
                let start = [
                    json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature}),
                    json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": content}),
                ];
                let calls = calls.enumerate().map(|(index, (id, name, arguments))| {
                    json!({"type": "function_call", "id": format!("fc_{index}"), "call_id": id, "name": name, "arguments": arguments.to_string()})
                });
                let output: Value = start.into_iter().chain(calls).collect();
                let usage = json!({"input_tokens": 100, "output_tokens": 10});
                vec![
                    json!({"type": "response.completed", "response": {"output": output, "usage": usage}}),
                ]
            }
            Self::Anthropic => {
                let start = [
                    json!({"type": "thinking", "thinking": "Hm.", "signature": signature}),
                    json!({"type": "text", "text": text}),
                ];
                let calls = calls.map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
                let blocks = start.into_iter().chain(calls).enumerate().map(|(index, block)| {
                    json!({"type": "content_block_start", "index": index, "content_block": block})
                });
                let first =
                    json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}});
                let last = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}});
                [first]
                    .into_iter()
                    .chain(blocks)
                    .chain([last, json!({"type": "message_stop"})])
                    .collect()
            }
            Self::Gemini => {
                let mut parts =
                    vec![json!({"text": "Hm.", "thought": true}), json!({"text": text})];
                parts.extend(calls.map(|(id, name, args)| json!({"functionCall": {"id": id, "name": name, "args": args}})));
                let signed = parts.len().min(3) - 1;
                parts[signed]["thoughtSignature"] = json!(signature);
                let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": 10});
                vec![
                    json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage}),
                ]
            }
        }
    }

    /// Fails on a conversation that the protocol's vendor would answer with 400.
    #[track_caller]
    pub(crate) fn check(self, body: &Value) {
        let (mut ids, mut open) = (HashSet::new(), Vec::new());
        for turn in list(&body[self.history()]) {
            let parts = match self {
                Self::Chat => return,
                Self::Responses => std::slice::from_ref(turn),
                Self::Anthropic => list(&turn["content"]),
                Self::Gemini => list(&turn["parts"]),
            };
            assert!(!parts.is_empty(), "an empty turn in {body}");
            for part in parts {
                let (call, result) = (&part["functionCall"], &part["functionResponse"]);
                match part["type"].as_str() {
                    Some("function_call" | "tool_use") => {
                        let id = part.get("call_id").unwrap_or(&part["id"]);
                        assert!(
                            is_legal(id.as_str().unwrap()) && ids.insert(id),
                            "a bad or repeated id: {part}"
                        );
                        assert!(
                            is_legal(part["name"].as_str().unwrap()),
                            "an illegal name: {part}"
                        );
                        open.insert(0, id);
                    }
                    Some("function_call_output") => assert_eq!(open.pop(), Some(&part["call_id"])),
                    Some("tool_result") => assert_eq!(open.pop(), Some(&part["tool_use_id"])),
                    Some("thinking") => {
                        assert!(part["signature"].as_str().is_some_and(|it| !it.is_empty()))
                    }
                    None if call.is_object() => {
                        assert!(
                            !open.is_empty() || part["thoughtSignature"].is_string(),
                            "unsigned: {part}"
                        );
                        open.insert(0, &call["name"]);
                    }
                    None if result.is_object() => assert_eq!(open.pop(), Some(&result["name"])),
                    _ => {
                        assert!(
                            part["text"] != "" || part["thoughtSignature"].is_string(),
                            "empty: {part}"
                        );
                        assert!(
                            open.is_empty() || turn["role"] != "user",
                            "calls with no result in {body}"
                        );
                    }
                }
            }
        }
        assert!(open.is_empty(), "calls with no result in {body}");
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn is_legal(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
