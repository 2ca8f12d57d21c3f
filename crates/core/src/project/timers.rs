//! Open timers, and what happens when one is due.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::AgentId;

use super::mail::Provenance;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Cause, EventKind, Nudge, NudgeKind, RowChange, Timer, TimerId, TimerPurpose, Timestamp,
};

#[derive(Debug, Default)]
pub(super) struct Timers {
    by_id: BTreeMap<TimerId, Timer>,
    by_due: BTreeSet<(Timestamp, TimerId)>,
    by_agent: BTreeSet<(AgentId, TimerId)>,
    pub all_quiet: Option<TimerId>,
    unsaved: BTreeSet<TimerId>,
}

impl Timers {
    pub fn restore(rows: Vec<Timer>) -> Self {
        let mut timers = Self::default();
        rows.into_iter().for_each(|timer| timers.insert(timer));
        timers.mark_saved();
        timers
    }

    fn insert(&mut self, timer: Timer) {
        if matches!(timer.purpose, TimerPurpose::Nudge(Nudge { kind: NudgeKind::AllQuiet, .. })) {
            self.all_quiet = Some(timer.id);
        }
        self.unsaved.insert(timer.id);
        self.by_due.insert((timer.due, timer.id));
        self.by_agent.insert((timer.agent.clone(), timer.id));
        self.by_id.insert(timer.id, timer);
    }

    pub fn remove(&mut self, id: TimerId) -> Option<Timer> {
        let timer = self.by_id.remove(&id)?;
        self.all_quiet.take_if(|all_quiet| *all_quiet == id);
        self.unsaved.insert(id);
        self.by_due.remove(&(timer.due, id));
        self.by_agent.remove(&(timer.agent.clone(), id));
        Some(timer)
    }

    /// Removes the agent's timers that `unwanted` picks, and returns them.
    pub fn cancel(
        &mut self,
        agent: &AgentId,
        unwanted: impl Fn(&TimerPurpose) -> bool,
    ) -> Vec<Timer> {
        let unwanted =
            |it: &TimerPurpose| !matches!(it, TimerPurpose::Signal { .. }) && unwanted(it);
        let ids: Vec<TimerId> =
            self.of(agent).filter(|timer| unwanted(&timer.purpose)).map(|timer| timer.id).collect();
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    fn soonest_first(&self) -> impl Iterator<Item = &Timer> {
        self.by_due.iter().filter_map(|(_, id)| self.by_id.get(id))
    }

    pub fn all(&self) -> impl Iterator<Item = &Timer> {
        self.by_id.values()
    }

    pub fn of<'a>(&'a self, agent: &AgentId) -> impl Iterator<Item = &'a Timer> + use<'a> {
        let range = (agent.clone(), TimerId(0))..=(agent.clone(), TimerId(u64::MAX));
        self.by_agent.range(range).filter_map(|(_, id)| self.by_id.get(id))
    }

    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        self.unsaved.iter().map(|id| RowChange::Timer(*id, self.by_id.get(id)))
    }

    pub fn mark_saved(&mut self) {
        self.unsaved.clear();
    }
}

impl Project {
    pub(super) fn set_timer(&mut self, agent: &AgentId, due: Timestamp, purpose: TimerPurpose) {
        let timer =
            Timer { id: self.head.last_ids.timer.issue(), agent: agent.clone(), due, purpose };
        self.emit(Some(agent), EventKind::TimerSet(timer.clone()));
        self.timers.insert(timer);
    }

    /// The first timer of an agent that may work.
    pub(super) fn next_timer(&self) -> Option<&Timer> {
        let mut timers =
            self.timers.soonest_first().take_while(|_| self.may_start(AgentGroup::Tasks));
        timers.find(|timer| self.may_start(self.group_of(&timer.agent)))
    }

    pub(super) fn fire_due_timers(&mut self) -> Result<(), Refusal> {
        if self.next_deadline().is_none_or(|due| due > self.now) {
            return Err(Refusal::Stale);
        }
        self.enforce_deadlines();
        self.resume_if_due();
        self.fire_due_schedules();
        while let Some(id) =
            self.next_timer().filter(|timer| timer.due <= self.now).map(|timer| timer.id)
        {
            let Some(Timer { agent, purpose, .. }) = self.timers.remove(id) else { break };
            match purpose {
                TimerPurpose::Retry | TimerPurpose::Budget => self.end_backoff(&agent),
                TimerPurpose::Nudge(nudge) => self.nudge(&agent, nudge),
                TimerPurpose::Processes => self.tell_of_running_processes(&agent),
                TimerPurpose::Monitor { rule, attempt } => {
                    self.fire_monitor(&agent, &rule, attempt)
                }
                TimerPurpose::Signal { signal, priority, hops, route } => {
                    // Many signals may have been set with the same hop count, and each must still
                    // lengthen the chain.
                    let hops = hops.max(self.agent_hops(&agent));
                    self.signal(&agent, priority, Cause::Pack(signal), Provenance { hops, route })
                }
            }
        }
        Ok(())
    }
}
