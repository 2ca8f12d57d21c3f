//! Messages stream events, folded into a reply.

use std::collections::BTreeMap;

use serde_json::Value;
use volery_core::{ToolCall, Usage};

use crate::adapter::{Decoder, parse};
use crate::exchange_error::ExchangeError;
use crate::json::{Fields, count, pick, text};
use crate::native::PartKind;
use crate::prices::{ReportedUsage, input_count, stated_cost};
use crate::reply_builder::{ReplyBuilder, StreamPhase};
use crate::{Delta, NextStep};

#[derive(Default)]
pub(super) struct EventDecoder {
    /// Blocks are kept by `index`, because some servers have several open at once.
    blocks: BTreeMap<u64, Block>,
    /// The counts are merged across events, because the last event repeats only some of them.
    usage: Fields,
}

#[derive(Default)]
struct Block {
    start: Value,
    /// Its text, thinking or arguments.
    body: String,
    signature: String,
}

impl Decoder for EventDecoder {
    fn read(&mut self, data: &str, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        let event: Value = parse(data)?;
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"], builder),
            "content_block_start" => {
                builder.has_output = true;
                let start = &event["content_block"];
                if text(&start["type"]).ends_with("thinking") {
                    builder.begin_reasoning();
                }
                let block = self.blocks.entry(count(&event["index"])).or_default();
                block.start = start.clone();
                block.add(start, builder);
            }
            "content_block_delta" => {
                let block = self.blocks.get_mut(&count(&event["index"]));
                block
                    .ok_or_else(|| {
                        ExchangeError::broken("went on with a block that it never began")
                    })?
                    .add(&event["delta"], builder);
            }
            "message_delta" => {
                self.count(&event["usage"], builder);
                stop(&event["delta"], builder)?;
            }
            "message_stop" if builder.stage != StreamPhase::NoEvents => {
                builder.reach(StreamPhase::Closed)
            }
            _ if !event["error"].is_null() => return Err(ExchangeError::reported(&event)),
            _ => return Ok(()),
        }
        builder.reach(StreamPhase::Begun);
        Ok(())
    }

    fn finish(&mut self, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        for Block { start, body, signature } in std::mem::take(&mut self.blocks).into_values() {
            match text(&start["type"]) {
                "text" => builder.add_text(&body, Fields::new()),
                "thinking" | "incomplete_thinking" => {
                    let signed =
                        (!signature.is_empty()).then(|| ("signature".into(), signature.into()));
                    builder.add_thought(&body, signed.into_iter().collect());
                }
                "tool_use" => {
                    let given = start["input"]
                        .as_object()
                        .filter(|input| body.is_empty() && !input.is_empty());
                    let arguments = given.map_or(body, |_| start["input"].to_string());
                    let (id, name) = (text(&start["id"]).into(), text(&start["name"]).into());
                    builder.add_call(ToolCall { id, name, arguments }, Fields::new())?;
                }
                _ => builder.open(PartKind::Opaque, pick(&start, |_| true)),
            }
        }
        Ok(())
    }
}

impl EventDecoder {
    fn count(&mut self, usage: &Value, builder: &mut ReplyBuilder<'_>) {
        self.usage.extend(pick(usage, |_| true));
        builder.count(metered(&self.usage.clone().into()));
    }
}

impl Block {
    fn add(&mut self, piece: &Value, builder: &mut ReplyBuilder<'_>) {
        let [said, thought, arguments] =
            ["text", "thinking", "partial_json"].map(|key| text(&piece[key]));
        for delta in [Delta::Text(said), Delta::Reasoning(thought), Delta::Arguments(arguments)] {
            builder.show(delta);
        }
        self.body.extend([said, thought, arguments]);
        self.signature.push_str(text(&piece["signature"]));
    }
}

fn stop(delta: &Value, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
    match text(&delta["stop_reason"]) {
        "" => {}
        reason @ "refusal" => {
            return Err(ExchangeError::withheld(
                reason,
                text(&delta["stop_details"]["explanation"]),
            ));
        }
        "model_context_window_exceeded" => {
            return Err(ExchangeError::billed(
                "ran out of context during the reply",
                NextStep::Compact { window: None },
            ));
        }
        reason @ "schema_enforcement_failed" => {
            return Err(ExchangeError::UnusableReply(format!(
                "discarded the model's reply ({reason})"
            )));
        }
        reason => {
            builder.reply.truncated = reason == "max_tokens";
            builder.reach(StreamPhase::ReplyComplete);
        }
    }
    Ok(())
}

fn metered(wire: &Value) -> Option<ReportedUsage> {
    let cached_input = count(&wire["cache_read_input_tokens"]);
    let cache_write = count(&wire["cache_creation_input_tokens"]);
    let usage = Usage {
        input: input_count(wire, "input_tokens")?
            .saturating_add(cached_input)
            .saturating_add(cache_write),
        cached_input,
        cache_write,
        output: count(&wire["output_tokens"]),
        ..Usage::default()
    };
    Some(ReportedUsage {
        usage,
        long_writes: count(&wire["cache_creation"]["ephemeral_1h_input_tokens"]),
        tier: None,
        stated: stated_cost(wire),
    })
}
