//! Chat Completions stream events, folded into a reply.

use serde::Deserialize;
use serde_json::Value;
use volery_core::{ToolCall, Usage};

use super::{DETAILS, FIELD, SAME_TEXT};
use crate::Delta;
use crate::adapter::{Decoder, parse};
use crate::exchange_error::ExchangeError;
use crate::json::{Fields, count, items, pick, text};
use crate::native::PartKind;
use crate::prices::{ReportedUsage, input_count, stated_cost};
use crate::reply_builder::{ReplyBuilder, StreamPhase};

/// The protocol gives no order among a message's text, reasoning and calls, so the parts are laid
/// out when the stream ends.
#[derive(Default)]
pub(super) struct EventDecoder {
    /// The `index` that each call was opened under.
    indexes: Vec<Option<u64>>,
    reasoning_field: Option<&'static str>,
    details: Vec<Fields>,
    extra_content: Option<Value>,
    refusal: String,
}

// Every field is optional, because each is missing or null on some server.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    service_tier: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<ChoiceDelta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize, Default)]
struct ChoiceDelta {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Value>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<CallPiece>>,
}

#[derive(Deserialize)]
struct CallPiece {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionPiece>,
    extra_content: Option<Value>,
}

#[derive(Deserialize, Default)]
struct FunctionPiece {
    name: Option<String>,
    arguments: Option<Value>,
}

impl Decoder for EventDecoder {
    fn read(&mut self, data: &str, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        if data == "[DONE]" {
            if builder.stage != StreamPhase::NoEvents {
                builder.reach(StreamPhase::Closed);
            }
            return Ok(());
        }
        let chunk: Chunk = parse(data)?;
        let counted = chunk.usage.as_ref().and_then(|wire| {
            Some(ReportedUsage {
                tier: chunk.service_tier,
                stated: stated_cost(wire),
                ..usage(wire)?.into()
            })
        });
        builder.count(counted);
        if let Some(error) = chunk.error {
            return Err(ExchangeError::reported(&error));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        builder.reach(StreamPhase::Begun);
        self.apply(choice.delta.unwrap_or_default(), builder)?;
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some(reason @ ("error" | "insufficient_system_resource" | "network_error")) => {
                return Err(ExchangeError::broken(format!(
                    "ended the reply with an error ({reason})"
                )));
            }
            Some(reason) if reason.to_lowercase().contains("malformed_function_call") => {
                return Err(ExchangeError::UnusableReply(format!(
                    "could not read the model's call ({reason})"
                )));
            }
            Some(reason) if reason.starts_with("content_filter") => {
                return Err(ExchangeError::withheld(reason, ""));
            }
            Some(reason) => {
                builder.reach(StreamPhase::ReplyComplete);
                builder.reply.truncated |= matches!(reason, "length" | "model_length");
            }
        }
        Ok(())
    }

    fn finish(&mut self, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        if !self.refusal.is_empty() {
            return Err(ExchangeError::withheld("refusal", &self.refusal));
        }
        let mut thought = Fields::new();
        thought.extend(self.reasoning_field.map(|name| (FIELD.into(), name.into())));
        for (_, text) in self.details.iter_mut().flatten().filter(|(key, _)| is_prose(key)) {
            if *text == builder.reply.reasoning {
                *text = SAME_TEXT;
            }
        }
        if !self.details.is_empty() {
            thought.insert(DETAILS.into(), std::mem::take(&mut self.details).into());
        }
        builder.open(PartKind::Thought { bytes: builder.reply.reasoning.len() }, thought);
        builder.open(
            PartKind::Text { bytes: builder.reply.text.len() },
            extra(self.extra_content.take()),
        );
        Ok(())
    }
}

