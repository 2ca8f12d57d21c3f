//! What a wire protocol must supply. None of it does I/O.

use serde_json::{Map, Value};
use url::Url;
use volery_spec::{Preset, Protocol};

use crate::conversation::Conversation;
use crate::draft::Draft;
use crate::failure::Fault;
use crate::lessons::Lessons;
use crate::memo::List;
use crate::{anthropic, chat, gemini, responses};

pub(crate) type Fields = Map<String, Value>;

pub(crate) trait Adapter: Sync {
    /// Turns a base URL into the one that requests for `model` go to.
    fn locate(&self, url: &mut Url, model: &str);

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// The preset's settings as fields of the body, but for the output cap. Nulls are left out.
    fn settings(&self, preset: &Preset) -> Value;

    /// The body's fields for one setting of the AI SDK.
    fn translate(&self, key: &str, value: &Value) -> Value;

    fn encode(&self, order: Order<'_>, list: &mut List) -> Vec<u8>;

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// All that goes into one request's body.
pub(crate) struct Order<'a> {
    pub conversation: &'a Conversation<'a>,
    pub preset: &'a Preset,
    pub lessons: &'a Lessons,
    /// The merged settings and options.
    pub fields: Fields,
    pub cap: u32,
}

/// Folds one stream's events into a draft.
pub(crate) trait Decoder: Send {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Fault>;

    /// Called once the reply is whole.
    fn finish(&mut self, _draft: &mut Draft<'_>) -> Result<(), Fault> {
        Ok(())
    }
}

pub(crate) fn of(protocol: Protocol) -> &'static dyn Adapter {
    match protocol {
        Protocol::OpenaiCompatible | Protocol::Script => &chat::Chat,
        Protocol::Openai => &responses::Responses,
        Protocol::Anthropic => &anthropic::Anthropic,
        Protocol::Google => &gemini::Gemini,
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

pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(event: &'a str) -> Result<T, Fault> {
    serde_json::from_str(event)
        .map_err(|error| Fault::broken(format!("sent a malformed event: {error}")))
}

/// A string field, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Those of an object's fields that are not null and pass `keep`.
pub(crate) fn pick(object: &Value, keep: impl Fn(&str) -> bool) -> Fields {
    let fields = object.as_object().into_iter().flatten();
    let kept = fields.filter(|(key, value)| !value.is_null() && keep(key));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `object` with `fields` added.
pub(crate) fn with(mut object: Value, fields: Option<&Fields>) -> Value {
    if let (Some(object), Some(fields)) = (object.as_object_mut(), fields) {
        object.extend(fields.clone());
    }
    object
}

/// An effort as a number of tokens, for models from before effort levels.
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
