//! `llm/<vendor>.yaml`: a provider, and a preset called `<vendor>/<id>` for each of its models.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use volery_spec::{Protocol, Secret, Span};

use super::FolderReader;
use crate::reference::LITERAL_PREFIX;
use crate::report::quote;
use crate::secrets;
use crate::settings::{Cursor, Setting, SettingValue};
use crate::shape::Shape;

/// A marker for the checks, set on a provider whose file lists its models.
pub const LISTED: &str = "models";

static PROFILE: LazyLock<Shape> = LazyLock::new(|| {
    let models = Shape::of_spec().path("backend.runner.models");
    let (provider, preset) = (models.path("providers.*"), models.path("presets.*"));
    let as_in = |shape: &Shape, key: &'static str| (key, shape.child(key).clone());
    let model = Shape::section(
        [
            ("id", Shape::Text),
            as_in(preset, "kind"),
            ("dimensions", Shape::COUNT),
            ("context_window", Shape::COUNT),
            ("timeout", Shape::SPAN),
            as_in(preset, "extra"),
            as_in(preset, "reasoning"),
            as_in(preset, "reasoning_default"),
            as_in(preset, "reasoning_field"),
            as_in(preset, "reasoning_field_from"),
            as_in(preset, "price"),
            as_in(preset, "images"),
            ("summarize_at", Shape::Any),
        ],
        &["id"],
    );
    let keys = [
        ("type", Shape::Text),
        as_in(provider, "base_url"),
        as_in(provider, "api_key"),
        ("timeout", Shape::SPAN),
        as_in(preset, "extra"),
        as_in(provider, "hint_keys"),
        as_in(provider, "headers"),
        ("models", Shape::List(Box::new(model))),
    ];
    Shape::section(keys, &["type"]).with_alias("header", "headers")
});

impl FolderReader<'_> {
    pub(super) fn profiles(&mut self, folder: &Path) {
        for (vendor, file) in self.files(folder, &["yaml", "yml"]) {
            if let Some(profile) = self.yaml(&file, &PROFILE, "the profile") {
                self.profile(&vendor, profile);
            }
        }
    }

    fn profile(&mut self, vendor: &str, mut profile: Setting) {
        let at = Cursor::top(Some(&profile));
        self.api_key(at.get("api_key"));
        let protocol =
            at.get("type").text().map(|label| protocol(label, at.get("base_url").text()));
        let is_whole = !at.get("models").is_doubtful();
        if let Some((label, protocol)) = profile.take("type").zip(protocol) {
            profile.put("type", label.with_value(json!(protocol)));
        }
        profile.rename("extra", "options");
        put_timeout(&mut profile);
        if let Some(Setting { body: SettingValue::List(models), location, .. }) =
            profile.take("models")
        {
            if is_whole && !models.is_empty() {
                profile.put(LISTED, Setting::new(location, SettingValue::Mark));
            }
            self.models(vendor, models);
        }
        self.add(&["backend", "runner", "models", "providers", vendor], profile);
    }

    fn api_key(&mut self, at: Cursor) {
        let Some(stored) = at.text() else { return };
        if stored.starts_with(LITERAL_PREFIX) {
            self.report
                .notice(at.key(), "this profile holds a key, which does not belong in a repository")
                .help("write `${VARIABLE}` or `@file:PATH` in its place");
        } else if let Err(error) = secrets::reveal(&Secret::from(stored), self.env) {
            self.report
                .notice(at, error.to_string())
                .help("until that is fixed, no agent can use this vendor's models");
        }
    }

    fn models(&mut self, vendor: &str, models: Vec<Setting>) {
        let mut seen = HashMap::new();
        for mut model in models {
            let at = Cursor::top(Some(&model)).get("id");
            let Some((id, location)) = at.text().map(String::from).zip(at.location()) else {
                continue;
            };
            if let Some(first) = seen.insert(id.clone(), location) {
                let help = format!("it is also at {}", self.report.show_location(first));
                self.report
                    .error(location, format!("the model {} is listed twice", quote(&id)))
                    .help(help);
                continue;
            }
            if let Some(ignored) = model.take("summarize_at") {
                self.report
                    .notice(
                        Cursor::top(Some(&ignored)).key(),
                        "`summarize_at` in a profile is ignored",
                    )
                    .help("it is each agent's own choice: move it to the agent's frontmatter");
            }
            model.drop_empty_text();
            model.take_if_zero("dimensions");
            model.rename("id", "model");
            model.rename("context_window", "context_limit");
            put_timeout(&mut model);
            model.put_default("provider", json!(vendor));
            // The file is all that is known of its models, so no window or tier is guessed.
            model.put_default("context_limit", json!(0));
            model.put_default("reasoning", json!({}));
            self.add(&["backend", "runner", "models", "presets", &format!("{vendor}/{id}")], model);
        }
    }
}

/// In OpenHeron `type` is only a label, and every server speaks Chat Completions. So a label picks
/// another protocol only where the profile could not have meant that one.
fn protocol(label: &str, base_url: Option<&str>) -> Protocol {
    let is_compatible = base_url.is_some_and(|url| url.trim_end_matches('/').ends_with("/openai"));
    match label {
        "responses" => Protocol::Openai,
        "openai" if base_url.is_none() => Protocol::Openai,
        "anthropic" if !is_compatible => Protocol::Anthropic,
        "google" if !is_compatible => Protocol::Google,
        _ => Protocol::OpenaiCompatible,
    }
}

fn put_timeout(section: &mut Setting) {
    let Some(timeout) = section.take("timeout") else { return };
    let value = match Cursor::top(Some(&timeout)).text().and_then(|text| text.parse().ok()) {
        Some(Span(0)) => Value::Bool(false),
        Some(Span(millis)) => millis.into(),
        None => return,
    };
    section.put("timeout_ms", timeout.with_value(value));
}
