//! The difference between a given configuration and the last one under which a run made a request.
//! A run may have pinned several configurations, so this difference is applied to each of them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use volery_config::{Diagnostics, Loaded, variable};
use volery_core::{Event, EventKind, Input};
use volery_project::Error;
use volery_spec::{AgentId, Spec};
use volery_store::JournalEntry;
use volery_tools::MASK;

use super::records::{RunOrigin, user_home};
use super::scrub::Scrubber;

const UNSET_URL: &str = "http://unset.invalid";

/// Loads a configuration to try. Nothing is sent anywhere, so a variable for a URL need not be set.
pub fn load_config(source: &volery_config::Source) -> Result<Loaded, Diagnostics> {
    let lenient =
        |name: &str| variable(name).or_else(|| name.contains("URL").then(|| UNSET_URL.into()));
    volery_config::load(source, &lenient)
}

/// Finds the last configuration under which a request was made. One that was pinned but never used
/// has no request to compare with.
#[derive(Default)]
pub(super) struct LastUsedConfig {
    pinned: Pinned,
    /// The configuration of each open activation, which keeps the one that it began with.
    in_use: HashMap<AgentId, Pinned>,
    last_used: Option<Pinned>,
}

#[derive(Default, Clone)]
struct Pinned {
    number: u64,
    spec: Arc<Spec>,
}

impl LastUsedConfig {
    pub fn follow(&mut self, entry: &JournalEntry) {
        if let Input::Configure(spec) = &entry.input {
            self.pinned = Pinned { number: self.pinned.number + 1, spec: spec.clone() };
        }
        for event in &entry.events {
            if let Some(agent) = requesting_agent(event) {
                let used = self.in_use.entry(agent.clone()).or_insert_with(|| self.pinned.clone());
                if self.last_used.as_ref().is_none_or(|last| last.number < used.number) {
                    self.last_used = Some(used.clone());
                }
            }
            match (&event.agent, &event.kind) {
                (None, EventKind::HostStarted) => self.in_use.clear(),
                (Some(agent), kind) if kind.ends().is_some() => drop(self.in_use.remove(agent)),
                _ => {}
            }
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.last_used.as_ref().unwrap_or(&self.pinned).spec
    }
}

pub(super) struct ConfigChange {
    last: Value,
    given: Value,
    pub keys: Vec<String>,
    pub hidden: Vec<String>,
}

/// Pairs of folders that correspond: one as recorded, and one on this machine.
type FolderPairs<'a> = [(&'a Path, &'a Path)];

impl ConfigChange {
    pub fn between(last: &Spec, source: &RunOrigin, given: &Loaded) -> Result<Self, Error> {
        let spec = match source.is_scrubbed {
            true => Scrubber::of_spec(&given.spec).spec(&given.spec)?,
            false => given.spec.clone(),
        };
        // The name is not compared, since it often comes from `--project` or the checkout's path.
        let (last, mut spec) = (json!(last), json!(Spec { name: last.name.clone(), ..spec }));
        let home = user_home();
        let roots = source.root.ancestors().zip(given.root.ancestors());
        let places: Vec<_> = roots.chain(source.home.as_deref().zip(home.as_deref())).collect();
        let (mut keys, mut hidden) = (Vec::new(), Vec::new());
        reconcile("", &last, &mut spec, &places, &mut hidden);
        changed_keys("", &last, &spec, &mut keys);
        Ok(Self { last, given: spec, keys, hidden })
    }

