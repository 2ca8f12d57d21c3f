//! Undelivered signals, each agent's ordered by priority then age.

use std::collections::BTreeMap;

use volery_spec::{AgentId, Priority};

use crate::{Route, RowChange, Signal, SignalId};

type InboxKey = (AgentId, Priority, SignalId);

#[derive(Debug, Default)]
pub(super) struct Inboxes {
    signals: BTreeMap<InboxKey, Signal>,
    unsaved: BTreeMap<SignalId, InboxKey>,
}

impl Inboxes {
    pub fn restore(signals: Vec<(AgentId, Signal)>) -> Self {
        let keyed = signals
            .into_iter()
            .map(|(agent, signal)| ((agent, signal.priority, signal.id), signal));
        Self { signals: keyed.collect(), unsaved: BTreeMap::new() }
    }

    pub fn push(&mut self, agent: &AgentId, signal: Signal) {
        let key = (agent.clone(), signal.priority, signal.id);
        self.unsaved.insert(signal.id, key.clone());
        self.signals.insert(key, signal);
    }

    pub fn of<'a>(
        &'a self,
        agent: &AgentId,
    ) -> impl DoubleEndedIterator<Item = &'a Signal> + use<'a> {
        self.up_to(agent, Priority::P3)
    }

    /// The agent's signals that are at least as urgent as `min_priority`.
    pub fn up_to<'a>(
        &'a self,
        agent: &AgentId,
        min_priority: Priority,
    ) -> impl DoubleEndedIterator<Item = &'a Signal> + use<'a> {
        let range = (agent.clone(), Priority::P0, SignalId(0))
            ..=(agent.clone(), min_priority, SignalId(u64::MAX));
        self.signals.range(range).map(|(_, signal)| signal)
    }

    /// Removes the first `max` signals that are at least as urgent as `min_priority` and fit
    /// `route`, and merges their routes into it. So one activation never works for two chats.
    pub fn take(
        &mut self,
        agent: &AgentId,
        min_priority: Priority,
        max: usize,
        route: &mut Route,
    ) -> Vec<Signal> {
        let fitting = self.up_to(agent, min_priority).filter(|signal| {
            let fits = route.fits(&signal.route);
            if fits {
                route.join(&signal.route);
            }
            fits
        });
        let taken: Vec<Signal> = fitting.take(max).cloned().collect();
        for signal in &taken {
            self.remove(agent, signal);
        }
        taken
    }

    pub fn clear(&mut self, agent: &AgentId) -> Vec<Signal> {
        let all: Vec<Signal> = self.of(agent).cloned().collect();
        all.iter().for_each(|signal| self.remove(agent, signal));
        all
    }

    pub fn remove(&mut self, agent: &AgentId, signal: &Signal) {
        let key = (agent.clone(), signal.priority, signal.id);
        self.signals.remove(&key);
        self.unsaved.insert(signal.id, key);
    }

    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        self.unsaved.iter().map(|(id, key)| {
            RowChange::Signal(*id, self.signals.get(key).map(|signal| (&key.0, signal)))
        })
    }

    pub fn mark_saved(&mut self) {
        self.unsaved.clear();
    }
}
