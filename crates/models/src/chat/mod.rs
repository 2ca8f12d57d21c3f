//! OpenAI's Chat Completions protocol, as the many servers that copy it really speak it.

mod decode;
mod encode;

use serde_json::{Value, json};
use url::Url;
use volery_spec::Preset;

use crate::adapter::{Adapter, Decoder, Order, append};
use crate::memo::List;
use crate::settings::snake_case;

/// Stored with a reply's reasoning: the name of the field that it came in.
const FIELD: &str = "field";
const DETAILS: &str = "reasoning_details";
/// Stored in place of a detail's prose that is the reply's whole reasoning.
const SAME_TEXT: Value = Value::Bool(true);

pub(crate) struct Chat;

impl Adapter for Chat {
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

    fn encode(&self, order: Order<'_>, list: &mut List) -> Vec<u8> {
        encode::encode(order, list)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Events::default())
    }
}
