//! OpenAI's Responses protocol, used without state: the server stores nothing, and reasoning
//! comes back encrypted.

mod decode;
mod encode;

use serde_json::{Value, json};
use url::Url;
use volery_spec::Preset;

use crate::adapter::{Decoder, EncodeParams, ProtocolAdapter, append};
use crate::json::snake_case;
use crate::message_list::MessageList;

const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

pub(crate) struct Responses;

impl ProtocolAdapter for Responses {
    fn locate(&self, url: &mut Url, _model: &str) {
        append(url, ["responses"]);
    }

    fn settings(&self, preset: &Preset) -> Value {
        let effort =
            preset.reasoning_effort.as_deref().map(|it| if it == "off" { "none" } else { it });
        json!({
            "store": false,
            "include": [ENCRYPTED_REASONING],
            "temperature": preset.temperature,
            "top_p": preset.top_p,
            "reasoning": {"effort": effort},
            "tool_choice": preset.tool_choice,
        })
    }

    fn translate(&self, key: &str, value: &Value) -> Value {
        match key {
            "reasoningEffort" => json!({"reasoning": {"effort": value}}),
            "reasoningSummary" => json!({"reasoning": {"summary": value}}),
            "textVerbosity" => json!({"text": {"verbosity": value}}),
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
