//! Secrets stay references in a `Spec`, and are resolved here each time they are used.
//!
//! | Stored text | Resolves to |
//! |---|---|
//! | Text with `${VAR}` | That text, filled from the environment |
//! | `@file:/path` | The file's content |
//! | `@literal:/path#/key/key` | The value under these keys in that YAML or JSON file |

mod keeper;
mod pointer;

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;
use volery_spec::{Deferred, Secret, Spec};

pub(crate) use keeper::{Holder, Keeper, spells_secret};

use crate::Env;
use crate::placeholders::{Placeholder, fill, placeholders};
use crate::report::Report;
use crate::shape::Shape;
pub use crate::syntax::ReadError;
use crate::syntax::{import_target, parse, read_text};

pub(crate) const FILE_PREFIX: &str = "@file:";
pub(crate) const LITERAL_PREFIX: &str = "@literal:";

/// Why a secret is not to be had. Never holds any part of one.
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
}

/// Text with its placeholders filled in. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Expanded {
    pub value: String,
    /// The parts of `value` to mask in output. None is empty.
    pub secrets: Vec<String>,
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

/// `text` with its placeholders filled in, or `None` if it is one placeholder and that is unset.
pub fn expand(text: &Deferred, env: Env) -> Result<Option<Expanded>, SecretError> {
    let text = text.as_str();
    match Reference::parse(text) {
        Some(reference) => reference.read(env).map(Some),
        None if Placeholder::whole(text).is_some_and(|whole| whole.value(env).is_none()) => {
            Ok(None)
        }
        None => substitute(text, env).map(Some),
    }
}

/// What each `${VAR:-default}` of the text stands for while its variable is not set.
pub fn defaults(text: &Deferred) -> impl Iterator<Item = &str> {
    placeholders(text.as_str()).filter_map(|placeholder| placeholder.default)
}

/// The files that hold the project's secrets, canonical where they exist.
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
    collect(&crate::render::to_json(spec), Shape::of_spec(), &mut files);
    files.into_iter().collect()
}

fn substitute(text: &str, env: Env) -> Result<Expanded, SecretError> {
    let value = fill(text, env).map_err(|unset| SecretError::Unset {
        variable: unset.first().map(|placeholder| placeholder.name).unwrap_or_default().into(),
    })?;
    let values = placeholders(text).filter_map(|placeholder| env(placeholder.name));
    Ok(Expanded { value, secrets: values.filter(|value| !value.is_empty()).collect() })
}

/// A secret that lies in a file.
pub(crate) struct Reference<'a> {
    file: &'a Path,
    /// The keys that lead to it, unless it is the whole file.
    pointer: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        if let Some(file) = text.strip_prefix(FILE_PREFIX) {
            return Some(Self { file: file.trim().as_ref(), pointer: None });
        }
        let (file, pointer) = text.strip_prefix(LITERAL_PREFIX)?.rsplit_once('#')?;
        Some(Self { file: file.as_ref(), pointer: Some(pointer) })
    }

    fn stored(&self) -> String {
        match self.pointer {
            Some(pointer) => format!("{LITERAL_PREFIX}{}#{pointer}", self.file.display()),
            None => format!("{FILE_PREFIX}{}", self.file.display()),
        }
    }

    fn read(&self, env: Env) -> Result<Expanded, SecretError> {
        let file = || self.file.to_owned();
        let text = read_text(self.file)
            .map_err(|reason| SecretError::Unreadable { file: file(), reason })?;
        let Expanded { value, mut secrets } = match self.pointer {
            None => Expanded { value: text, secrets: Vec::new() },
            Some(place) => {
                let mut report = Report::default();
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
        secrets.push(value.clone());
        // The token of `Bearer TOKEN` may be echoed on its own.
        let token = value.split_once(' ').map(|(_, token)| token);
        secrets
            .extend(token.filter(|token| !token.contains(char::is_whitespace)).map(String::from));
        Ok(Expanded { value, secrets })
    }
}
