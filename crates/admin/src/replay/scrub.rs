//! Finds and hides the secrets in a record: by their place, by their value, and by their form.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use volery_config::secrets;
use volery_core::{Content, Input};
use volery_project::Error;
use volery_project::copies::RESOLVED;
use volery_project::resolver::Resolver;
use volery_secrets::{
    MASK, SecretValue, Secrets, credential_spans, is_generated, is_secret_under, marked_spans,
    url_spans,
};
use volery_spec::{Deferred, Spec, Toolpack};
use volery_store::{JournalEntry, Reader, Window};

use super::rewrite::{rewrite, rewritten};

const INPUTS_AT_ONCE: u64 = 1000;
/// The parts of a schedule that the core has parsed, and must parse again.
const TIMES: [&str; 3] = ["timezone", "cron", "at"];

pub(super) struct Scrubber {
    /// The secrets to hide in conversation text, which the core never reads.
    in_text: Secrets,
    /// The secrets to hide in everything else. Plain words are left out, since hiding one could
    /// break an agent's id or a keyword.
    in_data: Secrets,
}

impl Scrubber {
    /// Knows the secrets of every configuration of the run, of this environment, and of the secret
    /// files in the project's root.
    pub fn of_run(journal: &Reader, root: &Path) -> Result<Self, Error> {
        let (mut resolver, mut values) = (Resolver::default(), Vec::new());
        for page in 0.. {
            let window = Window::After { cursor: page * INPUTS_AT_ONCE, limit: INPUTS_AT_ONCE };
            let inputs = journal.inputs(window)?;
            if inputs.is_empty() {
                break;
            }
            for (_, input) in inputs {
                match input {
                    Input::Configure(spec) => {
                        resolve(&mut resolver, &spec);
                        values.extend(literals(&spec));
                    }
                    // An agent may have written it, so the files that it names are not read.
                    Input::ProposeConfig(id)
                        if let Content::Proposal { spec, .. } = journal.content(id)? =>
                    {
                        values.extend(literals(&spec));
                    }
                    _ => {}
                }
            }
        }
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let value = value.into_string().ok()?;
            is_secret_under(name.to_str()?, &value).then_some(value)
        });
        let values = values.into_iter().chain(variables).map(Into::into);
        let scrubber = Self::new(values.chain(resolver.secrets).collect());
        scrubber.in_text.scan(root);
        scrubber.in_data.scan(root);
        Ok(scrubber)
    }

    /// Knows only what the configuration itself spells out.
    pub fn of_spec(spec: &Spec) -> Self {
        Self::new(literals(spec).into_iter().map(Into::into).collect())
    }

    fn new(values: Vec<SecretValue>) -> Self {
        let is_word = |SecretValue { value, .. }: &SecretValue| {
            value.len() < 20 && value.chars().all(|c| c.is_ascii_lowercase() || "._-".contains(c))
        };
        let in_data = Secrets::new(values.iter().filter(|value| !is_word(value)).cloned());
        Self { in_text: Secrets::new(values), in_data }
    }

    pub fn data<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T, Error> {
        rewritten(value, &|key, text| {
            hidden(&self.in_data, key, text).filter(|_| !TIMES.contains(&key))
        })
    }

    pub fn spec(&self, spec: &Spec) -> Result<Spec, Error> {
        let mut spec = Spec { secret_sources: Vec::new(), ..spec.clone() };
        for (_, value) in variables(&mut spec).filter(|(_, value)| !is_reference(value.as_str())) {
            *value = MASK.into();
        }
        for url in addresses(&mut spec) {
            *url = without(url.clone(), url_spans(url));
        }
        self.data(spec)
    }

    /// Scrubs all of an entry except its events. `pinned` carries the scrubbed configuration from
    /// one entry to the next.
    pub fn entry(
        &self,
        entry: JournalEntry,
        pinned: &mut Arc<Spec>,
    ) -> Result<JournalEntry, Error> {
        let input = match entry.input {
            Input::Configure(spec) => {
                *pinned = self.spec(&spec)?.into();
                Input::Configure(pinned.clone())
            }
            other => self.data(other)?,
        };
        let content = |(id, content)| Ok((id, self.content(content, pinned)?));
        let contents = entry.contents.into_iter().map(content).collect::<Result<_, Error>>()?;
        Ok(JournalEntry { input, contents, ..entry })
    }

    fn content(&self, content: Content, pinned: &Spec) -> Result<Content, Error> {
        let Content::Proposal { spec, .. } = content else {
            return rewritten(content, &|key, text| hidden(&self.in_text, key, text));
        };
        let spec = self.spec(&spec)?;
        let [old, new] = [pinned, &spec].map(volery_config::render);
        Ok(Content::Proposal { diff: volery_tools::diff(RESOLVED, &old, &new), spec: spec.into() })
    }
}

/// Makes the resolver look up every secret that the configuration refers to. Those that are missing
/// here cannot be hidden.
fn resolve(resolver: &mut Resolver, spec: &Spec) {
    resolver.note_app_secrets(spec);
    let _ = resolver.restored(spec);
    let _ = resolver.proxy(&spec.backend);
    for provider in spec.backend.runner.models.providers.values() {
        let _ = resolver.key(provider);
    }
    for (name, value) in variables(&mut spec.clone()) {
        let _ = resolver.expand([(name, &*value)]);
    }
}

