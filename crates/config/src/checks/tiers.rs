//! Whether a model suits its use: its kind, its reasoning tiers and its window.

use volery_spec::{AgentSpec, ModelKind, Preset, SummarizeAt};

use super::Checker;
use crate::report::quote;
use crate::settings::Cursor;

impl Checker<'_> {
    /// The presets that `name` stands for, without those that an error has damaged.
    fn sound_presets(&self, name: &str) -> Vec<(String, Preset)> {
        let (models, at) =
            (&self.spec.backend.runner.models, self.top.path("backend.runner.models"));
        let is_sound = |name: &str, preset: &Preset| {
            let own = at.get("presets").get(name);
            let provider = preset.provider.as_deref().unwrap_or_default();
            !["reasoning", "kind"].iter().any(|key| own.get(key).is_doubtful())
                && (own.is_written() || self.takes_any_model(provider))
                && models.provider(provider).is_some()
        };
        let preset = |name: String| Some((models.preset(&name)?.into_owned(), name));
        let presets = models.candidates(name).into_iter().filter_map(preset);
        presets
            .filter(|(preset, name)| is_sound(name, preset))
            .map(|(it, name)| (name, it))
            .collect()
    }

    pub(super) fn chat_model(&mut self, name: &str, at: Cursor) {
        self.model_reference(name, at);
        for (name, preset) in self.sound_presets(name) {
            if preset.kind == Some(ModelKind::Embedding) {
                let message = format!("{} is an embedding model, and cannot answer", quote(&name));
                self.report.error(at, message).help("name a model of kind `chat`");
            }
        }
    }

    pub(super) fn embedding_model(&mut self, name: &str, at: Cursor) {
        self.model_reference(name, at);
        let models = &self.spec.backend.runner.models;
        if models.presets.get(name).is_some_and(|preset| preset.model_list.is_some()) {
            let message =
                "embeddings cannot fall back, because the vectors of two models cannot be compared";
            return self.report.error(at, message).help("name one model");
        }
        // Nothing is known of an undeclared model but its name.
        let is_declared = models.presets.contains_key(name);
        for (name, preset) in self.sound_presets(name) {
            if preset.kind != Some(ModelKind::Embedding) && (is_declared || !name.contains("embed"))
            {
                self.report
                    .error(at, format!("{} is not an embedding model", quote(&name)))
                    .help("declare it with `kind: embedding`, or remove `model` to search by text");
            }
        }
    }

    pub(super) fn agent_settings(&mut self, id: &str, agent: &AgentSpec, at: Cursor) {
        // The agent's `summarize_at` has already been resolved, so the written value is read again.
        let written = at.get("summarize_at");
        let wanted: SummarizeAt = written.text().and_then(|it| it.parse().ok()).unwrap_or_default();
        for (name, preset) in self.sound_presets(&agent.model) {
            if let Some(tier) = &agent.reasoning {
                self.tier(tier, &name, &preset, at.get("reasoning"));
            }
            if matches!(wanted, SummarizeAt::Percent(_)) && !preset.has_window() {
                let message = format!(
                    "{} declares no context window, so {wanted} has no meaning and {} compacts only when a request overflows",
                    quote(&name),
                    quote(id),
                );
                self.report
                    .notice(if written.is_written() { written } else { at.get("model") }, message)
                    .help("give the model a `context_window`, or the agent a `summarize_at` in tokens");
            }
        }
    }

    pub(super) fn tier(&mut self, tier: &str, model: &str, preset: &Preset, at: Cursor) {
        let tiers = preset.tiers();
        if tiers.contains(&tier) {
            return;
        }
        let message = format!("{} has no reasoning tier {}", quote(model), at.show(tier));
        let advice = self.report.error(at, message);
        match tiers[..] {
            [] => advice.help(format!(
                "declare it under the model's `reasoning`, as in `{tier}: {{reasoning_effort: {tier}}}`"
            )),
            _ => advice.suggest(tier, tiers),
        }
    }
}
