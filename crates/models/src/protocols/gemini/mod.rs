//! Google's `streamGenerateContent` protocol.

mod decode;
mod encode;

use serde_json::{Value, json};
use url::Url;
use volery_spec::{Preset, ToolChoice};

use crate::adapter::{
    Decoder, EncodeParams, ProtocolAdapter, append, ends_in_version, thinking_budget,
};
use crate::message_list::MessageList;

/// Google's documented value for the signature of a call that Gemini did not make.
pub(crate) const STAND_IN_SIGNATURE: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

impl ProtocolAdapter for Gemini {
    fn locate(&self, url: &mut Url, model: &str) {
        // On Vertex the version comes earlier in the path.
        if !ends_in_version(url) && !url.path().contains("/publishers/") {
            append(url, ["v1beta"]);
        }
        let collection = (!model.contains('/')).then_some("models");
        append(
            url,
            collection.into_iter().chain(format!("{model}:streamGenerateContent").split('/')),
        );
        url.query_pairs_mut().append_pair("alt", "sse");
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.into())).into_iter().collect()
    }

    fn settings(&self, preset: &Preset) -> Value {
        let thinking = match preset.reasoning_effort.as_deref() {
            None => Value::Null,
            Some("none" | "off") => json!({"thinkingBudget": 0}),
            Some(effort) if is_before_3(preset.api_id()) => {
                json!({"thinkingBudget": thinking_budget(effort), "includeThoughts": true})
            }
            Some(effort) => {
                json!({"thinkingLevel": effort.to_uppercase(), "includeThoughts": true})
            }
        };
        let mode = preset.tool_choice.map(|choice| match choice {
            ToolChoice::Auto => "AUTO",
            ToolChoice::Required => "ANY",
            ToolChoice::None => "NONE",
        });
        json!({
            "generationConfig": {
                "temperature": preset.temperature,
                "topP": preset.top_p,
                "topK": preset.top_k,
                "thinkingConfig": thinking,
            },
            "toolConfig": {"functionCallingConfig": {"mode": mode}},
        })
    }

    fn translate(&self, key: &str, value: &Value) -> Value {
        match key {
            "safetySettings" | "cachedContent" | "labels" | "serviceTier" | "generationConfig"
            | "toolConfig" => {
                json!({key: value})
            }
            _ => json!({"generationConfig": {key: value}}),
        }
    }

    fn encode(&self, params: EncodeParams<'_>, list: &mut MessageList) -> Vec<u8> {
        encode::encode(params, list)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::EventDecoder)
    }
}

/// Models before Gemini 3 have no thinking levels, and take no image inside a function's response.
fn is_before_3(model: &str) -> bool {
    model.contains("gemini-1.") || model.contains("gemini-2.")
}