/// Every entry of an `env` or of `headers`.
fn variables(spec: &mut Spec) -> impl Iterator<Item = (&String, &mut Deferred)> {
    let models = &mut spec.backend.runner.models;
    let packs = spec.tools.toolpacks.iter_mut().filter_map(|pack| match pack {
        Toolpack::Local(pack) => Some(&mut pack.env),
        Toolpack::Builtin(_) => None,
    });
    (spec
        .agents
        .values_mut()
        .chain(spec.standby.values_mut())
        .chain(spec.profiles.values_mut())
        .map(|it| &mut it.env))
    .chain(spec.adapters.values_mut().map(|it| &mut it.env))
    .chain(spec.mcp_servers.values_mut().flat_map(|it| [&mut it.env, &mut it.headers]))
    .chain(models.providers.values_mut().map(|it| &mut it.headers))
    .chain(models.presets.values_mut().map(|it| &mut it.headers))
    .chain(spec.tools.http.iter_mut().map(|it| &mut it.headers))
    .chain(spec.backend.network.headers_mut())
    .chain(packs)
    .flatten()
}

/// Every setting that may hold a server's URL. Its `${VARIABLES}` were filled in when it was loaded.
fn addresses(spec: &mut Spec) -> impl Iterator<Item = &mut String> {
    let providers = spec.backend.runner.models.providers.values_mut();
    (spec.mcp_servers.values_mut().flat_map(|it| it.url.iter_mut().chain(&mut it.args)))
        .chain(spec.adapters.values_mut().flat_map(|it| &mut it.args))
        .chain(providers.flat_map(|it| &mut it.base_url))
        .chain(spec.tools.http.iter_mut().flat_map(|it| &mut it.base_url))
        .chain(spec.hooks.all_mut().map(|it| &mut it.command))
        .filter(|text| text.contains("://"))
}

/// The values in a configuration that are to be hidden wherever else they turn up.
fn literals(spec: &Spec) -> Vec<String> {
    let mut rest = spec.clone();
    let written: Vec<(String, Deferred)> = variables(&mut rest)
        .map(|(name, value)| (name.clone(), std::mem::replace(value, MASK.into())))
        .collect();
    let urls: Vec<String> = addresses(&mut rest).map(std::mem::take).collect();
    let rest = json!(rest).to_string();
    // A path, or a value that also appears elsewhere such as a model's name, is not a secret.
    let is_public = |value: &str| value.starts_with('/') || rest.contains(value);

    let mut values = Vec::new();
    for (name, text) in &written {
        for value in secrets::defaults(text).chain([text.as_str()]).filter(|it| !is_reference(it)) {
            let is_marked = is_secret_under(name, value);
            let token = value.split_once(' ').filter(|_| is_marked).map(|(_, token)| token);
            values
                .extend((is_marked || !is_public(value)).then_some(value).into_iter().chain(token));
        }
    }
    for url in &urls {
        let parts = url_spans(url).into_iter().filter_map(|span| url.get(span));
        values.extend(parts.filter(|part| is_generated(part) && !is_public(part)));
    }
    let servers = spec.mcp_servers.values().map(|server| &server.args);
    for args in servers.chain(spec.adapters.values().map(|adapter| &adapter.args)) {
        let pairs = args.iter().zip(args.iter().skip(1)).filter(|(flag, _)| flag.starts_with('-'));
        values.extend(pairs.filter_map(|(flag, value)| match flag.as_str() {
            "-H" | "--header" => value.split_once(':').map(|(_, value)| value.trim()),
            _ => is_secret_under(flag, value).then_some(value.as_str()),
        }));
    }
    values.retain(|value| !is_reference(value));
    let mut values: Vec<String> = values.into_iter().map(String::from).collect();
    add_marked("", &json!(spec), &mut values);
    values
}

/// Adds what its key, its form or the text around it marks as a secret.
fn add_marked(key: &str, setting: &Value, values: &mut Vec<String>) {
    match setting {
        Value::String(text) if is_reference(text) => {}
        Value::String(text) if is_secret_under(key, text) => values.push(text.clone()),
        Value::String(text) => {
            let spans = credential_spans(text, marked_spans(text)).into_iter();
            // Of `user:password`, only the password is a secret.
            values
                .extend(spans.filter_map(|it| text.get(it)?.rsplit(':').next()).map(String::from));
        }
        Value::Array(items) => items.iter().for_each(|item| add_marked("", item, values)),
        Value::Object(map) => map.iter().for_each(|(key, item)| add_marked(key, item, values)),
        _ => {}
    }
}

/// Whether it only says where a value is, perhaps after a scheme such as `Bearer`.
fn is_reference(text: &str) -> bool {
    let value = text.strip_prefix("Bearer ").unwrap_or(text);
    let name = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| !name.contains(['-', '}']))
        || text.starts_with("@file:")
        || text.starts_with("@literal:")
        || text.is_empty()
}

fn hidden(secrets: &Secrets, key: &str, text: &str) -> Option<String> {
    if key == "base64" {
        return None;
    }
    if is_secret_under(key, text) && !is_reference(text) {
        return Some(MASK.into());
    }
    // A call's arguments and a bookmark are JSON in a string, with names and escapes of their own.
    let inner = matches!(key, "arguments" | "data").then(|| serde_json::from_str::<Value>(text));
    let masked = match inner.and_then(Result::ok) {
        Some(mut json) => {
            let has_changed = rewrite("", &mut json, &|key, text| hidden(secrets, key, text));
            without(
                secrets.mask(if has_changed { json.to_string() } else { text.into() }),
                Vec::new(),
            )
        }
        None => {
            let masked = secrets.mask(text.into());
            let marked = marked_spans(&masked);
            without(masked, marked)
        }
    };
    (masked != text).then_some(masked)
}

fn without(mut text: String, spans: Vec<Range<usize>>) -> String {
    for span in credential_spans(&text, spans).into_iter().rev() {
        text.replace_range(span, MASK);
    }
    secrets::mask_fingerprints(text)
}
