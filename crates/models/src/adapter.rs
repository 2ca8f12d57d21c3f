//! What a wire protocol must supply. None of it does I/O.

use serde_json::Value;
use url::Url;
use volery_spec::Preset;

use crate::conversation::Conversation;
use crate::exchange_error::ExchangeError;
use crate::json::Fields;
use crate::message_list::MessageList;
use crate::reply_builder::ReplyBuilder;
use crate::workarounds::Workarounds;

/// One wire protocol: where its requests go, how they are encoded, and how its stream is decoded.
pub(crate) trait ProtocolAdapter: Sync {
    /// Turns a base URL into the URL that requests for `model` go to.
    fn locate(&self, url: &mut Url, model: &str);

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// Returns the preset's settings as fields of the body, without the output cap. The caller
    /// drops fields that are null.
    fn settings(&self, preset: &Preset) -> Value;

    /// Translates one setting, spelt as the AI SDK spells it, into fields of the body.
    fn translate(&self, key: &str, value: &Value) -> Value;

    fn encode(&self, params: EncodeParams<'_>, list: &mut MessageList) -> Vec<u8>;

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// All that goes into one request's body.
pub(crate) struct EncodeParams<'a> {
    pub conversation: &'a Conversation<'a>,
    pub preset: &'a Preset,
    pub workarounds: &'a Workarounds,
    /// The merged settings and options.
    pub fields: Fields,
    pub cap: u32,
}

/// Builds a reply from the events of one stream.
pub(crate) trait Decoder: Send {
    fn read(&mut self, data: &str, builder: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError>;

    /// Called once the reply is whole.
    fn finish(&mut self, _draft: &mut ReplyBuilder<'_>) -> Result<(), ExchangeError> {
        Ok(())
    }
}

pub(crate) fn append<'a>(url: &mut Url, segments: impl IntoIterator<Item = &'a str>) {
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
}

/// Whether the path ends in a segment such as `v1` or `v1beta`.
pub(crate) fn ends_in_version(url: &Url) -> bool {
    let last = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    matches!(last.as_bytes(), [b'v', b'0'..=b'9', ..])
}

pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(event: &'a str) -> Result<T, ExchangeError> {
    serde_json::from_str(event)
        .map_err(|error| ExchangeError::broken(format!("sent a malformed event: {error}")))
}

/// Converts a reasoning effort to a number of tokens, for older models that have no effort levels.
pub(crate) fn thinking_budget(effort: &str) -> u32 {
    match effort {
        "none" | "off" => 0,
        "minimal" => 1024,
        "low" => 2048,
        "medium" => 8192,
        "high" => 16_384,
        _ => effort.parse().unwrap_or(24_576),
    }
}
