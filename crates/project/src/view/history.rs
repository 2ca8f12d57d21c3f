//! One agent's whole record, in the words that its model was given.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::{CallId, Content, EventKind, NoteTopic};
use volery_spec::{AgentId, text};
use volery_store::{EventRecord, Window};

use super::{Time, View};
use crate::Error;
use crate::wording::{self, arguments};

#[derive(Debug, Serialize, JsonSchema)]
pub struct HistoryEntry {
    /// The sequence number of its event. A reply and its calls share one.
    pub seq: u64,
    pub at: Time,
    #[serde(flatten)]
    pub item: HistoryItem,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum HistoryItem {
    User {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Assistant {
        text: String,
    },
    /// Arguments that are not valid JSON are given as the text that the model sent.
    ToolCall {
        call: CallId,
        name: String,
        arguments: Value,
    },
    ToolResult {
        call: CallId,
        text: String,
        failed: bool,
    },
    /// From here on, the model is shown this in place of the entries before event `next_seq`.
    Summary {
        text: String,
        next_seq: u64,
    },
    /// Something that happened to the agent, which its model is not told.
    Note {
        text: String,
    },
}

impl View {
    /// The agent of this name, if the project has or had it.
    pub fn agent_named(&self, name: &str) -> Result<AgentId, Error> {
        let project = self.project()?;
        if project.agent(name).is_some()
            || !self.journal.events(Some(&name.into()), Window::Last(1))?.is_empty()
        {
            return Ok(name.into());
        }
        if name.starts_with("t_") {
            return Ok(self.task_named(name)?.agent);
        }
        let guess = text::nearest(name, project.agents().map(|(id, _)| id.as_str()));
        let guess = guess.map(|guess| format!(" Did you mean `{guess}`?")).unwrap_or_default();
        Err(Error::Usage(format!(
            "there is no agent `{name}`.{guess} The agents: {}",
            project.spec().roster().join(", ")
        )))
    }

    /// Every entry after event `cursor`.
    pub fn history(&self, agent: &AgentId, cursor: u64) -> Result<Vec<HistoryEntry>, Error> {
        Ok(self.history_page(agent, Window::After { cursor, limit: u64::MAX })?.0)
    }

    /// The entries of the agent's events in this window. Not every event has one, so the second
    /// value gives the first and last event that were read, for paging on.
    pub fn history_page(
        &self,
        agent: &AgentId,
        window: Window,
    ) -> Result<(Vec<HistoryEntry>, Option<RangeInclusive<u64>>), Error> {
        let records = self.journal.events(Some(agent), window)?;
        let read = records.first().zip(records.last()).map(|(first, last)| first.seq..=last.seq);
        let mut entries = Vec::new();
        for record in records {
            let (seq, at) = (record.seq, Time(record.at));
            let items = self.items(record)?;
            entries.extend(items.into_iter().map(|item| HistoryEntry { seq, at, item }));
        }
        Ok((entries, read))
    }

    /// The latest summary of the agent's conversation that was made before event `seq`.
    pub fn summary_before(&self, agent: &AgentId, seq: u64) -> Result<Option<HistoryEntry>, Error> {
        let window = Window::Before { cursor: seq, limit: 1 };
        let Some(created) =
            self.journal.events_of_type("history.compacted", Some(agent), window)?.pop()
        else {
            return Ok(None);
        };
        let (seq, at) = (created.seq, Time(created.at));
        Ok(self.items(created)?.pop().map(|item| HistoryEntry { seq, at, item }))
    }

    /// The range of events of an activation. It has no upper end while the activation runs.
    pub fn activation_span(&self, id: u64) -> Result<Option<RangeInclusive<u64>>, Error> {
        let window = Window::After { cursor: id.saturating_sub(1), limit: 1 };
        let found = self.journal.activations(window)?.pop().filter(|_| id > 0);
        Ok(found.map(|it| it.started.seq..=it.ended.map_or(u64::MAX, |end| end.seq)))
    }

    fn items(&self, record: EventRecord) -> Result<Vec<HistoryItem>, Error> {
        Ok(match &record.kind {
            EventKind::ActivationStarted { signals, .. }
            | EventKind::SignalsJoined { signals, .. } => {
                let text = Some(wording::signals(signals, &self.journal)?.join("\n\n"))
                    .filter(|text| !text.is_empty());
                text.map(|text| HistoryItem::User { text }).into_iter().collect()
            }
            EventKind::ModelReplied { reply: stored, .. }
            | EventKind::CoderSaid { reply: stored } => {
                let Content::Reply(reply) = self.journal.content(*stored)? else {
                    return Ok(Vec::new());
                };
                let calls = reply.calls.into_iter().enumerate().map(|(index, call)| {
                    let call = call.unwrapped();
                    HistoryItem::ToolCall {
                        call: CallId { reply: *stored, index },
                        arguments: arguments(&call).unwrap_or(Value::String(call.arguments)),
                        name: call.name,
                    }
                });
                let said = |text: String| Some(text).filter(|text| !text.is_empty());
                let reasoning = said(reply.reasoning).map(|text| HistoryItem::Reasoning { text });
                let text = said(reply.text).map(|text| HistoryItem::Assistant { text });
                reasoning.into_iter().chain(text).chain(calls).collect()
            }
            EventKind::ToolCompleted { call, outcome, .. } => {
                let result = wording::outcome(outcome, &self.journal)?;
                vec![HistoryItem::ToolResult {
                    call: *call,
                    text: result.text,
                    failed: result.failed,
                }]
            }
            // Each entry has its own date.
            EventKind::Briefed { notes }
                if notes.iter().any(|it| it.topic != NoteTopic::Environment) =>
            {
                vec![HistoryItem::Note { text: wording::context(notes, &self.journal)? }]
            }
            EventKind::Warned { warning } => {
                vec![HistoryItem::User { text: wording::warning(*warning) }]
            }
            EventKind::Compacted { digest, .. } => match self.journal.content(*digest)? {
                Content::Digest(digest) => vec![HistoryItem::Summary {
                    text: wording::digest(&digest, &self.journal)?.join("\n\n"),
                    next_seq: digest.next_seq,
                }],
                _ => Vec::new(),
            },
            EventKind::SubagentStarted { .. }
            | EventKind::CoderCrashed { .. }
            | EventKind::CoderLimited { .. }
            | EventKind::ReportChecked { .. }
            | EventKind::TaskChecked { .. }
            | EventKind::TaskEnded { .. }
            | EventKind::LimitReached { .. }
            | EventKind::ActivationFailed { .. }
            | EventKind::ActivationCancelled { .. } => {
                vec![HistoryItem::Note { text: self.describe_event(record)?.summary }]
            }
            _ => Vec::new(),
        })
    }
}
