//! `streamGenerateContent` events, folded into a reply. No event closes the stream: the reply is
//! whole when its latest piece has a finish reason.

use serde_json::Value;
use volery_core::{ToolCall, Usage};

use crate::Delta;
use crate::adapter::{Decoder, count, items, parse, pick, text};
use crate::draft::{Draft, Stage};
use crate::failure::Fault;
use crate::native::Kind;
use crate::prices::Metered;

pub(super) struct Events;

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let event: Value = parse(data)?;
        if !event["error"].is_null() {
            return Err(Fault::reported(&event));
        }
        if let Some(usage) = usage(&event["usageMetadata"]) {
            let tier = event["usageMetadata"]["serviceTier"].as_str().map(str::to_lowercase);
            draft.count(Some(Metered { tier, ..usage.into() }));
        }
        let feedback = &event["promptFeedback"];
        if let Some(reason) = feedback["blockReason"].as_str() {
            return Err(Fault::withheld(reason, text(&feedback["blockReasonMessage"])));
        }
        let Some(candidate) = items(&event["candidates"]).first() else { return Ok(()) };
        let parts = items(&candidate["content"]["parts"]);
        if parts.iter().any(|part| part["text"] != "") {
            draft.stage = Stage::Begun;
        }
        for part in parts {
            add(part, draft)?;
        }
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => draft.reach(Stage::Begun),
            // The server runs the code, and the reply goes on.
            "STOP" if parts.last().is_some_and(|part| part["executableCode"].is_object()) => {}
            "STOP" => draft.reach(Stage::Whole),
            "MAX_TOKENS" | "CONTINUATION" => {
                draft.reply.truncated = true;
                draft.reach(Stage::Whole);
            }
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "OTHER") => {
                return Err(Fault::Botched(format!("discarded the model's reply ({reason})")));
            }
            reason @ "MISSING_THOUGHT_SIGNATURE" => {
                return Err(Fault::reported(&serde_json::json!({"code": 400, "message": reason})));
            }
            reason => return Err(Fault::withheld(reason, text(&candidate["finishMessage"]))),
        }
        Ok(())
    }
}

fn add(part: &Value, draft: &mut Draft<'_>) -> Result<(), Fault> {
    let signature = pick(part, |key| key == "thoughtSignature");
    let call = &part["functionCall"];
    if call.is_object() {
        let arguments = if call["args"].is_null() { "{}".into() } else { call["args"].to_string() };
        draft.show(Delta::Arguments(&arguments));
        let (id, name) = (text(&call["id"]).into(), text(&call["name"]).into());
        return draft.add_call(ToolCall { id, name, arguments }, signature).map(drop);
    }
    let (piece, is_thought) = (text(&part["text"]), part["thought"] == true);
    if part["text"].is_null() {
        let fields = pick(part, |_| true);
        if !fields.is_empty() {
            draft.open(Kind::Opaque, fields);
        }
    } else if is_thought {
        draft.show(Delta::Reasoning(piece));
        draft.add_thought(piece, signature);
    } else {
        draft.show(Delta::Text(piece));
        draft.add_text(piece, signature);
    }
    draft.join_prose();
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
