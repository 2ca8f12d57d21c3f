//! A model server, and the options that its requests carry.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Deferred, Protocol, ScriptedReplies, Secret, Vendor};

/// A model server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// The wire protocol. `script` answers from a file instead. See docs/reference/models.md#protocols.
    #[serde(rename = "type")]
    pub protocol: Protocol,
    /// The API key. Overrides `api_key_env`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key: Option<Secret>,
    /// The environment variable that holds the API key. Unwritten: the vendor's, unless a URL is
    /// set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// The server's http or https URL, without credentials or the protocol's own path. Overrides
    /// `base_url_env`. `openai-compatible` needs one of the two. Unwritten: the vendor's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// The environment variable that holds the server's URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_url_env: Option<String>,
    /// Extra request headers.
    #[serde(default)]
    pub headers: IndexMap<String, Deferred>,
    /// The longest that a whole request may take, or `false` for no limit. Unwritten: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<Timeout>,
    /// The longest silence from the server, or `false` for no limit. Unwritten: 10 minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunk_timeout_ms: Option<Timeout>,
    /// Extra fields for each request body. See docs/reference/models.md#options-and-headers.
    #[serde(default)]
    pub options: Map<String, Value>,
    /// Fields of the body to name in the message when the server answers 400.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hint_keys: Vec<String>,
    /// The replies of each agent in order, by its id or by the key of its entry. Give a map, an import
    /// or a path. Required with `type: script`, and an error otherwise. See docs/guides/models.md#test-with-a-scripted-model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<ScriptedReplies>,
}

impl Provider {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            api_key: None,
            api_key_env: None,
            base_url: None,
            base_url_env: None,
            headers: IndexMap::new(),
            timeout_ms: None,
            chunk_timeout_ms: None,
            options: Map::new(),
            hint_keys: Vec::new(),
            script: None,
        }
    }
}

/// Milliseconds, or `false` for no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Timeout {
    Millis(#[schemars(range(min = 1))] u64),
    Off(#[schemars(extend("const" = false))] bool),
}

impl Timeout {
    pub fn limit(self) -> Option<Duration> {
        match self {
            Self::Millis(millis) => Some(Duration::from_millis(millis)),
            Self::Off(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OptionKind {
    /// A field of the request body.
    Field,
    /// Settings under the provider's name or type, spelt as the AI SDK spells them.
    OwnGroup,
    /// Settings under another vendor's name, which are ignored.
    OtherGroup,
}

impl Protocol {
    /// Classifies one entry in the options of the provider called `provider`.
    pub fn option_kind(self, provider: &str, key: &str, value: &Value) -> OptionKind {
        // A provider may happen to be named like a field that holds an object.
        const OBJECT_FIELDS: [&str; 6] =
            ["provider", "reasoning", "thinking", "metadata", "text", "options"];
        let is_compatible = self == Self::OpenaiCompatible;
        let is_own = key == self.name()
            || (key == provider && !OBJECT_FIELDS.contains(&key))
            || (is_compatible && matches!(key, "openai" | "openaiCompatible"));
        match value {
            Value::Object(_) if is_own => OptionKind::OwnGroup,
            Value::Object(_) if !is_compatible && Vendor::named(key).is_some() => {
                OptionKind::OtherGroup
            }
            _ => OptionKind::Field,
        }
    }
}
