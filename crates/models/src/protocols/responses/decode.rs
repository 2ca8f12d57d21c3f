//! Responses stream events, folded into a reply. Deltas are only shown: finished items make the reply.

use serde_json::Value;
use volery_core::{ToolCall, Usage};

use crate::Delta;
use crate::adapter::{Decoder, parse};
use crate::exchange_error::ExchangeError;
use crate::json::{count, items, pick, text};
use crate::native::PartKind;
use crate::prices::{ReportedUsage, input_count, stated_cost};
use crate::reply_builder::{ReplyBuilder, StreamPhase};

#[derive(Default)]
pub(super) struct EventDecoder {
    done: Vec<Value>,
}

impl Decoder for EventDecoder {
    fn read(&mut self, data: &str, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        let event: Value = parse(data)?;
        let Some(kind) = text(&event["type"]).strip_prefix("response.") else {
            let is_error = event["type"] == "error" || !event["error"].is_null();
            return if is_error { Err(ExchangeError::reported(&event)) } else { Ok(()) };
        };
        builder.reach(StreamPhase::Begun);
        let delta = text(&event["delta"]);
        match kind {
            "output_text.delta" => builder.show(Delta::Text(delta)),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                builder.show(Delta::Reasoning(delta))
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                builder.show(Delta::Arguments(delta))
            }
            "output_item.added" => {
                builder.has_output = true;
                if event["item"]["type"] == "reasoning" {
                    builder.begin_reasoning();
                }
            }
            "output_item.done" => self.done.push(event["item"].clone()),
            "completed" | "incomplete" | "failed" => {
                return self.close(&event["response"], builder);
            }
            _ => {}
        }
        Ok(())
    }
}

impl EventDecoder {
    fn close(&self, response: &Value, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        builder.count(metered(response));
        if response["status"] == "failed" || response["error"].is_object() {
            return Err(ExchangeError::reported(&response["error"]));
        }
        match text(&response["incomplete_details"]["reason"]) {
            reason @ "content_filter" => return Err(ExchangeError::withheld(reason, "")),
            reason => {
                builder.reply.truncated = !reason.is_empty() || response["status"] == "incomplete"
            }
        }
        // Some servers omit the final list of items, and others omit the events for each item.
        let listed = items(&response["output"]);
        let output = if listed.len() > self.done.len() { listed } else { &self.done };
        // An id ties an item to the reasoning before it, and is of no use otherwise.
        let has_reasoning = output.iter().any(|item| item["type"] == "reasoning");
        for item in output {
            add(item, has_reasoning, builder)?;
        }
        builder.reach(StreamPhase::Closed);
        Ok(())
    }
}

fn metered(response: &Value) -> Option<ReportedUsage> {
    let (wire, tier) = (&response["usage"], response["service_tier"].as_str());
    let usage = Usage {
        input: input_count(wire, "input_tokens")?,
        cached_input: count(&wire["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&wire["input_tokens_details"]["cache_write_tokens"]),
        output: count(&wire["output_tokens"]),
        ..Usage::default()
    };
    Some(ReportedUsage { tier: tier.map(String::from), stated: stated_cost(wire), ..usage.into() })
}

fn add(item: &Value, keeps_id: bool, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
    let kept = pick(item, |key| key == "phase" || (keeps_id && key == "id"));
    let content = items(&item["content"]);
    match text(&item["type"]) {
        "message" => {
            if let Some(refusal) = content.iter().find(|part| part["type"] == "refusal") {
                return Err(ExchangeError::withheld("refusal", text(&refusal["refusal"])));
            }
            let said: String = content.iter().map(|part| text(&part["text"])).collect();
            builder.add_text(&said, kept);
        }
        "function_call" => {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|key| text(&item[key]).into());
            builder.add_call(ToolCall { id, name, arguments }, kept)?;
        }
        "reasoning" => {
            let prose =
                items(&item["summary"]).iter().chain(content).map(|part| text(&part["text"]));
            let prose = prose.collect::<Vec<_>>().join("\n\n");
            builder.add_thought(&prose, pick(item, |key| key != "status"));
        }
        _ => builder.open(PartKind::Opaque, pick(item, |_| true)),
    }
    Ok(())
}
