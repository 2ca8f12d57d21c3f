//! OpenAI's Responses protocol, used without state: the server stores nothing, and reasoning
//! comes back encrypted.

mod decode;
mod encode;

use serde_json::{Value, json};
use url::Url;
use volery_spec::Preset;

use crate::adapter::{Adapter, Decoder, Order, append};
use crate::memo::List;
use crate::settings::snake_case;

const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

pub(crate) struct Responses;

impl Adapter for Responses {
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

    fn encode(&self, order: Order<'_>, list: &mut List) -> Vec<u8> {
        encode::encode(order, list)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Events::default())
    }
}
