//! The fields that every request to a model has.
//!
//! They come in layers, of which the later wins: the preset's settings, the provider's `options`,
//! and the preset's `provider_options`. Objects merge, and a null removes a field. Then `extra` and
//! the reasoning tier replace whole fields, and an agent's own settings come last.

use heck::ToLowerCamelCase;
use serde_json::{Value, json};
use volery_spec::{OptionKind, Preset, Protocol, Tuning};

use crate::Endpoint;
use crate::json::{Fields, merge, respell};
use crate::protocols::adapter_for;

/// Every name under which a server takes an output cap. These are removed from the options, so that
/// only the cap that the budget allows is sent.
const CAP_FIELDS: [&str; 5] =
    ["max_tokens", "max_output_tokens", "maxOutputTokens", "n_predict", "max_completion_tokens"];

/// Settings of the AI SDK that steer the SDK itself, and are no field of any request.
const SDK_ONLY: [&str; 7] = [
    "sendReasoning",
    "strictJsonSchema",
    "structuredOutputs",
    "structuredOutputMode",
    "systemMessageMode",
    "forceReasoning",
    "toolStreaming",
];

#[derive(Debug, Default)]
pub(crate) struct RequestSettings {
    /// The fields of the body, without the output cap.
    pub fields: Fields,
    pub cap: Option<u32>,
    /// The cap was written as `max_completion_tokens`.
    pub has_new_cap_name: bool,
}

impl RequestSettings {
    pub fn new(endpoint: &Endpoint, preset: &Preset, tuning: &Tuning) -> Self {
        let (protocol, adapter) = (endpoint.protocol, adapter_for(endpoint.protocol));
        let mut this = Self { cap: preset.max_output_tokens, ..Self::default() };
        merge(&mut this.fields, adapter.settings(preset));
        // A name with a `~` is an alias, such as that of the latest Sonnet.
        let is_claude = preset.api_id().trim_start_matches('~').starts_with("anthropic/");
        if endpoint.seller.is_openrouter() && is_claude {
            // Claude caches only when asked, also behind this router.
            merge(&mut this.fields, json!({"cache_control": {"type": "ephemeral"}}));
        }
        for (key, value) in endpoint.options.iter().chain(&preset.provider_options) {
            match protocol.option_kind(&endpoint.name, key, value) {
                OptionKind::Field => this.lay(json!({key: value}), protocol),
                OptionKind::OwnGroup => {
                    let group = value.as_object().into_iter().flatten();
                    for (key, value) in group.filter(|(key, _)| !SDK_ONLY.contains(&key.as_str())) {
                        this.lay(adapter.translate(key, value), protocol);
                    }
                }
                OptionKind::OtherGroup => {}
            }
        }
        let tier = tuning.reasoning.as_ref().or(preset.reasoning_default.as_ref());
        let tier_fields = preset.reasoning.as_ref().zip(tier).and_then(|(all, tier)| all.get(tier));
        for (key, value) in preset.extra.iter().chain(tier_fields.into_iter().flatten()) {
            this.lay(json!({key: null}), protocol);
            this.lay(json!({key: value}), protocol);
        }
        this.tune(preset, tuning, tier.filter(|_| preset.reasoning.is_none()), protocol);
        this
    }

    /// Applies an agent's own settings. `effort` is the reasoning tier, if the model has no table
    /// of tiers.
    fn tune(
        &mut self,
        preset: &Preset,
        tuning: &Tuning,
        effort: Option<&String>,
        protocol: Protocol,
    ) {
        let effort =
            effort.map(|effort| if effort == "off" { "none".into() } else { effort.clone() });
        // A thinking budget and an effort level cannot be sent together, so the earlier setting is
        // removed.
        let cleared = match protocol {
            _ if effort.is_none() => Value::Null,
            Protocol::Anthropic => json!({"thinking": null, "output_config": {"effort": null}}),
            Protocol::Google => json!({"generationConfig": {"thinkingConfig": null}}),
            _ => Value::Null,
        };
        merge(&mut self.fields, cleared);
        let plain = Preset { model: Some(preset.api_id().into()), ..Preset::default() };
        let tuned =
            Preset { temperature: tuning.temperature, reasoning_effort: effort, ..plain.clone() };
        let adapter = adapter_for(protocol);
        let own = changes(&adapter.settings(&plain), adapter.settings(&tuned));
        merge(&mut self.fields, own.unwrap_or_default());
        self.cap = tuning.max_tokens.or(self.cap);
    }

    fn lay(&mut self, layer: Value, protocol: Protocol) {
        // Google takes either spelling, and two spellings of one field would not merge.
        let layer = match protocol {
            Protocol::Google => respell(&layer, 3, str::to_lower_camel_case),
            _ => layer,
        };
        let Value::Object(mut layer) = layer else { return };
        layer.retain(|key, _| !protocol.fixed_fields().contains(&key.as_str()));
        self.take_cap(&mut layer);
        if let Some(Value::Object(config)) = layer.get_mut("generationConfig") {
            config.shift_remove("candidateCount");
            self.take_cap(config);
        }
        merge(&mut self.fields, layer.into());
    }

    fn take_cap(&mut self, fields: &mut Fields) {
        for name in CAP_FIELDS {
            let Some(value) = fields.shift_remove(name) else { continue };
            // A placeholder in the options gives a string.
            let cap =
                value.as_u64().or_else(|| value.as_str()?.parse().ok()).filter(|cap| *cap > 0);
            if let Some(cap) = cap {
                self.cap = Some(cap.try_into().unwrap_or(u32::MAX));
                self.has_new_cap_name = name == "max_completion_tokens";
            }
        }
    }
}

/// The parts of `after` that `before` does not have.
fn changes(before: &Value, after: Value) -> Option<Value> {
    match after {
        _ if after == *before => None,
        Value::Object(fields) => {
            let changed = |(key, value)| Some((changes(&before[&key], value)?, key));
            Some(fields.into_iter().filter_map(changed).map(|(value, key)| (key, value)).collect())
        }
        _ => Some(after),
    }
}
