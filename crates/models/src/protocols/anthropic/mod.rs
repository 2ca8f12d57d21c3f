//! Anthropic's Messages protocol.

mod decode;
mod encode;

use serde_json::{Value, json};
use url::Url;
use volery_spec::{Preset, ToolChoice};

use crate::adapter::{
    Decoder, EncodeParams, ProtocolAdapter, append, ends_in_version, thinking_budget,
};
use crate::json::snake_case;
use crate::message_list::MessageList;

pub(crate) struct Anthropic;

impl ProtocolAdapter for Anthropic {
    fn locate(&self, url: &mut Url, _model: &str) {
        let version = (!ends_in_version(url)).then_some("v1");
        append(url, version.into_iter().chain(["messages"]));
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.into()));
        key.into_iter().chain([("anthropic-version", "2023-06-01".into())]).collect()
    }

    fn settings(&self, preset: &Preset) -> Value {
        let (thinking, effort) = match preset.reasoning_effort.as_deref() {
            None => (Value::Null, None),
            Some("none" | "off") => (json!({"type": "disabled"}), None),
            Some(effort) if thinks_by_budget(preset.api_id()) => {
                (json!({"type": "enabled", "budget_tokens": thinking_budget(effort)}), None)
            }
            Some("minimal") => (json!({"type": "adaptive"}), Some("low")),
            effort => (json!({"type": "adaptive"}), effort),
        };
        let choice = preset.tool_choice.map(|choice| match choice {
            ToolChoice::Auto => "auto",
            ToolChoice::Required => "any",
            ToolChoice::None => "none",
        });
        json!({
            "temperature": preset.temperature,
            "top_p": preset.top_p,
            "top_k": preset.top_k,
            "thinking": thinking,
            "output_config": {"effort": effort},
            "tool_choice": {"type": choice},
            // The encoder moves this to the breakpoints, so options can change or remove those.
            "cache_control": {"type": "ephemeral"},
        })
    }

    fn translate(&self, key: &str, value: &Value) -> Value {
        match key {
            "effort" => json!({"output_config": {"effort": value}}),
            "disableParallelToolUse" => {
                json!({"tool_choice": {"disable_parallel_tool_use": value}})
            }
            _ => snake_case(key, value, 2),
        }
    }

    fn encode(&self, params: EncodeParams<'_>, list: &mut MessageList) -> Vec<u8> {
        encode::encode(params, list)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::EventDecoder::default())
    }
}

/// Whether the model is Claude 4.5 or older, which takes a budget instead of adaptive thinking.
fn thinks_by_budget(model: &str) -> bool {
    let model = model.replace('.', "-");
    let marks = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025", "-4@"];
    model.contains("claude")
        && (model.ends_with("-4") || marks.iter().any(|mark| model.contains(mark)))
}

/// Later Claude models reject a thinking block once anything before it has changed, as it does
/// with a summary or a new prompt. That holds behind a gateway too.
pub(crate) fn binds_reasoning(model: &str) -> bool {
    model.contains("claude") && !thinks_by_budget(model)
}
