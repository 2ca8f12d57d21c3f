//! The sessions of the agents that are at work.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use volery_core::{EventKind, Project};
use volery_project::Error;
use volery_spec::{AgentId, NotReady};
use volery_store::Reader;

use super::resources::Resources;
use super::session::AgentSession;
use super::transcript_cache::TranscriptCache;

#[derive(Default)]
pub(crate) struct AgentSessions {
    open: HashMap<AgentId, AgentSession>,
    cache: TranscriptCache,
}

impl AgentSessions {
    /// The agent's session, which is opened with `resources` if it has none.
    pub fn of(
        &mut self,
        id: &AgentId,
        resources: &Arc<Resources>,
        project: &Project,
    ) -> Result<&mut AgentSession, NotReady> {
        Ok(match self.open.entry(id.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(AgentSession::open(
                resources.clone(),
                id,
                project,
                self.cache.take(id),
            )?),
        })
    }

    pub fn get(&self, id: &AgentId) -> Option<&AgentSession> {
        self.open.get(id)
    }

    /// Whether the agent's next request waits for a look at its workspace.
    pub fn is_surveying(&mut self, id: &AgentId) -> bool {
        self.open.get_mut(id).is_some_and(|session| session.briefer.is_waiting())
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// Passes an event to the agent's session. The end of an activation closes the session.
    pub fn absorb(
        &mut self,
        id: &AgentId,
        (seq, event): (u64, &EventKind),
        journal: &Reader,
    ) -> Result<(), Error> {
        if event.ends().is_none() {
            return self.open.get_mut(id).map_or(Ok(()), |it| it.absorb(seq, event, journal));
        }
        self.close(id);
        Ok(())
    }

    pub fn close(&mut self, id: &AgentId) {
        if let Some(transcript) = self.open.remove(id).and_then(AgentSession::into_transcript) {
            self.cache.keep(id.clone(), transcript);
        }
    }

    /// Frees all that is left of closed sessions.
    pub fn forget_closed(&mut self) {
        self.cache = TranscriptCache::default();
        self.open.shrink_to_fit();
    }
}
