//! OpenAI's Chat Completions protocol, as the many servers that copy it really speak it.

mod decode;
mod encode;

use serde_json::{Value, json};
use url::Url;
use volery_spec::Preset;

use crate::adapter::{Decoder, EncodeParams, ProtocolAdapter, append};
use crate::json::snake_case;
use crate::message_list::MessageList;

/// The key, stored with a reply's reasoning, that names the field in which the reasoning came.
const FIELD: &str = "field";
const DETAILS: &str = "reasoning_details";
/// Stored in place of a detail's text when that equals the reply's reasoning, to keep only one
/// copy.
const SAME_TEXT: Value = Value::Bool(true);

pub(crate) struct Chat;

impl ProtocolAdapter for Chat {
    fn locate(&self, url: &mut Url, _model: &str) {
        append(url, ["chat", "completions"]);
    }

    fn settings(&self, preset: &Preset) -> Value {
        json!({
            "stream_options": {"include_usage": true},
            "temperature": preset.temperature,
            "top_p": preset.top_p,
            "top_k": preset.top_k,
            "reasoning_effort": preset.reasoning_effort,
            "tool_choice": preset.tool_choice,
        })
    }

    fn translate(&self, key: &str, value: &Value) -> Value {
        match key {
            "textVerbosity" => json!({"verbosity": value}),
            _ => snake_case(key, value, 1),
        }
    }

    fn encode(&self, params: EncodeParams<'_>, list: &mut MessageList) -> Vec<u8> {
        encode::encode(params, list)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::EventDecoder::default())
    }
}
