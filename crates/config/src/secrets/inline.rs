//! A secret within a URL, an argument or a command is stored as its fingerprint, and found again in
//! the project's files or the environment when the setting is used.
//!
//! The rest of the setting stays readable, so a person can see what they trust. A new secret gives a
//! new fingerprint, so it is a change to the configuration like any other.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;
use sha2::{Digest as _, Sha256};
use volery_secrets::{SecretValue, credential_spans, is_secret_under, secret_spans};
use volery_spec::Spec;

use super::SecretError;
use crate::syntax::read_text;

/// Then the secret's length, a hyphen and the start of its hash. It is safe in a URL and in a shell.
const PREFIX: &str = "redacted-";
const HASH_DIGITS: usize = 16;

/// Puts a fingerprint in place of each secret, and gives those. `sources` are the project's files,
/// each with its text.
pub(crate) fn redact(spec: &mut Spec, sources: &[(PathBuf, &str)]) -> Vec<String> {
    let (mut secrets, mut holders) = (Vec::new(), Vec::new());
    for_each_setting(spec, &mut |name, text| {
        for span in spans(name, text).into_iter().rev() {
            let secret = text.get(span.clone()).unwrap_or_default().to_owned();
            let holder = sources.iter().find(|(_, source)| source.contains(&secret));
            // Anything that a shell acts on must stay in sight.
            let is_inert = secret.chars().all(is_inert) && !secret.contains(PREFIX);
            if is_inert && (holder.is_some() || variables().any(|it| it.contains(&secret))) {
                holders.extend(holder.map(|(path, _)| path.clone()));
                text.replace_range(span, &fingerprint(&secret));
                secrets.push(secret);
            }
        }
    });
    for holder in holders {
        if !spec.secret_sources.contains(&holder) {
            spec.secret_sources.push(holder);
        }
    }
    secrets
}

/// Puts each secret back in place of its fingerprint, and gives those.
pub fn restore(spec: &mut Spec) -> Result<Vec<SecretValue>, SecretError> {
    let files = spec.secret_sources.clone();
    let (mut secrets, mut outcome) = (Vec::new(), Ok(()));
    for_each_setting(spec, &mut |_, text| {
        for (mark, length) in fingerprints(text) {
            let texts = files.iter().filter_map(|file| read_text(file).ok());
            match texts.chain(variables()).find_map(|text| find(&text, &mark, length)) {
                Some(secret) => {
                    *text = text.replace(&mark, &secret);
                    secrets.push(secret.into());
                }
                None => outcome = Err(SecretError::Gone { setting: text.clone() }),
            }
        }
    });
    outcome.map(|()| secrets)
}

/// Visits each with its name, or with the flag before it.
fn for_each_setting(spec: &mut Spec, visit: &mut dyn FnMut(&str, &mut String)) {
    let (models, tools) = (&mut spec.backend.runner.models, &mut spec.tools);
    let servers = spec.mcp_servers.values_mut().map(|it| &mut it.args);
    for args in servers.chain(spec.adapters.values_mut().map(|it| &mut it.args)) {
        let mut flag = String::new();
        for arg in args {
            visit(&flag, arg);
            flag = if arg.starts_with('-') && !arg.contains('=') {
                arg.clone()
            } else {
                String::new()
            };
        }
    }
    (spec.mcp_servers.values_mut().flat_map(|it| &mut it.url))
        .chain(models.providers.values_mut().flat_map(|it| &mut it.base_url))
        .chain(tools.http.iter_mut().flat_map(|it| &mut it.base_url))
        .chain(tools.web_search.iter_mut().flat_map(|it| &mut it.base_url))
        .chain(tools.wikipedia.iter_mut().flat_map(|it| &mut it.base_url))
        .chain(spec.hooks.all_mut().map(|it| &mut it.command))
        .chain(&mut spec.worktree.setup)
        .for_each(|text| visit("", text));
    let presets =
        models.presets.values_mut().flat_map(|it| [&mut it.extra, &mut it.provider_options]);
    for options in presets.chain(models.providers.values_mut().map(|it| &mut it.options)) {
        options.iter_mut().for_each(|(name, value)| for_each_text(name, value, visit));
    }
}

fn for_each_text(name: &str, value: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
    match value {
        Value::String(text) => visit(name, text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text("", item, visit)),
        Value::Object(map) => map.iter_mut().for_each(|(name, it)| for_each_text(name, it, visit)),
        _ => {}
    }
}

fn spans(name: &str, text: &str) -> Vec<Range<usize>> {
    let is_whole = is_secret_under(name, text) && !text.starts_with(['-', '/', '.', '~']);
    let whole = is_whole.then_some(0..text.len());
    credential_spans(text, secret_spans(text).into_iter().chain(whole).collect())
}

fn is_inert(c: char) -> bool {
    !c.is_whitespace() && !"$`;&|<>(){}'\"\\".contains(c)
}

fn variables() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(_, value)| value.into_string().ok())
}

fn fingerprint(secret: &str) -> String {
    let hash = Sha256::digest(secret);
    let digits: String = hash.iter().take(HASH_DIGITS / 2).map(|it| format!("{it:02x}")).collect();
    format!("{PREFIX}{}-{digits}", secret.len())
}

/// Each with the length of its secret.
fn fingerprints(text: &str) -> Vec<(String, usize)> {
    let parse = |rest: &str| {
        let (length, rest) = rest.split_once('-')?;
        let hash =
            rest.get(..HASH_DIGITS).filter(|it| it.chars().all(|c| c.is_ascii_hexdigit()))?;
        Some((format!("{PREFIX}{length}-{hash}"), length.parse().ok()?))
    };
    text.split(PREFIX).skip(1).filter_map(parse).collect()
}

fn find(text: &str, mark: &str, length: usize) -> Option<String> {
    let words = text.split(|c| !is_inert(c));
    let mut candidates = words.flat_map(|word| {
        (0..word.len()).filter_map(move |at| word.get(at..at.checked_add(length)?))
    });
    candidates.find(|it| fingerprint(it) == mark).map(String::from)
}