    pub fn applied_to(&self, pinned: &Spec) -> Result<Arc<Spec>, Error> {
        let mut spec = json!(pinned);
        patch(&mut spec, &self.last, &self.given);
        serde_json::from_value(spec).map_err(|error| {
            Error::Usage(format!("the change does not fit a configuration of the run: {error}"))
        })
    }
}

fn below(path: &str, key: impl std::fmt::Display) -> String {
    if path.is_empty() { key.to_string() } else { format!("{path}.{key}") }
}

/// Puts the recorded text in `given` wherever the two mean the same.
fn reconcile(
    path: &str,
    last: &Value,
    given: &mut Value,
    places: &FolderPairs,
    hidden: &mut Vec<String>,
) {
    match (last, given) {
        (Value::Object(last), Value::Object(given)) => {
            // The variable was not set for the run either.
            given.retain(|key, value| last.contains_key(key) || value.as_str() != Some(UNSET_URL));
            for (key, given) in given.iter_mut().filter(|(key, _)| last.contains_key(*key)) {
                reconcile(&below(path, key), &last[key], given, places, hidden);
            }
        }
        (Value::Array(last), Value::Array(given)) => {
            for (index, (last, given)) in last.iter().zip(given).enumerate() {
                reconcile(&below(path, index), last, given, places, hidden);
            }
        }
        (Value::String(last), Value::String(given)) if means_the_same(last, given, places) => {
            let is_unknown = last.contains(MASK) || given.contains(UNSET_URL);
            hidden.extend(is_unknown.then(|| path.to_owned()));
            given.clone_from(last);
        }
        _ => {}
    }
}

fn means_the_same(last: &str, given: &str, places: &FolderPairs) -> bool {
    last == given
        || is_same_place(last, given, places)
        || fits_mask(last, given)
        || given.contains(UNSET_URL) && fits_mask(&given.replace(UNSET_URL, MASK), last)
}

fn is_same_place(last: &str, given: &str, places: &FolderPairs) -> bool {
    // A literal key is stored as a reference to where it is written, so two such references cannot
    // be compared.
    if [last, given].iter().all(|text| text.starts_with("@literal:")) {
        return true;
    }
    let [last, given] = [last, given].map(|text| Path::new(text.trim_start_matches("@file:")));
    places.iter().any(|(there, here)| {
        let rest = last.strip_prefix(there).ok();
        rest.is_some() && rest == given.strip_prefix(here).ok()
    })
}

/// Whether `given` matches `last`, where a mask in `last` stands for any part of one word.
fn fits_mask(last: &str, given: &str) -> bool {
    let fits = |last: &str, given: &str| match last.split_once(MASK).zip(last.rsplit_once(MASK)) {
        Some(((start, _), (_, end))) => given.starts_with(start) && given.ends_with(end),
        None => last == given,
    };
    let [last, given]: [Vec<&str>; 2] =
        [last, given].map(|text| text.split_inclusive(char::is_whitespace).collect());
    last.len() == given.len() && last.iter().zip(given).all(|(last, given)| fits(last, given))
}

/// Unlike `==`, this compares the order of keys, since a model sees agents and skills in that
/// order.
fn is_same(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(Value::to_string);
    one == other
}

fn changed_keys(path: &str, last: &Value, given: &Value, keys: &mut Vec<String>) {
    if is_same(last, given) {
        return;
    }
    let known = keys.len();
    if let (Value::Object(old), Value::Object(new)) = (last, given) {
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
            changed_keys(&below(path, key), &last[key], &given[key], keys);
        }
    }
    if keys.len() == known {
        keys.push(path.into());
    }
}

fn patch(pinned: &mut Value, last: &Value, given: &Value) {
    match (pinned, last, given) {
        _ if is_same(last, given) => {}
        (Value::Object(pinned), Value::Object(last), Value::Object(given)) => {
            pinned.retain(|key, _| given.contains_key(key) || !last.contains_key(key));
            for (key, value) in given {
                match (pinned.get_mut(key), last.get(key)) {
                    (Some(own), Some(last)) => patch(own, last, value),
                    // This earlier configuration did not have the setting yet.
                    (None, Some(last)) if last.is_object() || is_same(last, value) => {}
                    _ => drop(pinned.insert(key.clone(), value.clone())),
                }
            }
            if last.keys().ne(given.keys()) {
                let mut entries: Vec<_> = std::mem::take(pinned).into_iter().collect();
                entries.sort_by_cached_key(|(key, _)| {
                    given.keys().take_while(|it| *it != key).count()
                });
                pinned.extend(entries);
            }
        }
        (pinned, ..) => pinned.clone_from(given),
    }
}

/// The agent whose model or coding CLI this event calls.
pub(super) fn requesting_agent(event: &Event) -> Option<&volery_spec::AgentId> {
    let asks =
        matches!(event.kind, EventKind::ModelRequested { .. } | EventKind::CoderStarted { .. });
    event.agent.as_ref().filter(|_| asks)
}
