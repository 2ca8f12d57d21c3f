//! Finds and hides the secrets in a record: by their place, by their value, and by their form.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use volery_config::{credential_spans, is_secret_name};
use volery_core::{Content, Input};
use volery_spec::text::head;
use volery_spec::{Deferred, Spec, Toolpack};
use volery_store::{Entry, Reader, Window};
use volery_tools::Secrets;

use super::rewrite::{rewrite, rewritten};
use crate::Error;
use crate::agent::providers::Resolver;
use crate::host::copies::RESOLVED;

/// As `Secrets` writes it.
pub(super) const MASK: &str = "[secret]";
const INPUTS_AT_ONCE: u64 = 1000;
/// Bounds the work on text that is nothing but marks.
const LONGEST_VALUE: usize = 16 << 10;

pub(super) struct Scrubber {
    /// For conversation, which the core never sees.
    in_text: Secrets,
    /// For the rest. It lacks plain words, which could as well be an agent's id or a keyword.
    in_data: Secrets,
}

impl Scrubber {
    /// Knows the secrets of every configuration of the run, and those of this environment.
    pub fn of_run(journal: &Reader) -> Result<Self, Error> {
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
            is_credential(name.to_str()?).then_some(value.into_string().ok()?)
        });
        Ok(Self::new(values.into_iter().chain(resolver.secrets).chain(variables).collect()))
    }

    /// Knows only what the configuration itself spells out.
    pub fn of_spec(spec: &Spec) -> Self {
        Self::new(literals(spec))
    }

    fn new(values: Vec<String>) -> Self {
        let is_word = |value: &String| {
            value.len() < 20 && value.chars().all(|c| c.is_ascii_lowercase() || "._-".contains(c))
        };
        let in_data = Secrets::new(values.iter().filter(|value| !is_word(value)).cloned());
        Self { in_text: Secrets::new(values), in_data }
    }

    pub fn data<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T, Error> {
        rewritten(value, &|key, text| hidden(&self.in_data, key, text))
    }

    pub fn spec(&self, spec: &Spec) -> Result<Spec, Error> {
        let mut spec = spec.clone();
        for (_, value) in variables(&mut spec).filter(|(_, value)| !is_reference(value.as_str())) {
            *value = MASK.into();
        }
        self.data(spec)
    }

    /// All but its events. `pinned` follows the scrubbed configuration from entry to entry.
    pub fn entry(&self, entry: Entry, pinned: &mut Arc<Spec>) -> Result<Entry, Error> {
        let input = match entry.input {
            Input::Configure(spec) => {
                *pinned = self.spec(&spec)?.into();
                Input::Configure(pinned.clone())
            }
            other => self.data(other)?,
        };
        let content = |(id, content)| Ok((id, self.content(content, pinned)?));
        let contents = entry.contents.into_iter().map(content).collect::<Result<_, Error>>()?;
        Ok(Entry { input, contents, ..entry })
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

/// Has the resolver look up all that the configuration refers to. What is missing cannot be known.
fn resolve(resolver: &mut Resolver, spec: &Spec) {
    resolver.note_app_secrets(spec);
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
    (spec.agents.values_mut().chain(spec.profiles.values_mut()).map(|it| &mut it.env))
        .chain(spec.adapters.values_mut().map(|it| &mut it.env))
        .chain(spec.mcp_servers.values_mut().flat_map(|it| [&mut it.env, &mut it.headers]))
        .chain(models.providers.values_mut().map(|it| &mut it.headers))
        .chain(models.presets.values_mut().map(|it| &mut it.headers))
        .chain(spec.tools.http.iter_mut().map(|it| &mut it.headers))
        .chain(packs)
        .flatten()
}

/// The values in a configuration that are to be hidden wherever else they turn up.
fn literals(spec: &Spec) -> Vec<String> {
    let (mut rest, mut values) = (spec.clone(), Vec::new());
    let written: Vec<(String, Deferred)> = variables(&mut rest)
        .map(|(name, value)| (name.clone(), std::mem::replace(value, MASK.into())))
        .collect();
    let rest = json!(rest).to_string();
    for (name, value) in &written {
        let value = value.as_str();
        // Such as a path, or the name of a model.
        let is_public = !is_credential(name) && (value.starts_with('/') || rest.contains(value));
        if !is_public && !is_reference(value) {
            let token = value.split_once(' ').filter(|_| is_credential(name));
            values.extend([value].into_iter().chain(token.map(|it| it.1)).map(String::from));
        }
    }
    let servers = spec.mcp_servers.values().map(|server| &server.args);
    for args in servers.chain(spec.adapters.values().map(|adapter| &adapter.args)) {
        let flags = args.iter().map(|flag| flag.starts_with('-') && is_credential(flag));
        values.extend(flags.zip(args.iter().skip(1)).filter(|it| it.0).map(|it| it.1.clone()));
    }
    let whole = json!(spec).to_string();
    let marked = credential_spans(&whole, marked_spans(&whole)).into_iter();
    values.extend(marked.filter_map(|span| whole.get(span)?.rsplit(':').next()).map(String::from));
    values
}

fn is_credential(name: &str) -> bool {
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default().to_lowercase();
    is_secret_name(name) || ["key", "pass", "auth", "cookie", "sig"].contains(&&*last_word)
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
    if is_secret_name(key) && !is_reference(text) {
        return Some(MASK.into());
    }
    // A call's arguments and a bookmark are JSON in a string, with names and escapes of their own.
    let inner = matches!(key, "arguments" | "data").then(|| serde_json::from_str::<Value>(text));
    let inner = inner.and_then(Result::ok).and_then(|mut json| {
        rewrite("", &mut json, &|key, text| hidden(secrets, key, text)).then(|| json.to_string())
    });
    let mut masked = secrets.mask(inner.unwrap_or_else(|| text.into()));
    for span in credential_spans(&masked, marked_spans(&masked)).into_iter().rev() {
        masked.replace_range(span, MASK);
    }
    (masked != text).then_some(masked)
}

/// What its surroundings mark as a credential: a URL's account, and the value in `token=VALUE`.
fn marked_spans(text: &str) -> Vec<Range<usize>> {
    let run = |start: usize, ends: &str| {
        let rest = head(text.get(start..).unwrap_or_default(), LONGEST_VALUE);
        rest.split(|c: char| c.is_whitespace() || ends.contains(c)).next().unwrap_or_default()
    };
    let accounts = text.match_indices("://").filter_map(|(at, mark)| {
        let start = at + mark.len();
        let (account, _) = run(start, "/\"'\\").rsplit_once('@')?;
        // `git@` is no secret, and a token may stand where a user's name does.
        (account.contains(':') || account.len() >= 16).then_some(start..start + account.len())
    });
    let values = text.match_indices('=').filter_map(|(at, _)| {
        let mut words = text.get(..at)?.rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        let value = words.next().is_some_and(is_credential).then(|| run(at + 1, "&;,\"'\\"))?;
        (value.len() >= MASK.len() && !value.starts_with('$'))
            .then_some(at + 1..at + 1 + value.len())
    });
    accounts.chain(values).collect()
}
