//! Who works next. Its cost follows the agents that an input touched, not the size of the team.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::{AgentId, Priority};

use super::Project;
use crate::{AgentState, Cancellation, SignalId};

/// A place in the queue for a slot. Open activations go before new ones.
type Place = Option<(Priority, SignalId)>;

/// What an agent is to the scheduler. Quiet and removed agents have no standing.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Standing {
    Working,
    Queued(Place),
    /// Waits for an approval or a retry, and holds no slot.
    Blocked,
    Failed,
}

#[derive(Debug, Default)]
pub(super) struct Standings {
    of: BTreeMap<AgentId, Standing>,
    queue: BTreeSet<(Place, AgentId)>,
    working: usize,
}

impl Standings {
    fn set(&mut self, id: &AgentId, standing: Option<Standing>) {
        let old = match standing {
            Some(standing) => self.of.insert(id.clone(), standing),
            None => self.of.remove(id),
        };
        match old {
            Some(Standing::Working) => self.working -= 1,
            Some(Standing::Queued(place)) => drop(self.queue.remove(&(place, id.clone()))),
            _ => {}
        }
        match standing {
            Some(Standing::Working) => self.working += 1,
            Some(Standing::Queued(place)) => drop(self.queue.insert((place, id.clone()))),
            _ => {}
        }
    }

    pub fn anyone_has_work(&self) -> bool {
        self.working > 0 || !self.queue.is_empty()
    }

    pub fn all_quiet(&self) -> bool {
        self.of.is_empty()
    }

    pub fn failed(&self) -> impl Iterator<Item = &AgentId> {
        self.of.iter().filter(|(_, standing)| **standing == Standing::Failed).map(|(id, _)| id)
    }
}

impl Project {
    /// Interrupts and seats agents until nothing more can start.
    pub(super) fn schedule(&mut self) {
        loop {
            while let Some(id) = self.touched.pop_first() {
                if self.is_preempted(&id)
                    && let Some(work) = self.check_out(&id)
                {
                    work.cancel(Cancellation::Preempted);
                }
                self.update_standing(&id);
            }
            let slots = self.spec.limits.concurrent_activations as usize;
            let has_room = self.is_live() && (slots == 0 || self.standings.working < slots);
            let Some((_, id)) = self.standings.queue.first().filter(|_| has_room).cloned() else {
                break;
            };
            if let Some(work) = self.check_out(&id) {
                work.take_seat();
            } else if let Some(work) = self.wake(&id) {
                work.take_seat();
            }
        }
        self.watch_for_all_quiet();
    }

    fn is_preempted(&self, id: &AgentId) -> bool {
        let activation = self.agents.get(id).and_then(|agent| agent.activation());
        let newest = self.inboxes.up_to(id, Priority::P0).next_back();
        self.is_live()
            && activation
                .zip(newest)
                .is_some_and(|(activation, p0)| p0.id > activation.newest_signal)
    }

    pub(super) fn update_standing(&mut self, id: &AgentId) {
        let agent = self.agents.get(id).filter(|_| self.spec.member(id.as_str()).is_some());
        let standing = agent.and_then(|agent| match (&agent.state, self.inboxes.of(id).next()) {
            (AgentState::Running(activation), _) if activation.seated => Some(Standing::Working),
            (AgentState::Running(activation), _) if activation.is_blocked() => {
                Some(Standing::Blocked)
            }
            (AgentState::Running(_), _) => Some(Standing::Queued(None)),
            (_, Some(signal)) => Some(Standing::Queued(Some((signal.priority, signal.id)))),
            (AgentState::Failed { .. }, None) => Some(Standing::Failed),
            (AgentState::Quiet, None) => None,
        });
        self.standings.set(id, standing);
    }
}
