//! Messages stream events, folded into a reply.

use std::collections::BTreeMap;

use serde_json::Value;
use volery_core::{ToolCall, Usage};

use crate::adapter::{Decoder, Fields, count, parse, pick, text};
use crate::draft::{Draft, Stage};
use crate::failure::Fault;
use crate::native::Kind;
use crate::prices::{Metered, input_count, stated_cost};
use crate::{Delta, Next};

#[derive(Default)]
pub(super) struct Events {
    /// By `index`, since some servers have several blocks open at once.
    blocks: BTreeMap<u64, Block>,
    /// The last event repeats only some of the counts of the first.
    usage: Fields,
}

#[derive(Default)]
struct Block {
    start: Value,
    /// Its text, thinking or arguments.
    body: String,
    signature: String,
}

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let event: Value = parse(data)?;
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"], draft),
            "content_block_start" => {
                draft.has_output = true;
                let start = &event["content_block"];
                if text(&start["type"]).ends_with("thinking") {
                    draft.begin_reasoning();
                }
                let block = self.blocks.entry(count(&event["index"])).or_default();
                block.start = start.clone();
                block.add(start, draft);
            }
            "content_block_delta" => {
                let block = self.blocks.get_mut(&count(&event["index"]));
                block
                    .ok_or_else(|| Fault::broken("went on with a block that it never began"))?
                    .add(&event["delta"], draft);
            }
            "message_delta" => {
                self.count(&event["usage"], draft);
                stop(&event["delta"], draft)?;
            }
            "message_stop" if draft.stage != Stage::Silent => draft.reach(Stage::Closed),
            _ if !event["error"].is_null() => return Err(Fault::reported(&event)),
            _ => return Ok(()),
        }
        draft.reach(Stage::Begun);
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Fault> {
        for Block { start, body, signature } in std::mem::take(&mut self.blocks).into_values() {
            match text(&start["type"]) {
                "text" => draft.add_text(&body, Fields::new()),
                "thinking" | "incomplete_thinking" => {
                    let signed =
                        (!signature.is_empty()).then(|| ("signature".into(), signature.into()));
                    draft.add_thought(&body, signed.into_iter().collect());
                }
                "tool_use" => {
                    let given = start["input"]
                        .as_object()
                        .filter(|input| body.is_empty() && !input.is_empty());
                    let arguments = given.map_or(body, |_| start["input"].to_string());
                    let (id, name) = (text(&start["id"]).into(), text(&start["name"]).into());
                    draft.add_call(ToolCall { id, name, arguments }, Fields::new())?;
                }
                _ => draft.open(Kind::Opaque, pick(&start, |_| true)),
            }
        }
        Ok(())
    }
}

impl Events {
    fn count(&mut self, usage: &Value, draft: &mut Draft<'_>) {
        self.usage.extend(pick(usage, |_| true));
        draft.count(metered(&self.usage.clone().into()));
    }
}

impl Block {
    fn add(&mut self, piece: &Value, draft: &mut Draft<'_>) {
        let [said, thought, arguments] =
            ["text", "thinking", "partial_json"].map(|key| text(&piece[key]));
        for delta in [Delta::Text(said), Delta::Reasoning(thought), Delta::Arguments(arguments)] {
            draft.show(delta);
        }
        self.body.extend([said, thought, arguments]);
        self.signature.push_str(text(&piece["signature"]));
    }
}

fn stop(delta: &Value, draft: &mut Draft<'_>) -> Result<(), Fault> {
    match text(&delta["stop_reason"]) {
        "" => {}
        reason @ "refusal" => {
            return Err(Fault::withheld(reason, text(&delta["stop_details"]["explanation"])));
        }
        "model_context_window_exceeded" => {
            return Err(Fault::billed(
                "ran out of context during the reply",
                Next::Compact { window: None },
            ));
        }
        reason @ "schema_enforcement_failed" => {
            return Err(Fault::Botched(format!("discarded the model's reply ({reason})")));
        }
        reason => {
            draft.reply.truncated = reason == "max_tokens";
            draft.reach(Stage::Whole);
        }
    }
    Ok(())
}

fn metered(wire: &Value) -> Option<Metered> {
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
    Some(Metered {
        usage,
        long_writes: count(&wire["cache_creation"]["ephemeral_1h_input_tokens"]),
        tier: None,
        stated: stated_cost(wire),
    })
}
