//! `streamGenerateContent` events, folded into a reply. No event closes the stream: the reply is
//! whole when its latest piece has a finish reason.

use serde_json::Value;
use volery_core::{ToolCall, Usage};

use crate::Delta;
use crate::adapter::{Decoder, parse};
use crate::exchange_error::ExchangeError;
use crate::json::{count, items, pick, text};
use crate::native::PartKind;
use crate::prices::ReportedUsage;
use crate::reply_builder::{ReplyBuilder, StreamPhase};

pub(super) struct EventDecoder;

impl Decoder for EventDecoder {
    fn read(&mut self, data: &str, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        let event: Value = parse(data)?;
        if !event["error"].is_null() {
            return Err(ExchangeError::reported(&event));
        }
        if let Some(usage) = usage(&event["usageMetadata"]) {
            let tier = event["usageMetadata"]["serviceTier"].as_str().map(str::to_lowercase);
            builder.count(Some(ReportedUsage { tier, ..usage.into() }));
        }
        let feedback = &event["promptFeedback"];
        if let Some(reason) = feedback["blockReason"].as_str() {
            return Err(ExchangeError::withheld(reason, text(&feedback["blockReasonMessage"])));
        }
        let Some(candidate) = items(&event["candidates"]).first() else { return Ok(()) };
        let parts = items(&candidate["content"]["parts"]);
        if parts.iter().any(|part| part["text"] != "") {
            builder.stage = StreamPhase::Begun;
        }
        for part in parts {
            add(part, builder)?;
        }
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => builder.reach(StreamPhase::Begun),
            // The server runs the code, and the reply goes on.
            "STOP" if parts.last().is_some_and(|part| part["executableCode"].is_object()) => {}
            "STOP" => builder.reach(StreamPhase::ReplyComplete),
            "MAX_TOKENS" | "CONTINUATION" => {
                builder.reply.truncated = true;
                builder.reach(StreamPhase::ReplyComplete);
            }
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "OTHER") => {
                return Err(ExchangeError::UnusableReply(format!(
                    "discarded the model's reply ({reason})"
                )));
            }
            reason @ "MISSING_THOUGHT_SIGNATURE" => {
                return Err(ExchangeError::reported(
                    &serde_json::json!({"code": 400, "message": reason}),
                ));
            }
            reason => {
                return Err(ExchangeError::withheld(reason, text(&candidate["finishMessage"])));
            }
        }
        Ok(())
    }
}

fn add(part: &Value, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
    let signature = pick(part, |key| key == "thoughtSignature");
    let call = &part["functionCall"];
    if call.is_object() {
        let arguments = if call["args"].is_null() { "{}".into() } else { call["args"].to_string() };
        builder.show(Delta::Arguments(&arguments));
        let (id, name) = (text(&call["id"]).into(), text(&call["name"]).into());
        return builder.add_call(ToolCall { id, name, arguments }, signature).map(drop);
    }
    let (piece, is_thought) = (text(&part["text"]), part["thought"] == true);
    if part["text"].is_null() {
        let fields = pick(part, |_| true);
        if !fields.is_empty() {
            builder.open(PartKind::Opaque, fields);
        }
    } else if is_thought {
        builder.show(Delta::Reasoning(piece));
        builder.add_thought(piece, signature);
    } else {
        builder.show(Delta::Text(piece));
        builder.add_text(piece, signature);
    }
    builder.join_prose();
    Ok(())
}

fn usage(wire: &Value) -> Option<Usage> {
    Some(Usage {
        input: wire["promptTokenCount"]
            .as_u64()?
            .saturating_add(count(&wire["toolUsePromptTokenCount"])),
        cached_input: count(&wire["cachedContentTokenCount"]),
        output: count(&wire["candidatesTokenCount"])
            .saturating_add(count(&wire["thoughtsTokenCount"])),
        ..Usage::default()
    })
}
