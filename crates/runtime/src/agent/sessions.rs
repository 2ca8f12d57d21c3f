//! The sessions of the agents that are at work.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use volery_core::{EventKind, Project};
use volery_project::Error;
use volery_spec::AgentId;
use volery_store::Reader;

use super::recent::Recent;
use super::{Resources, Session};

#[derive(Default)]
pub(crate) struct Sessions {
    open: HashMap<AgentId, Session>,
    recent: Recent,
}

impl Sessions {
    /// Opens it with `resources` if the agent has none. On an error, what the person must do.
    pub fn of(
        &mut self,
        id: &AgentId,
        resources: &Arc<Resources>,
        project: &Project,
    ) -> Result<&mut Session, String> {
        Ok(match self.open.entry(id.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(Session::open(resources.clone(), id, project, self.recent.take(id))?)
            }
        })
    }

    pub fn get(&self, id: &AgentId) -> Option<&Session> {
        self.open.get(id)
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// The end of an activation closes its session.
    pub fn absorb(
        &mut self,
        id: &AgentId,
        (seq, event): (u64, &EventKind),
        journal: &Reader,
    ) -> Result<(), Error> {
        if event.ends().is_none() {
            return self.open.get_mut(id).map_or(Ok(()), |it| it.absorb(seq, event, journal));
        }
        if let Some(transcript) = self.open.remove(id).and_then(Session::into_transcript) {
            self.recent.keep(id.clone(), transcript);
        }
        Ok(())
    }

    /// Frees all that is left of closed sessions.
    pub fn forget_closed(&mut self) {
        self.recent = Recent::default();
        self.open.shrink_to_fit();
    }
}
