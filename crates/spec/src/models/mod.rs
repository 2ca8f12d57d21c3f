//! Providers, presets and the model loop's caps.

mod preset;
mod protocol;
mod provider;
mod script;
mod vendors;

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use preset::{ModelKind, Preset, Price, ReasoningField, ToolChoice};
pub use protocol::Protocol;
pub use provider::{OptionKind, Provider, Timeout};
pub use script::{ScriptedCall, ScriptedReplies, ScriptedReply, ScriptedUsage};
pub use vendors::Vendor;

/// The settings of Volery's own model loop.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Runner {
    /// `ai` is the only mode.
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

    /// The vendor whose URL and key variable the provider called `name` uses. That is `None` if the
    /// provider has a URL of its own, so a vendor's key is never sent by default to a server that a
    /// file names.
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
