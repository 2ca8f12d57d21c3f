//! A secret within any text of a `Spec` is stored as its fingerprint, and found again in the
//! project's files or the environment when it is needed.
//!
//! The rest of the text stays readable, so a person can see what they trust. A new secret gives a
//! new fingerprint, so it is a change to the configuration like any other.
//!
//! A secret is put back only where a program or a server takes it. All other text, such as a
//! prompt, keeps the fingerprint: a model would repeat the secret, and its words are stored.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;
use sha2::{Digest as _, Sha256};
use volery_secrets::{Literal, MASK, SecretValue, is_plain};
use volery_spec::Spec;
use volery_spec::text::{head, hex, tail};

use super::SecretError;
use crate::read::read_text;
use crate::report::{ProblemSubject, Reporter, quote};
use crate::shape::Shape;
use crate::spec_json::to_json;
use crate::syntax::scalar_texts;

/// A fingerprint is this prefix, the secret's length, a hyphen and the start of its hash. That is
/// safe in a URL and in a shell.
const PREFIX: &str = "redacted-";
const HASH_DIGITS: usize = 16;
/// How much of the text before a secret is kept, to recognise a secret that could be an ordinary
/// word.
const LABEL_BYTES: usize = 8;
/// The keys whose text goes to a program or a server, besides shell commands.
const PASSED_ON: [&str; 9] = [
    "args",
    "base_url",
    "controller_url",
    "extra",
    "handler",
    "options",
    "provider_options",
    "reasoning",
    "url",
];

/// Who reads a text, which decides what counts as a secret in it.
#[derive(Clone, Copy)]
enum TextConsumer<'a> {
    Shell,
    /// An argument of a program. This holds the program and the earlier arguments.
    Program(&'a [&'a str]),
    /// An option that is sent to a server. This holds the option's name.
    Server(&'a str),
    PersonOrModel,
}

impl TextConsumer<'_> {
    fn literals(self, text: &str) -> Vec<Literal> {
        let mut literals = match self {
            Self::Shell => Literal::in_command(text),
            Self::Program(earlier) => Literal::in_argument(earlier, text),
            Self::Server(name) => Literal::in_option(name, text),
            Self::PersonOrModel => Literal::in_prose(text),
        };
        literals.retain(|it| !it.value.contains(PREFIX));
        literals
    }

    fn gets_secrets(self) -> bool {
        !matches!(self, Self::PersonOrModel)
    }
}

/// Puts a fingerprint in place of each secret, and gives those as they are spelled. A secret that
/// cannot have one is an error, since it would be shown and stored.
pub(crate) fn redact(spec: &mut Spec, report: &mut Reporter) -> Vec<SecretValue> {
    let (mut secrets, mut holders) = (Vec::new(), spec.secret_sources.clone());
    let edited = edit_texts(spec, &mut |setting, reader, text| {
        let (mut is_withheld, mut is_refused) = (false, false);
        for Literal { span, is_inert, .. } in reader.literals(text).into_iter().rev() {
            let secret = labelled(text, span.clone());
            let holds = |text: &str| text.contains(&secret.value);
            let mut files = report.files().map(|(_, file)| file);
            let holder = files.find(|file| readings(&file.text).any(|it| holds(&it)));
            let can_restore = holder.is_some() || variables().any(|it| holds(&it));
            if is_inert && (can_restore || !reader.gets_secrets()) {
                holders.extend(holder.map(|it| it.path.clone()).filter(|it| !holders.contains(it)));
                text.replace_range(span, &fingerprint(&secret.value));
                is_withheld = !reader.gets_secrets();
            } else {
                is_refused = true;
            }
            secrets.push(secret);
        }
        if is_withheld {
            let message = format!("{} holds a secret, which is left out of it", quote(setting));
            let help = "no model is sent a secret. If an agent needs this one, put it in the \
                        agent's `env` and name the variable here";
            report.notice(ProblemSubject::Project, message).help(help);
        }
        if is_refused {
            let message = format!("{} holds a secret that cannot be hidden", quote(setting));
            let help = "a shell could act on it, or it is put together from parts, and you must see \
                        all that you trust. Keep the whole secret in an environment variable, and \
                        name the variable here";
            report.error(ProblemSubject::Project, message).help(help);
        }
    });
    if edited.is_err() {
        report.error(
            ProblemSubject::Project,
            "a secret is written in a setting that cannot hold one",
        );
    }
    spec.secret_sources = holders;
    secrets
}

/// Puts the secrets back where they are needed, and gives all that it finds, to be masked.
pub fn restore(spec: &mut Spec) -> Result<Vec<SecretValue>, SecretError> {
    let files = spec.secret_sources.clone();
    let (mut secrets, mut gone) = (Vec::new(), None);
    let edited = edit_texts(spec, &mut |_, reader, text| {
        let (restored, found) = restored(&files, reader, text);
        secrets.extend(found);
        match restored {
            _ if !reader.gets_secrets() => {}
            Some(restored) => *text = restored,
            None => gone = Some(text.clone()),
        }
    });
    match gone.or(edited.err().map(|_| format!("{PREFIX}…"))) {
        Some(setting) => Err(SecretError::Gone { setting }),
        None => Ok(secrets),
    }
}

/// The same for a shell command that was copied out of a `Spec`, as a task team's checks are.
pub fn restore_command(spec: &Spec, text: &str) -> Result<(String, Vec<SecretValue>), SecretError> {
    let (command, secrets) = restored(&spec.secret_sources, TextConsumer::Shell, text);
    Ok((command.ok_or_else(|| SecretError::Gone { setting: text.into() })?, secrets))
}

/// For text that leaves this machine, since a fingerprint can confirm a guess at a weak secret.
pub fn mask_fingerprints(text: String) -> String {
    fingerprints(&text).iter().fold(text, |text, (mark, _)| text.replace(mark, MASK))
}

