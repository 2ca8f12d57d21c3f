//! Secrets stay references in a `Spec`, and are resolved here each time they are used.
//!
//! | Stored text | Resolves to |
//! |---|---|
//! | Text with `${VAR}` | That text, filled from the environment |
//! | `@file:/path` | The file's content |
//! | `@literal:/path#/key/key` | The value under these keys in that YAML or JSON file |
//! | Text with `redacted-…` | That text, with the secret that has this fingerprint (`inline`) |

mod classifier;
mod hide;
mod inline;
mod pointer;

use std::path::PathBuf;

use indexmap::IndexSet;
use serde_json::Value;
use volery_secrets::{SecretValue, secrets_in};
use volery_spec::{Deferred, Secret, Spec};

use crate::Env;
use crate::placeholders::{Placeholder, fill, placeholders};
pub use crate::read::ReadError;
use crate::read::read_text;
use crate::reference::{LITERAL_PREFIX, Reference};
use crate::report::Reporter;
use crate::shape::Shape;
use crate::syntax::{import_target, parse};
pub(crate) use classifier::{SecretClassifier, SettingKind};
pub use hide::{HIDDEN, lines_hold_secret};
pub(crate) use hide::{hide_inert_secrets, hide_secrets};
pub(crate) use inline::redact;
pub use inline::{mask_fingerprints, restore, restore_command};

/// Why a secret cannot be resolved. The error never holds any part of the secret.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the environment variable {variable} is not set, or is empty")]
    Unset { variable: String },
    #[error("cannot read a secret from {}: {reason}", file.display())]
    Unreadable { file: PathBuf, reason: ReadError },
    #[error("{} is empty, but should hold a secret", file.display())]
    Empty { file: PathBuf },
    #[error("{} no longer holds a secret at {place}", file.display())]
    Moved { file: PathBuf, place: String },
    #[error("the secret in `{setting}` is no longer in the project's files or in the environment")]
    Gone { setting: String },
}

/// Text with its placeholders filled in. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Expanded {
    pub value: String,
    /// The parts of `value` to mask in output.
    pub secrets: Vec<SecretValue>,
}

/// The secret's value, trimmed.
pub fn reveal(secret: &Secret, env: Env) -> Result<String, SecretError> {
    let set = |name: &str| env(name).filter(|value| !value.trim().is_empty());
    let value = match Reference::parse(secret.as_str()) {
        Some(reference) => reference.read(&set)?.value,
        None => substitute(secret.as_str(), &set)?.value,
    };
    match placeholders(secret.as_str()).next() {
        Some(unset) if value.trim().is_empty() => {
            Err(SecretError::Unset { variable: unset.name.into() })
        }
        _ => Ok(value.trim().into()),
    }
}

/// The value of the variable or header `name`, or `None` if it is one placeholder and that is unset.
pub fn expand(name: &str, text: &Deferred, env: Env) -> Result<Option<Expanded>, SecretError> {
    let text = text.as_str();
    let mut expanded = match Reference::parse(text) {
        Some(reference) => reference.read(env)?,
        None if Placeholder::whole(text).is_some_and(|whole| whole.value(env).is_none()) => {
            return Ok(None);
        }
        None => substitute(text, env)?,
    };
    expanded.secrets.extend(secrets_in(name, &expanded.value));
    Ok(Some(expanded))
}

/// What each `${VAR:-default}` of the text stands for while its variable is not set.
pub fn defaults(text: &Deferred) -> impl Iterator<Item = &str> {
    placeholders(text.as_str()).filter_map(|placeholder| placeholder.default)
}

/// The file that holds this secret, if one does.
pub(crate) fn file_of(secret: &Secret) -> Option<PathBuf> {
    Reference::parse(secret.as_str()).map(|found| found.file.into())
}

/// The files that spell out a secret for an agent's own `env`. That agent has the secret anyway, so
/// they need not be hidden. But a change to one would apply with no approval.
pub fn env_files(spec: &Spec) -> Vec<PathBuf> {
    let values = spec
        .agents
        .values()
        .chain(spec.standby.values())
        .chain(spec.profiles.values())
        .flat_map(|it| it.env.values());
    let literals =
        values.filter_map(|it| Reference::parse(it.as_str())).filter(|it| it.pointer.is_some());
    literals.map(|it| crate::root::real(it.file)).collect()
}

/// The other files that hold the project's secrets, canonical where they exist.
pub fn files(spec: &Spec) -> Vec<PathBuf> {
    fn collect(value: &Value, shape: &Shape, files: &mut IndexSet<PathBuf>) {
        match (value, shape) {
            (Value::String(text), Shape::Secret | Shape::Deferred) => {
                files.extend(Reference::parse(text).map(|found| crate::root::real(found.file)));
            }
            (Value::Array(items), _) => {
                items.iter().for_each(|item| collect(item, shape.item(), files));
            }
            (Value::Object(entries), _) => {
                entries.iter().for_each(|(key, value)| collect(value, shape.child(key), files));
            }
            _ => {}
        }
    }
    let mut files = IndexSet::new();
    let mut json = crate::spec_json::to_json(spec);
    for key in ["agents", "standby", "profiles"] {
        let entries = json.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten();
        for env in entries.filter_map(|(_, entry)| entry.get_mut("env")?.as_object_mut()) {
            env.retain(|_, value| !value.as_str().is_some_and(|it| it.starts_with(LITERAL_PREFIX)));
        }
    }
    collect(&json, Shape::of_spec(), &mut files);
    files.into_iter().collect()
}

fn substitute(text: &str, env: Env) -> Result<Expanded, SecretError> {
    let value = fill(text, env).map_err(|unset| SecretError::Unset {
        variable: unset.first().map(|placeholder| placeholder.name).unwrap_or_default().into(),
    })?;
    let found = placeholders(text).filter_map(|it| Some(secrets_in(it.name, &it.value(env)?)));
    Ok(Expanded { value, secrets: found.flatten().collect() })
}

impl Reference<'_> {
    fn read(&self, env: Env) -> Result<Expanded, SecretError> {
        let file = || self.file.to_owned();
        let text = read_text(self.file)
            .map_err(|reason| SecretError::Unreadable { file: file(), reason })?;
        let Expanded { value, secrets } = match self.pointer {
            // Whatever a key file holds is a secret.
            None => Expanded { secrets: secrets_in("secret", &text), value: text },
            Some(place) => {
                let mut report = Reporter::default();
                let document = parse(report.add_file(file(), text.into()), &mut report);
                let literal = pointer::follow(&document, place)
                    .filter(|text| {
                        Reference::parse(text).is_none() && import_target(text).is_none()
                    })
                    .ok_or_else(|| SecretError::Moved { file: file(), place: place.into() })?;
                substitute(literal, env)?
            }
        };
        let value = value.trim().to_owned();
        if value.is_empty() {
            return Err(SecretError::Empty { file: file() });
        }
        Ok(Expanded { value, secrets })
    }
}
