//! Chat Completions stream events, folded into a reply.

use serde::Deserialize;
use serde_json::Value;
use volery_core::{Reply, ToolCall, Usage};

use crate::stream::OnDelta;
use crate::{Delta, Failure, Next};

const MOST_CALLS: usize = 256;

#[derive(Default)]
pub(crate) struct Decoder {
    reply: Reply,
    /// The `index` that each call was opened under.
    indexes: Vec<Option<u64>>,
    usage: Option<Usage>,
    has_finish_reason: bool,
    is_closed: bool,
}

// Every field is optional, because each is missing or null on some server.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<WireUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Change>,
    finish_reason: Option<String>,
}

#[derive(Deserialize, Default)]
struct Change {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallPiece>>,
}

#[derive(Deserialize)]
struct CallPiece {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionPiece>,
}

#[derive(Deserialize, Default)]
struct FunctionPiece {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

impl Decoder {
    pub fn read(&mut self, data: &str, on_delta: &mut OnDelta<'_>) -> Result<(), Failure> {
        match data.trim() {
            "" => return Ok(()),
            "[DONE]" => {
                self.is_closed = true;
                return Ok(());
            }
            _ => {}
        }
        let chunk: Chunk = serde_json::from_str(data)
            .map_err(|error| Failure::broken(format!("sent a malformed event: {error}")))?;
        if let Some(error) = chunk.error {
            return Err(Failure::from_event(&error));
        }
        if let Some(WireUsage {
            prompt_tokens: Some(input),
            completion_tokens,
            prompt_tokens_details,
        }) = chunk.usage
        {
            let cached_input =
                prompt_tokens_details.and_then(|details| details.cached_tokens).unwrap_or(0);
            self.usage = Some(Usage {
                input,
                cached_input,
                output: completion_tokens.unwrap_or(0),
                estimated: false,
            });
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        self.apply(choice.delta.unwrap_or_default(), on_delta)?;
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some("error") => return Err(Failure::broken("ended the reply with an error")),
            Some("content_filter") => {
                return Err(Failure {
                    next: Next::Stop,
                    ..Failure::broken("withheld the reply (content_filter)")
                });
            }
            Some(reason) => {
                self.has_finish_reason = true;
                self.reply.truncated |= reason == "length";
            }
        }
        Ok(())
    }

    fn apply(&mut self, change: Change, on_delta: &mut OnDelta<'_>) -> Result<(), Failure> {
        // Mistral's reasoning models send `content` as a list of text and thinking parts.
        let parts = change.content.as_ref().and_then(Value::as_array).into_iter().flatten();
        let thoughts = parts.clone().filter_map(|part| part["thinking"].as_array()).flatten();
        let reasoning = change.reasoning_content.as_deref().or(change.reasoning.as_deref());
        for piece in reasoning.into_iter().chain(thoughts.filter_map(|part| part["text"].as_str()))
        {
            on_delta(Delta::Reasoning(piece));
            self.reply.reasoning.push_str(piece);
        }
        let plain = [change.content.as_ref().and_then(Value::as_str), change.refusal.as_deref()];
        for piece in
            plain.into_iter().flatten().chain(parts.filter_map(|part| part["text"].as_str()))
        {
            on_delta(Delta::Text(piece));
            self.reply.text.push_str(piece);
        }

        for piece in change.tool_calls.into_iter().flatten() {
            let FunctionPiece { name, arguments } = piece.function.unwrap_or_default();
            let name = name.filter(|name| !name.is_empty());
            let arguments = match arguments {
                None => String::new(),
                Some(Value::String(text)) => text,
                Some(object) => object.to_string(),
            };
            let could_open = name.is_some() && (piece.index.is_none() || !arguments.is_empty());
            let call = self.call_for(piece.id.unwrap_or_default(), piece.index, could_open)?;
            if let Some(name) = name {
                call.name = name;
            }
            on_delta(Delta::Arguments(&arguments));
            call.arguments.push_str(&arguments);
        }
        Ok(())
    }

    /// The call that a piece belongs to. Servers omit `index`, or give every call the same index or
    /// the same id, so: a new id opens a call, else the index picks one, else the last one goes on.
    fn call_for(
        &mut self,
        id: String,
        index: Option<u64>,
        could_open: bool,
    ) -> Result<&mut ToolCall, Failure> {
        let calls = &mut self.reply.calls;
        let fits = |(call, opened): (&ToolCall, &Option<u64>)| {
            let same_id = id.is_empty() || call.id == id;
            same_id && (index.is_none() || opened.is_none() || *opened == index)
        };
        // With nothing else to go by, a name after finished arguments starts the next call.
        let is_over = |call: &ToolCall| {
            could_open && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok()
        };
        let place = match calls.iter().zip(&self.indexes).rposition(fits) {
            Some(place) if !is_over(&calls[place]) => place,
            _ if calls.len() == MOST_CALLS => {
                let message = format!("sent more than {MOST_CALLS} tool calls in one reply");
                return Err(Failure { next: Next::Stop, ..Failure::broken(message) });
            }
            _ => {
                self.indexes.push(index);
                calls.push(ToolCall { id, ..ToolCall::default() });
                calls.len() - 1
            }
        };
        Ok(&mut calls[place])
    }

    /// The server has said that the reply is over.
    pub fn is_whole(&self) -> bool {
        self.has_finish_reason || self.is_closed
    }

    /// The server has said that the stream is over.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn finish(self) -> (Reply, Option<Usage>) {
        (self.reply, self.usage)
    }
}
