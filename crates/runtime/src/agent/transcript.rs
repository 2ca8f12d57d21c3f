//! An agent's conversation, folded from its events. Loading it and keeping it up to date are the
//! same fold, so a resumed agent sees exactly what an uninterrupted one would.

use volery_core::{CallId, Content, ContentId, EventKind, Reply, ToolCall};
use volery_models::{Round, ToolResult, Turn};
use volery_spec::AgentId;
use volery_store::{Reader, Result, Window};

use super::wording;

#[derive(Default)]
pub(crate) struct Transcript {
    turns: Vec<Turn>,
    open: Option<OpenRound>,
}

/// A reply that does not have all its results yet, and so is not part of any request.
struct OpenRound {
    id: ContentId,
    reply: Reply,
    results: Vec<Option<ToolResult>>,
}

impl Transcript {
    pub fn load(agent: &AgentId, journal: &Reader) -> Result<Self> {
        journal.at_once(|| {
            let mut transcript = Self::default();
            for record in journal.events(Some(agent), Window::ALL)? {
                transcript.absorb(&record.kind, journal)?;
            }
            Ok(transcript)
        })
    }

    pub fn absorb(&mut self, event: &EventKind, journal: &Reader) -> Result<()> {
        match event {
            EventKind::ActivationStarted { signals, .. }
            | EventKind::SignalsJoined { signals, .. } => {
                self.turns.push(Turn::User(wording::signals(signals, journal)?));
            }
            EventKind::ModelReplied { reply: stored, .. } => {
                if let Content::Reply(reply) = journal.content(stored.id)? {
                    self.open = Some(OpenRound {
                        id: stored.id,
                        results: vec![None; reply.calls.len()],
                        reply,
                    });
                }
            }
            EventKind::ToolCompleted { call, outcome } => {
                if let Some(slot) =
                    self.open.as_mut().and_then(|open| open.results.get_mut(call.index))
                {
                    *slot = Some(wording::outcome(outcome, journal)?);
                }
            }
            _ => {}
        }
        if let Some(OpenRound { reply, results, .. }) =
            self.open.take_if(|open| open.results.iter().all(Option::is_some))
        {
            self.turns.extend(
                Round::new(reply, results.into_iter().flatten().collect()).map(Turn::Assistant),
            );
        }
        Ok(())
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    pub fn open_call(&self, call: CallId) -> Option<&ToolCall> {
        self.open.as_ref().filter(|open| open.id == call.reply)?.reply.calls.get(call.index)
    }
}