impl EventDecoder {
    fn apply(
        &mut self,
        change: ChoiceDelta,
        builder: &mut ReplyBuilder<'_>,
    ) -> Result<(), ExchangeError> {
        let named =
            [("reasoning_content", &change.reasoning_content), ("reasoning", &change.reasoning)];
        let named = named.into_iter().find_map(|(name, piece)| {
            Some((name, piece.as_deref().filter(|piece| !piece.is_empty())?))
        });
        self.reasoning_field = self.reasoning_field.or(named.map(|(name, _)| name));
        // Mistral's reasoning models send `content` as a list of text and thinking parts.
        let content = change.content.unwrap_or_default();
        let thoughts = items(&content).iter().flat_map(|part| items(&part["thinking"]));
        let details = change.reasoning_details.unwrap_or_default();
        let unnamed = thoughts.chain(items(&details)).filter(|_| named.is_none());
        for piece in
            named.map(|(_, piece)| piece).into_iter().chain(unnamed.map(|it| text(&it["text"])))
        {
            builder.show(Delta::Reasoning(piece));
            builder.reply.reasoning.push_str(piece);
        }
        items(&details).iter().for_each(|detail| self.add_detail(detail));
        for piece in
            content.as_str().into_iter().chain(items(&content).iter().map(|it| text(&it["text"])))
        {
            builder.show(Delta::Text(piece));
            builder.reply.text.push_str(piece);
        }
        self.refusal.extend(change.refusal);
        self.extra_content = change.extra_content.or(self.extra_content.take());

        for piece in change.tool_calls.into_iter().flatten() {
            let FunctionPiece { name, arguments } = piece.function.unwrap_or_default();
            let name = name.filter(|name| !name.is_empty());
            let arguments = match arguments {
                None => String::new(),
                Some(Value::String(text)) => text,
                Some(object) => object.to_string(),
            };
            let could_open = name.is_some() && (piece.index.is_none() || !arguments.is_empty());
            let position =
                self.call_for(piece.id.unwrap_or_default(), piece.index, could_open, builder)?;
            builder.show(Delta::Arguments(&arguments));
            // Until the stream ends, the only parts are the calls, so a call's index is also its
            // part's.
            builder.slots[position].fields.extend(extra(piece.extra_content));
            let call = &mut builder.reply.calls[position];
            if let Some(name) = name {
                call.name = name;
            }
            call.arguments.push_str(&arguments);
        }
        Ok(())
    }

    /// Joins a piece to the last reasoning block. A block comes in pieces, and the last piece holds
    /// its signature.
    fn add_detail(&mut self, piece: &Value) {
        let goes_on = |last: &&mut Fields| {
            let same = |key| last.get(key).unwrap_or(&Value::Null) == &piece[key];
            let is_signed = last.get("signature").is_some_and(|it| it != "");
            same("type") && same("index") && !is_signed && !last.contains_key("data")
        };
        let fields = pick(piece, |_| true);
        let Some(last) = self.details.last_mut().filter(goes_on) else {
            return self.details.push(fields);
        };
        for (key, value) in fields {
            match last.get_mut(&key) {
                Some(Value::String(prose)) if is_prose(&key) => prose.push_str(text(&value)),
                _ => drop(last.insert(key, value)),
            }
        }
    }

    /// Finds the call that a piece belongs to. Some servers omit `index`, and some give every call
    /// the same index or the same id. So a new id opens a call; failing that, the index picks one;
    /// failing that, the last call continues.
    fn call_for(
        &mut self,
        id: String,
        index: Option<u64>,
        could_open: bool,
        builder: &mut ReplyBuilder<'_>,
    ) -> Result<usize, ExchangeError> {
        let calls = &builder.reply.calls;
        let fits = |(call, opened): (&ToolCall, &Option<u64>)| {
            let same_id = id.is_empty() || call.id == id;
            same_id && (index.is_none() || opened.is_none() || *opened == index)
        };
        // With nothing else to go by, a name after finished arguments starts the next call.
        let is_over = |call: &ToolCall| {
            could_open && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok()
        };
        match calls.iter().zip(&self.indexes).rposition(fits) {
            Some(position) if !is_over(&calls[position]) => Ok(position),
            _ => {
                self.indexes.push(index);
                builder.add_call(ToolCall { id, ..ToolCall::default() }, Fields::new())
            }
        }
    }
}

pub(super) fn is_prose(key: &str) -> bool {
    matches!(key, "text" | "summary")
}

fn extra(content: Option<Value>) -> Fields {
    content.map(|content| ("extra_content".into(), content)).into_iter().collect()
}

fn usage(wire: &Value) -> Option<Usage> {
    let (input, details) = (input_count(wire, "prompt_tokens")?, &wire["prompt_tokens_details"]);
    Some(Usage {
        input,
        cached_input: count(&details["cached_tokens"]).max(count(&wire["prompt_cache_hit_tokens"])),
        cache_write: count(&details["cache_write_tokens"]),
        // Gemini and xAI count reasoning in the total alone.
        output: count(&wire["completion_tokens"])
            .max(count(&wire["total_tokens"]).saturating_sub(input)),
        ..Usage::default()
    })
}
