//! Responses stream events, folded into a reply. Deltas are only shown: finished items make the reply.

use serde_json::Value;
use volery_core::{ToolCall, Usage};

use crate::Delta;
use crate::adapter::{Decoder, count, items, parse, pick, text};
use crate::draft::{Draft, Stage};
use crate::failure::Fault;
use crate::native::Kind;
use crate::prices::{Metered, input_count, stated_cost};

#[derive(Default)]
pub(super) struct Events {
    done: Vec<Value>,
}

impl Decoder for Events {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let event: Value = parse(data)?;
        let Some(kind) = text(&event["type"]).strip_prefix("response.") else {
            let is_error = event["type"] == "error" || !event["error"].is_null();
            return if is_error { Err(Fault::reported(&event)) } else { Ok(()) };
        };
        draft.reach(Stage::Begun);
        let delta = text(&event["delta"]);
        match kind {
            "output_text.delta" => draft.show(Delta::Text(delta)),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                draft.show(Delta::Reasoning(delta))
            }
            "function_call_arguments.delta" => draft.show(Delta::Arguments(delta)),
            "output_item.added" => {
                draft.has_output = true;
                if event["item"]["type"] == "reasoning" {
                    draft.begin_reasoning();
                }
            }
            "output_item.done" => self.done.push(event["item"].clone()),
            "completed" | "incomplete" | "failed" => return self.close(&event["response"], draft),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn close(&self, response: &Value, draft: &mut Draft<'_>) -> Result<(), Fault> {
        draft.count(metered(response));
        if response["status"] == "failed" || response["error"].is_object() {
            return Err(Fault::reported(&response["error"]));
        }
        match text(&response["incomplete_details"]["reason"]) {
            reason @ "content_filter" => return Err(Fault::withheld(reason, "")),
            reason => {
                draft.reply.truncated = !reason.is_empty() || response["status"] == "incomplete"
            }
        }
        // Some servers leave out the one list, and some the other.
        let listed = items(&response["output"]);
        let output = if listed.len() > self.done.len() { listed } else { &self.done };
        // An id ties an item to the reasoning before it, and is of no use otherwise.
        let has_reasoning = output.iter().any(|item| item["type"] == "reasoning");
        for item in output {
            add(item, has_reasoning, draft)?;
        }
        draft.reach(Stage::Closed);
        Ok(())
    }
}

fn metered(response: &Value) -> Option<Metered> {
    let (wire, tier) = (&response["usage"], response["service_tier"].as_str());
    let usage = Usage {
        input: input_count(wire, "input_tokens")?,
        cached_input: count(&wire["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&wire["input_tokens_details"]["cache_write_tokens"]),
        output: count(&wire["output_tokens"]),
        ..Usage::default()
    };
    Some(Metered { tier: tier.map(String::from), stated: stated_cost(wire), ..usage.into() })
}

fn add(item: &Value, keeps_id: bool, draft: &mut Draft<'_>) -> Result<(), Fault> {
    let kept = pick(item, |key| key == "phase" || (keeps_id && key == "id"));
    let content = items(&item["content"]);
    match text(&item["type"]) {
        "message" => {
            if let Some(refusal) = content.iter().find(|part| part["type"] == "refusal") {
                return Err(Fault::withheld("refusal", text(&refusal["refusal"])));
            }
            let said: String = content.iter().map(|part| text(&part["text"])).collect();
            draft.add_text(&said, kept);
        }
        "function_call" => {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|key| text(&item[key]).into());
            draft.add_call(ToolCall { id, name, arguments }, kept)?;
        }
        "reasoning" => {
            let prose =
                items(&item["summary"]).iter().chain(content).map(|part| text(&part["text"]));
            let prose = prose.collect::<Vec<_>>().join("\n\n");
            draft.add_thought(&prose, pick(item, |key| key != "status"));
        }
        _ => draft.open(Kind::Opaque, pick(item, |_| true)),
    }
    Ok(())
}
