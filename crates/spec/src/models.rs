//! Providers, presets and the model loop's caps.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AgentSpec, Deferred, Secret, Vendor};

/// The model loop.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Runner {
    /// There is only this one.
    pub mode: RunnerMode,
    /// The model of agents that name none: a preset, or `<vendor>/<model>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The most model replies in one activation. Unwritten: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_iterations: Option<u32>,
    /// The most tool calls in one activation. Unwritten: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_tool_calls: Option<u32>,
    /// Providers and presets. Also read from `llm/<vendor>.yaml`. See docs/reference/models.md.
    pub models: Models,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunnerMode {
    #[default]
    Ai,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Models {
    /// Model servers, by name.
    pub providers: IndexMap<String, Provider>,
    /// Models with their settings, by name.
    pub presets: IndexMap<String, Preset>,
}

impl Models {
    /// The models that `name` stands for, in the order to try them, each once.
    pub fn candidates(&self, name: &str) -> Vec<String> {
        let (mut seen, mut unseen, mut candidates) = (HashSet::new(), vec![name], Vec::new());
        while let Some(name) = unseen.pop() {
            match self.presets.get(name).and_then(|preset| preset.model_list.as_ref()) {
                _ if !seen.insert(name) => {}
                Some(list) => unseen.extend(list.iter().rev().map(String::as_str)),
                None => candidates.push(name.to_owned()),
            }
        }
        candidates
    }

    /// The preset called `name`, or the one that `<vendor>/<model>` is short for.
    pub fn preset(&self, name: &str) -> Option<Cow<'_, Preset>> {
        if let Some(preset) = self.presets.get(name) {
            return Some(Cow::Borrowed(preset));
        }
        let (provider, model) = name.split_once('/').filter(|(_, model)| !model.is_empty())?;
        let (provider, model) = (Some(provider.into()), Some(model.into()));
        Some(Cow::Owned(Preset { provider, model, ..Preset::default() }))
    }

    /// The provider called `name`: a declared one, or else a built-in vendor's.
    pub fn provider(&self, name: &str) -> Option<Cow<'_, Provider>> {
        let built_in = || Vendor::named(name).map(|vendor| Provider::new(vendor.protocol));
        self.providers.get(name).map(Cow::Borrowed).or_else(|| built_in().map(Cow::Owned))
    }

    /// The vendor whose URL and key variable the provider called `name` takes, having no URL of
    /// its own. So a vendor's key is never sent by default to a server that a file names.
    pub fn vendor(&self, name: &str) -> Option<&'static Vendor> {
        match self.providers.get(name) {
            None => Vendor::named(name),
            Some(Provider { base_url: None, base_url_env: None, protocol, .. }) => {
                Vendor::owning(*protocol)
            }
            Some(_) => None,
        }
    }
}

/// A model server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// The wire protocol. `script` answers from a file instead. See docs/reference/models.md#protocols.
    #[serde(rename = "type")]
    pub protocol: Protocol,
    /// The API key. Beats `api_key_env`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key: Option<Secret>,
    /// The environment variable that holds the API key. Unwritten: the vendor's, if no URL is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// The server's http or https URL, without credentials or the protocol's own path. Beats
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
    /// Only and always with `type: script`: replies in order, by an agent's id or counted key. A map,
    /// an import or a path. See docs/guides/models.md#test-with-a-scripted-model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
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

/// The wire protocol. `script` answers from a file instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    OpenaiCompatible,
    Openai,
    Anthropic,
    Google,
    Script,
}

impl Protocol {
    /// As written in `type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenaiCompatible => "openai-compatible",
            Self::Openai => "openai",
            Self::Anthropic => "anthropic",
            Self::Google => "google",
            Self::Script => "script",
        }
    }

    /// The fields of a request body that options cannot set.
    pub fn fixed_fields(self) -> &'static [&'static str] {
        match self {
            Self::OpenaiCompatible => &["model", "stream", "tools", "messages", "n"],
            Self::Openai => &["model", "stream", "tools", "instructions", "input"],
            Self::Anthropic => &["model", "stream", "tools", "system", "messages"],
            Self::Google => &["model", "stream", "tools", "systemInstruction", "contents"],
            Self::Script => &[],
        }
    }

    /// What an entry of the options of the provider called `provider` is.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OptionKind {
    /// A field of the request body.
    Field,
    /// Settings under the provider's name or type, spelt as the AI SDK spells them.
    OwnGroup,
    /// Such settings for another vendor.
    OtherGroup,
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
    /// Presets or `<vendor>/<model>` names to try in order. Excludes every other key. See
    /// docs/guides/models.md#fallback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_list: Option<Vec<String>>,
    /// How hard the model thinks, such as `low` or `high`. See docs/reference/models.md#protocols.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// Passed to the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub temperature: Option<f64>,
    /// Passed to the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub top_p: Option<f64>,
    /// Passed to the provider.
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
    /// Only reasoning that came in this field is renamed to `reasoning_field`. Unwritten: any.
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
    /// The length of an embedding. Unwritten: the model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub dimensions: Option<u32>,
    /// The longest that a whole request may take, or `false` for no limit. Unwritten: the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<Timeout>,
    /// What the model costs. See docs/reference/models.md#prices. Unwritten: built in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// Extra fields for each request body, over the provider's `options`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub provider_options: Map<String, Value>,
    /// Fields for each request body that replace those of the options whole, without merging.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
    /// Extra request headers, over the provider's.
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

    /// Whether a share of the window means anything.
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

/// An agent's own settings for its model, which beat all of the preset's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tuning {
    pub reasoning: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
}

impl From<&AgentSpec> for Tuning {
    fn from(agent: &AgentSpec) -> Self {
        let AgentSpec { temperature, max_tokens, .. } = *agent;
        Self { reasoning: agent.reasoning.clone(), temperature, max_tokens }
    }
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
    /// What is sent to the model.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// What the model writes.
    #[schemars(range(min = 0))]
    pub output: f64,
    /// Input that is read from the provider's cache. Unwritten: as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// Input that is written to that cache. Unwritten: as `input`.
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

/// Replies by agent id. The key of a counted entry serves each of its agents.
pub type Script = IndexMap<String, Vec<ScriptedReply>>;

/// One reply of a scripted model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptedReply {
    /// Text that must be in the messages and results since the agent's last reply, or the activation
    /// fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
    /// What the model says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The tools that the model calls. With none, the activation ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ScriptedCall>,
    /// How long the reply takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    /// The tokens that the reply counts as, at the preset's `price`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<ScriptedUsage>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptedUsage {
    /// Tokens read.
    pub input: u64,
    /// Tokens written. They are kept within the output cap.
    pub output: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCall {
    /// The tool's name, such as `shell.exec`.
    pub tool: String,
    /// The tool's arguments.
    #[serde(default)]
    pub args: Map<String, Value>,
}
