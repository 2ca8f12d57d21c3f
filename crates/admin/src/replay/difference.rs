//! The first difference between a replay and its record, as a sentence and a diff.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use volery_core::{Event, Input, Refusal};
use volery_spec::AgentId;
use volery_store::JournalEntry;

use super::rows::NamedRows;

/// Stands in for the event's type when the replay refuses an input, and so has no event.
const REFUSAL: &str = "refusal";

#[derive(Debug, Serialize, JsonSchema)]
pub struct Difference {
    pub kind: DifferenceKind,
    /// The event's number in `volery events`. For a difference in the final state, it is the last
    /// event.
    pub event: u64,
    pub agent: Option<AgentId>,
    pub summary: String,
    /// A unified diff, from what was recorded to what the replay gave.
    pub diff: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    Decision,
    /// What a model or a coding CLI is sent.
    Request,
    /// The state at the end.
    State,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.summary, self.diff.trim_end())
    }
}

impl Difference {
    /// `before` is the number of the last event before the entry.
    pub(super) fn of_decisions(
        before: u64,
        recorded: &JournalEntry,
        decided: &Result<Vec<Event>, Refusal>,
    ) -> Option<Self> {
        let (input, old) = (&recorded.input, &recorded.events);
        match decided {
            Ok(new) => (0..old.len().max(new.len())).find_map(|place| {
                Self::of_events(before + place as u64 + 1, input, old.get(place), new.get(place))
            }),
            Err(refusal) => {
                let refused = json!({"type": REFUSAL, "reason": refusal.to_string()});
                let agent = old.first().and_then(|event| event.agent.clone());
                Some(Self::decision(before + 1, agent, input, &shown(old.first()), &refused))
            }
        }
    }

    pub(super) fn of_events(
        seq: u64,
        input: &Input,
        old: Option<&Event>,
        new: Option<&Event>,
    ) -> Option<Self> {
        let agent = old.or(new).filter(|_| old != new)?.agent.clone();
        Some(Self::decision(seq, agent, input, &shown(old), &shown(new)))
    }

    fn decision(event: u64, agent: Option<AgentId>, on: &Input, old: &Value, new: &Value) -> Self {
        let whose = agent.as_ref().map(|agent| format!(" for `{agent}`")).unwrap_or_default();
        let input = match json!(on) {
            Value::Object(tagged) => tagged.keys().cloned().collect(),
            name => name.as_str().unwrap_or_default().to_owned(),
        };
        let how = match (old["type"].as_str(), new["type"].as_str()) {
            (_, Some(REFUSAL)) => "refuses that input".into(),
            _ if new["outcome"]["refused"].is_string() && old["outcome"]["refused"].is_null() => {
                "refuses a call".into()
            }
            (was, None) => format!("lacks `{}`", was.unwrap_or_default()),
            (None, Some(is)) => format!("adds `{is}`"),
            (Some(was), Some(is)) if was == is => format!("gives a different `{is}`"),
            (Some(was), Some(is)) => format!("gives `{is}` where the record has `{was}`"),
        };
        let summary = format!(
            "The decision at event {event}{whose} differs: on `{input}`, the replay {how}."
        );
        Self { kind: DifferenceKind::Decision, event, agent, summary, diff: diff(old, new) }
    }

    pub(super) fn of_requests(event: u64, agent: &AgentId, old: &Value, new: &Value) -> Self {
        Self {
            kind: DifferenceKind::Request,
            event,
            agent: Some(agent.clone()),
            summary: format!("The request of `{agent}` at event {event} differs."),
            diff: diff(old, new),
        }
    }

    pub(super) fn of_states(event: u64, old: &NamedRows, new: &NamedRows) -> Option<Self> {
        let name = old.keys().chain(new.keys()).find(|name| old.get(*name) != new.get(*name))?;
        Some(Self {
            kind: DifferenceKind::State,
            event,
            agent: None,
            summary: format!("Each decision is the same, but the final state differs: {name}."),
            diff: diff(&json!(old.get(name)), &json!(new.get(name))),
        })
    }
}

fn shown(event: Option<&Event>) -> Value {
    let Some(Event { agent, kind }) = event else { return Value::Null };
    let mut shown = json!(kind);
    shown["for"] = json!(agent);
    shown
}

fn diff(old: &Value, new: &Value) -> String {
    let [old, new] = [old, new].map(|value| {
        let mut text = String::new();
        outline(value, "", &mut text);
        text
    });
    let whole = volery_tools::diff("", &old, &new);
    format!("--- recorded\n+++ replayed\n{}", whole.splitn(3, '\n').nth(2).unwrap_or_default())
}

/// Writes each value, and each line of a text, on a line of its own, so that a diff shows only what
/// changed.
fn outline(value: &Value, margin: &str, out: &mut String) {
    let parts: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, part)| (format!("{key}:"), part)).collect(),
        Value::Array(items) => items.iter().map(|item| ("-".into(), item)).collect(),
        Value::String(text) => {
            return text.split('\n').for_each(|line| out.extend([margin, line, "\n"]));
        }
        _ => Vec::new(),
    };
    for (label, part) in parts {
        let is_nested = part.as_object().is_some_and(|map| !map.is_empty())
            || part.as_array().is_some_and(|items| !items.is_empty())
            || part.as_str().is_some_and(|text| text.contains('\n'));
        if is_nested {
            out.extend([margin, &label, "\n"]);
            outline(part, &format!("{margin}  "), out);
        } else {
            out.push_str(&format!("{margin}{label} {part}\n"));
        }
    }
}
