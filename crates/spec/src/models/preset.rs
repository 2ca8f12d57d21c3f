//! A model with its settings and its price.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Deferred, Timeout};

/// One model with its settings, or a list of presets to fall back through.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// A key of `providers`, or a built-in vendor. Required without `model_list`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The model's id. Required without `model_list`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The id that is sent to the provider. Unwritten: `model`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_model: Option<String>,
    /// Presets or `<vendor>/<model>` names to try in order. No other key may be set with it. See
    /// docs/guides/models.md#fallback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_list: Option<Vec<String>>,
    /// How hard the model thinks, such as `low` or `high`. See docs/reference/models.md#protocols.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// The sampling setting of this name, passed to the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub temperature: Option<f64>,
    /// The sampling setting of this name, passed to the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub top_p: Option<f64>,
    /// The sampling setting of this name, passed to the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<u32>,
    /// The most tokens in one reply. See docs/guides/budgets.md#how-calls-are-counted. Unwritten: 16,384, doubled after a
    /// cut-off.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u32>,
    /// The model's context window in tokens. 0 is unknown, and then a `summarize_at` in percent becomes
    /// 0. Unwritten: 260,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_limit: Option<u64>,
    /// Whether the model may, must or must not call a tool. Unwritten: the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// Whether the model is sent images. See docs/reference/models.md#images. Unwritten: until its provider
    /// refuses one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<bool>,
    /// For `openai-compatible`: the field in which reasoning is sent back, or `false` for none.
    /// Unwritten: the field that it came in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_field: Option<ReasoningField>,
    /// Restricts `reasoning_field` to reasoning that came in this field. Unwritten: any field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_field_from: Option<String>,
    /// The tiers that an agent's `reasoning` may name, each with its fields for the body. See
    /// docs/reference/models.md#reasoning-tiers. Unwritten: the usual efforts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<IndexMap<String, Map<String, Value>>>,
    /// The tier of agents that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_default: Option<String>,
    /// An `embedding` model is for the knowledge base. Unwritten: `chat`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<ModelKind>,
    /// The number of dimensions of an embedding. Unwritten: the model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub dimensions: Option<u32>,
    /// The longest that a whole request may take, or `false` for no limit. Unwritten: the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<Timeout>,
    /// What the model costs. See docs/reference/models.md#prices. Unwritten: built in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// Extra fields for each request body. They are merged over the provider's `options`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub provider_options: Map<String, Value>,
    /// Fields for each request body. Each replaces the whole field of that name in the options,
    /// without merging.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
    /// Extra request headers. They override the provider's.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub headers: IndexMap<String, Deferred>,
}

impl Preset {
    pub const DEFAULT_CONTEXT_LIMIT: u64 = 260_000;
    /// The tiers of a model that declares none.
    pub const EFFORTS: [&str; 8] =
        ["off", "none", "minimal", "low", "medium", "high", "xhigh", "max"];

    /// The names that `reasoning` may have with this model.
    pub fn tiers(&self) -> Vec<&str> {
        match &self.reasoning {
            Some(table) => table.keys().map(String::as_str).collect(),
            None => Self::EFFORTS.into(),
        }
    }

    /// Whether the window is known, so that a percentage of it has a meaning.
    pub fn has_window(&self) -> bool {
        self.context_limit != Some(0)
    }

    /// The id that the provider knows the model by.
    pub fn api_id(&self) -> &str {
        self.api_model.as_deref().or(self.model.as_deref()).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ModelKind {
    Chat,
    Embedding,
}

/// A field's name, or `false` for none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ReasoningField {
    Off(#[schemars(extend("const" = false))] bool),
    Named(String),
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of the tokens that are sent to the model.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// The price of the tokens that the model writes.
    #[schemars(range(min = 0))]
    pub output: f64,
    /// The price of input that is read from the provider's cache. Unwritten: as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// The price of input that is written to that cache. Unwritten: as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    Auto,
    Required,
    None,
}