/// Hides the secrets in text of an unknown kind that a person is asked to trust.
pub(crate) fn hide_plain(text: &mut String, mask: &str) {
    for Literal { span, .. } in TextConsumer::Shell.literals(text).into_iter().rev() {
        if text.get(span.clone()).is_some_and(is_plain) {
            text.replace_range(span, mask);
        }
    }
}

/// The text with its secrets, if all can be put back, and those that were found.
fn restored(
    files: &[PathBuf],
    reader: TextConsumer,
    stored: &str,
) -> (Option<String>, Vec<SecretValue>) {
    let (mut text, mut secrets) = (stored.to_owned(), Vec::new());
    let (mut is_whole, mut is_all_plain) = (true, true);
    for (mark, length) in fingerprints(stored) {
        let Some(at) = text.find(&mark) else { continue };
        let files = files.iter().filter_map(|file| read_text(file).ok());
        let mut texts = files.flat_map(|it| Vec::from_iter(readings(&it))).chain(variables());
        let Some(secret) = texts.find_map(|text| find(&text, &mark, length)) else {
            is_whole = false;
            continue;
        };
        is_all_plain &= is_plain(&secret);
        text.replace_range(at..at + mark.len(), &secret);
        secrets.push(labelled(&text, at..at + length));
    }
    if is_whole && !is_all_plain {
        // Anyone can write a fingerprint, so it may stand only for what would have been hidden.
        let mut again = text.clone();
        for literal in reader.literals(&text).into_iter().rev().filter(|it| it.is_inert) {
            let secret = labelled(&text, literal.span.clone());
            again.replace_range(literal.span, &fingerprint(&secret.value));
            secrets.push(SecretValue { value: literal.value, ..secret });
        }
        is_whole = again == stored;
    }
    (is_whole.then_some(text), secrets)
}

/// Takes the setting's keys joined by dots, who reads its text, and that text.
type TextVisitor<'a> = &'a mut dyn FnMut(&str, TextConsumer, &mut String);

/// Visits every text but those that are stored as references.
fn edit_texts(spec: &mut Spec, edit: TextVisitor) -> serde_json::Result<()> {
    let (mut json, mut has_changed) = (to_json(spec), false);
    let mut noting = |setting: &str, reader: TextConsumer, text: &mut String| {
        let before = text.clone();
        edit(setting, reader, text);
        has_changed |= *text != before;
    };
    walk(&mut json, Shape::of_spec(), "", TextConsumer::PersonOrModel, &mut noting);
    if has_changed {
        *spec = serde_json::from_value(json)?;
    }
    Ok(())
}

fn walk(value: &mut Value, shape: &Shape, path: &str, reader: TextConsumer, edit: TextVisitor) {
    match (value, shape.for_map()) {
        (_, Shape::Secret | Shape::Deferred) => {}
        (Value::String(text), Shape::Command) => edit(path, TextConsumer::Shell, text),
        (Value::String(text), _) => edit(path, reader, text),
        (Value::Array(items), shape) => {
            let first = if let TextConsumer::Program(earlier) = reader { earlier } else { &[] };
            let written = items.clone();
            let words = written.iter().map(|item| item.as_str().unwrap_or_default());
            let words: Vec<&str> = first.iter().copied().chain(words).collect();
            for (at, item) in items.iter_mut().enumerate() {
                let as_argument = TextConsumer::Program(&words[..first.len() + at]);
                let reader = if reader.gets_secrets() { as_argument } else { reader };
                walk(item, shape.item(), path, reader, edit);
            }
        }
        (Value::Object(entries), shape) => {
            let program = entries.get("command").and_then(Value::as_str).map(String::from);
            let program = Vec::from_iter(program.as_deref());
            // A toolpack's manifest has no shape, and any other map without one has the user's keys.
            let is_section = matches!(shape, Shape::Section(_)) || path.ends_with("manifest.tools");
            let is_scripted = matches!(shape, Shape::Section(it) if it.name == "ScriptedCall");
            for (key, value) in entries {
                let is_passed_on = is_section && !is_scripted && PASSED_ON.contains(&key.as_str());
                let reader = match is_passed_on || reader.gets_secrets() {
                    true if key == "args" => TextConsumer::Program(&program),
                    true => TextConsumer::Server(key),
                    false => reader,
                };
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                walk(value, shape.child(key), &path, reader, edit);
            }
        }
        _ => {}
    }
}

fn labelled(text: &str, span: Range<usize>) -> SecretValue {
    let label = Some(tail(head(text, span.start), LABEL_BYTES)).filter(|it| !it.is_empty());
    let labels = Vec::from_iter(label.map(String::from));
    SecretValue { value: text.get(span).unwrap_or_default().into(), labels, needs_label: false }
}

/// A file's text, and then its values, since YAML's own escapes may break up a secret.
fn readings(text: &str) -> impl Iterator<Item = String> {
    let values = std::iter::once(text).flat_map(scalar_texts).map(|(_, value)| value);
    std::iter::once(text.to_owned()).chain(values)
}

fn variables() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(_, value)| value.into_string().ok())
}

fn fingerprint(secret: &str) -> String {
    let digits = hex(&Sha256::digest(secret)[..HASH_DIGITS / 2]);
    format!("{PREFIX}{}-{digits}", secret.len())
}

/// Finds the fingerprints in the text, each with the length of its secret.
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
    let hash = u64::from_str_radix(mark.rsplit('-').next()?, 16).ok()?.to_be_bytes();
    let mut parts = (0..text.len()).filter_map(|at| text.get(at..at.checked_add(length)?));
    parts.find(|part| Sha256::digest(part).starts_with(&hash)).map(String::from)
}
