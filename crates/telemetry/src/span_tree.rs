//! The ids, parents and links of spans. They are derived from the journal alone, so they stay the
//! same across a restart.
//!
//! Each activation is the root of a trace, except a sub-agent's, which is a child of its parent's
//! call.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Link, SpanId, TraceId};
use sha2::{Digest, Sha256};
use volery_core::{CallId, Cause, EventKind, Party, Signal};
use volery_spec::AgentId;
use volery_store::{EventRecord, Reader, Result, Window};

use crate::span::{SpanIds, count};

pub(crate) struct SpanTree<'a> {
    journal: &'a Reader,
    /// Makes this journal's ids differ from those of every other.
    salt: String,
}

impl<'a> SpanTree<'a> {
    pub fn new(journal: &'a Reader, project: &str) -> Result<Self> {
        let first = journal.events(None, Window::After { cursor: 0, limit: 1 })?;
        let born = first.first().map_or(0, |record| record.at.0);
        Ok(Self { journal, salt: format!("{project} {born}") })
    }

    fn hash<const BYTES: usize>(&self, key: &str) -> [u8; BYTES] {
        let digest = Sha256::digest(format!("{} {key}", self.salt));
        std::array::from_fn(|index| digest[index])
    }

    /// The id of the span that this event starts.
    pub fn id_of(&self, start: &EventRecord) -> SpanId {
        SpanId::from_bytes(self.hash(&format!("event {}", start.seq)))
    }

    pub fn id_of_call(&self, call: CallId) -> SpanId {
        SpanId::from_bytes(self.hash(&format!("call {} {}", call.reply, call.index)))
    }

    /// The start of the agent's last activation before event `seq`.
    pub fn start_before(&self, agent: &AgentId, seq: u64) -> Result<Option<EventRecord>> {
        let window = Window::Before { cursor: seq, limit: 1 };
        Ok(self.journal.events_of_type("activation.started", Some(agent), window)?.pop())
    }

    fn ids_before(&self, agent: &AgentId, seq: u64) -> Result<Option<SpanIds>> {
        self.start_before(agent, seq)?.map(|start| self.ids(agent, &start)).transpose()
    }

    /// The ids of the activation that this event starts.
    pub fn ids(&self, agent: &AgentId, start: &EventRecord) -> Result<SpanIds> {
        let id = self.id_of(start);
        Ok(self.delegating_call(agent)?.map(|call| call.child(id)).unwrap_or_else(|| {
            let trace = TraceId::from_bytes(self.hash(&format!("trace {}", start.seq)));
            SpanIds { trace, id, parent: SpanId::INVALID }
        }))
    }

    fn first_seq(&self, agent: &AgentId) -> Result<u64> {
        let first = self.journal.events(Some(agent), Window::After { cursor: 0, limit: 1 })?;
        Ok(first.first().map_or(0, |record| record.seq))
    }

    /// Finds the call that started a sub-agent. The parent's `SubagentStarted` comes just before
    /// the sub-agent's first event.
    fn delegating_call(&self, agent: &AgentId) -> Result<Option<SpanIds>> {
        if !agent.is_instance() {
            return Ok(None);
        }
        let window = Window::Before { cursor: self.first_seq(agent)?, limit: 1 };
        Ok(match self.journal.events(None, window)?.pop() {
            Some(EventRecord {
                seq,
                agent: Some(parent),
                kind: EventKind::SubagentStarted { call, child },
                ..
            }) if child == *agent => {
                self.ids_before(&parent, seq)?.map(|it| it.child(self.id_of_call(call)))
            }
            _ => None,
        })
    }

    /// Links to the activation that sent this signal to `agent`, if one did.
    pub fn link(&self, agent: &AgentId, signal: &Signal, seq: u64) -> Result<Option<Link>> {
        let (source, label) = match (&signal.cause, agent.task()) {
            (Cause::Message { id, .. }, _) => {
                let window = Window::After { cursor: id.0.saturating_sub(1), limit: 1 };
                let source = self.journal.messages(window)?.pop().and_then(|it| match it.kind {
                    EventKind::MessageCreated(message) => match message.from {
                        Party::Agent(sender) => Some((sender, it.seq)),
                        _ => None,
                    },
                    _ => None,
                });
                (source, count("volery.message.id", id.0))
            }
            (Cause::Objective { .. }, Some(task)) => {
                let parent = self.journal.task(task)?.and_then(|task| task.parent);
                let parent = parent.map(|id| self.journal.task(id.as_str())).transpose()?.flatten();
                let submitted = self.first_seq(agent)?;
                let label = KeyValue::new("volery.task.id", task.to_owned());
                (parent.map(|parent| (parent.agent, submitted)), label)
            }
            (Cause::Pack(sent), _) => {
                let window = Window::Before { cursor: seq, limit: 256 };
                let created = self.journal.events(Some(agent), window)?.into_iter().find(
                    |it| matches!(&it.kind, EventKind::SignalCreated(made) if made.id == signal.id),
                );
                let label = KeyValue::new("volery.toolpack", sent.pack.clone());
                (sent.source.clone().zip(created.map(|it| it.seq)), label)
            }
            _ => return Ok(None),
        };
        let Some((sender, seq)) = source else { return Ok(None) };
        Ok(self.ids_before(&sender, seq)?.map(|it| Link::new(it.context(), vec![label], 0)))
    }
}
