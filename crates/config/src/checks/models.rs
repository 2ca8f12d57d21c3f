//! Providers, presets, and the model of each agent.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use volery_spec::{Deferred, ModelKind, NO_ROLE, OptionKind, Preset, Protocol, Provider, Vendor};

use super::Checker;
use crate::claude_agent::INHERIT;
use crate::folder::profiles::LISTED;
use crate::report::quote;
use crate::settings::Cursor;

impl Checker<'_> {
    pub(super) fn models(&mut self) {
        let (runner, at) = (&self.spec.backend.runner, self.top.path("backend.runner"));
        for (name, provider) in &runner.models.providers {
            let at = at.path("models.providers").get(name);
            self.provider(provider, at);
            if at.get("type").is_written() {
                self.options(&provider.options, name, provider.protocol, at.get("options"));
            }
        }
        for (name, preset) in &runner.models.presets {
            let at = at.path("models.presets").get(name);
            self.preset(preset, at);
            if let Some(tier) = &preset.reasoning_default
                && !at.get("reasoning").is_doubtful()
            {
                self.tier(tier, name, preset, at.get("reasoning_default"));
            }
        }
        self.fallback_loops();
        if let Some(model) = &runner.model {
            self.chat_model(model, at.get("model"));
        }
        for (key, agent, agent_at) in super::agent_entries(self.spec, self.top) {
            let own = agent_at.get("model");
            // A coding CLI needs no model, and knows names that we do not.
            if agent.coder().is_some() || !agent_at.has_own_loop() && !agent_at.is_doubtful() {
                continue;
            } else if own.is_written() {
                self.chat_model(&agent.model, own);
                let is_replaced = |it: &&str| *it != agent.model && *it != INHERIT;
                if let Some(written) =
                    own.text().filter(is_replaced).filter(|_| agent.inherit_model)
                {
                    let message = format!(
                        "no agent uses {}, so this one inherits its model",
                        own.show(written)
                    );
                    self.report.notice(own, message).help("name a preset or `<vendor>/<model>`");
                }
            } else if own.is_missing() && at.get("model").is_missing() {
                self.report
                    .error(
                        agent_at.key(),
                        format!("the agent {} has no model", quote(key.as_str())),
                    )
                    .help("name a preset or `<vendor>/<model>` in its `model`, or in `backend.runner.model`");
            }
            if !own.is_doubtful() {
                self.agent_settings(key.as_str(), agent, agent_at);
            }
        }
    }

    pub(super) fn model_reference(&mut self, name: &str, at: Cursor) {
        let presets = self.top.path("backend.runner.models.presets");
        if !presets.get(name).is_missing() {
            return;
        }
        let advice = match name.split_once('/').filter(|(_, model)| !model.is_empty()) {
            Some((vendor, _)) if self.takes_any_model(vendor) => return,
            Some((vendor, _)) if self.may_be_provider(vendor) => {
                let message = format!("the vendor's profile lists no model {}", at.show(name));
                let is_own = |key: &&str| key.split('/').next() == Some(vendor);
                return self.report.error(at, message).suggest(name, presets.keys().filter(is_own));
            }
            _ => self.report.error(at, format!("unknown model preset {}", at.show(name))),
        };
        let providers = self.top.path("backend.runner.models.providers");
        let with_vendor = name
            .split_once('/')
            .and_then(|(vendor, _)| volery_spec::text::nearest(vendor, provider_names(providers)));
        match with_vendor {
            Some(vendor) => advice.help(format!("did you mean the vendor `{vendor}`?")),
            None if name.contains('/') => {
                advice.help("describe its vendor in `llm/<vendor>.yaml`, or under `providers`");
            }
            None if presets.keys().next().is_none() => {
                advice.help(
                    "write `<vendor>/<model>`, or declare it under `backend.runner.models.presets`",
                );
            }
            None => advice.suggest(name, presets.keys()),
        }
    }

    /// Whether any model name is valid for the provider. If its `llm/` file lists models, only
    /// those are.
    pub(super) fn takes_any_model(&self, provider: &str) -> bool {
        let at = self.top.path("backend.runner.models.providers").get(provider);
        self.may_be_provider(provider) && !at.get(LISTED).is_written()
    }

    fn may_be_provider(&self, name: &str) -> bool {
        Vendor::named(name).is_some()
            || !self.top.path("backend.runner.models.providers").get(name).is_missing()
    }

    fn provider(&mut self, provider: &Provider, at: Cursor) {
        self.variable_name(provider.api_key_env.as_deref(), at, "api_key_env");
        self.variable_name(provider.base_url_env.as_deref(), at, "base_url_env");
        self.headers(&provider.headers, at.get("headers"));
        if let Some(url) = &provider.base_url {
            self.url(url, at, "base_url");
        }
        let has_no_url = at.get("base_url").is_missing() && at.get("base_url_env").is_missing();
        match provider.protocol {
            Protocol::OpenaiCompatible if has_no_url => self
                .report
                .error(
                    at.key(),
                    "an `openai-compatible` provider needs `base_url` or `base_url_env`",
                )
                .help("a `base_url` that is one unset `${VAR}` counts as missing"),
            Protocol::Script if at.get("script").is_missing() => self
                .report
                .error(at.key(), "a provider of type `script` needs `script`")
                .help("write `script: @import(replies.yaml)`"),
            _ => {}
        }
        let Some(script) = &provider.script else { return };
        if provider.protocol != Protocol::Script {
            self.report.error(at.get("script").key(), "`script` needs `type: script`");
        }
        for id in script.keys() {
            if id != NO_ROLE && self.spec.role(id).is_none() && !self.may_be_agent(id) {
                let counted = self.spec.agents.iter().filter(|(_, entry)| entry.size() > 1);
                let counted: Vec<_> = counted.map(|(key, _)| key.as_str()).take(100).collect();
                self.unknown_agent(id, at.get("script").get(id).key(), &quote(id), &counted);
            }
        }
    }

    /// The URL is never repeated in a message, since it may hold a password.
    pub(super) fn url(&mut self, text: &str, section: Cursor, key: &str) {
        let at = section.get(key);
        match volery_spec::http_url(text) {
            None => self
                .report
                .error(at, format!("`{key}` must be an http or https URL"))
                .help("for example `http://127.0.0.1:8080/v1`"),
            Some(url) if !url.username().is_empty() || url.password().is_some() => self
                .report
                .error(at, format!("`{key}` must not hold a user name or password"))
                .help("use `api_key`, or an `Authorization` entry in `headers`"),
            Some(_) => {}
        }
    }

    pub(super) fn headers(&mut self, headers: &IndexMap<String, Deferred>, at: Cursor) {
        let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        for (name, value) in headers {
            if name.is_empty() || !name.chars().all(is_token) {
                self.report
                    .error(at.get(name).key(), format!("invalid header name {}", quote(name)))
                    .help("a name has ASCII letters, digits and `-`, and no spaces");
            } else if value.as_str().contains(|c: char| c.is_ascii_control() && c != '\t') {
                let message = "a header's value must be one line, with no control characters";
                self.report.error(at.get(name), message);
            }
        }
    }

    fn preset(&mut self, preset: &Preset, at: Cursor) {
        if let Some(list) = &preset.model_list {
            for key in at.keys().filter(|key| *key != "model_list" && at.get(key).is_written()) {
                self.report
                    .error(
                        at.get(key).key(),
                        format!("`{key}` cannot be used together with `model_list`"),
                    )
                    .help("set it on the presets that the list names");
            }
            if list.is_empty() && !at.get("model_list").is_doubtful() {
                self.report.error(at.get("model_list").key(), "`model_list` names no preset");
            }
            at.get("model_list").zip(list).for_each(|(name, at)| self.model_reference(name, at));
            return;
        }
        self.headers(&preset.headers, at.get("headers"));
        for key in ["provider", "model"] {
            if at.get(key).is_missing() && at.get("model_list").is_missing() {
                self.report
                    .error(at.key(), format!("the key `{key}` is missing"))
                    .help("a preset has `provider` and `model`, or else `model_list`");
            }
        }
        let providers = self.top.path("backend.runner.models.providers");
        let Some(name) = &preset.provider else { return };
        if !self.may_be_provider(name) {
            let at = at.get("provider");
            let message = format!("unknown provider {}", at.show(name));
            self.report.error(at, message).suggest(name, provider_names(providers));
        }
        let is_typed =
            providers.get(name).is_missing() || providers.get(name).get("type").is_written();
        let provider = self.spec.backend.runner.models.provider(name).filter(|_| is_typed);
        let Some(protocol) = provider.map(|provider| provider.protocol) else { return };
        self.options(&preset.provider_options, name, protocol, at.get("provider_options"));
        self.options(&preset.extra, name, protocol, at.get("extra"));
        for (tier, fields) in preset.reasoning.iter().flatten() {
            self.options(fields, name, protocol, at.get("reasoning").get(tier));
        }
        let is_embedding = preset.kind == Some(ModelKind::Embedding);
        for (key, needed, is_met) in [
            ("dimensions", "kind: embedding", is_embedding),
            ("reasoning_field_from", "reasoning_field", preset.reasoning_field.is_some()),
        ] {
            if at.get(key).is_written() && !is_met {
                self.report
                    .notice(at.get(key).key(), format!("`{key}` has no effect without `{needed}`"));
            }
        }
        let unused: &[_] = match protocol {
            Protocol::Openai => &["top_k", "reasoning_field"],
            Protocol::Anthropic | Protocol::Google => &["reasoning_field"],
            Protocol::OpenaiCompatible | Protocol::Script => &[],
        };
        for key in unused.iter().filter(|key| at.get(key).is_written()) {
            let message =
                format!("`{key}` has no effect on a provider of type `{}`", protocol.name());
            self.report.notice(at.get(key).key(), message);
        }
    }

    fn options(
        &mut self,
        options: &Map<String, Value>,
        provider: &str,
        protocol: Protocol,
        at: Cursor,
    ) {
        for (key, value) in options {
            let reason = match protocol.option_kind(provider, key, value) {
                OptionKind::OtherGroup => "it is for another vendor",
                OptionKind::Field if protocol.fixed_fields().contains(&key.as_str()) => {
                    "Volery sets that field itself"
                }
                OptionKind::Field | OptionKind::OwnGroup => continue,
            };
            self.report
                .notice(at.key(), format!("the option {} has no effect: {reason}", quote(key)));
        }
    }

    /// Reports loops in `model_list`. The search keeps its own stack, since a chain may be as long
    /// as the file.
    fn fallback_loops(&mut self) {
        let presets = &self.spec.backend.runner.models.presets;
        let presets_at = self.top.path("backend.runner.models.presets");
        let mut is_open = HashMap::new();
        for start in presets.keys() {
            let mut path = vec![(start, 0)];
            while let Some((name, index)) = path.pop() {
                if index == 0 && is_open.contains_key(name) {
                    continue;
                }
                let list = presets.get(name).and_then(|preset| preset.model_list.as_ref());
                let next = list.and_then(|list| list.get(index));
                is_open.insert(name, next.is_some());
                let Some(next) = next else { continue };
                if is_open.get(next) == Some(&true) {
                    let at = presets_at.get(name).get("model_list").item(index);
                    let message = format!("`model_list` leads back to {}", at.show(next));
                    self.report.error(at, message);
                }
                path.extend([(name, index + 1), (next, 0)]);
            }
        }
    }
}

fn provider_names(declared: Cursor<'_>) -> impl Iterator<Item = &str> {
    declared.keys().chain(Vendor::ALL.iter().map(|vendor| vendor.name))
}
