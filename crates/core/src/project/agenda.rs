//! The rows of plans and schedules, and the way in for the calls that change them.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::{AgendaOp, AgentId};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{
    AgendaAnswer, Cause, ContentId, EventKind, Party, Plan, PlanClosure, PlanId, Route, RowChange,
    Schedule, ScheduleId, Timestamp,
};

/// An agent could loop through its plans and schedules at full speed. So after a burst, plan nudges
/// and the firings of agents' schedules are together limited to one in this interval.
const PACE_MS: u64 = 10_000;
const BURST: u64 = 100;

#[derive(Debug, Default)]
pub(super) struct Agenda {
    pub plans: Rows<PlanId, Plan>,
    pub schedules: Rows<ScheduleId, Schedule>,
}

#[derive(Debug)]
pub(super) struct Rows<K, V> {
    rows: BTreeMap<K, V>,
    unsaved: BTreeSet<K>,
}

impl<K, V> Default for Rows<K, V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), unsaved: BTreeSet::new() }
    }
}

impl<K: Ord + Copy, V> Rows<K, V> {
    pub fn get(&self, id: K) -> Option<&V> {
        self.rows.get(&id)
    }

    /// Oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.rows.values()
    }

    pub fn put(&mut self, id: K, row: V) {
        self.unsaved.insert(id);
        self.rows.insert(id, row);
    }

    /// Deletes all but the last `kept` of the rows that have ended, in the order that `end` gives.
    pub fn prune<End: Ord>(&mut self, kept: usize, end: impl Fn(&V) -> Option<End>) {
        let ended: BTreeSet<_> =
            self.rows.iter().filter_map(|(id, row)| Some((end(row)?, *id))).collect();
        for (_, id) in ended.into_iter().rev().skip(kept) {
            self.unsaved.insert(id);
            self.rows.remove(&id);
        }
    }

    fn changes(&self) -> impl Iterator<Item = (K, Option<&V>)> {
        self.unsaved.iter().map(|id| (*id, self.rows.get(id)))
    }
}

impl Agenda {
    pub fn restore(plans: Vec<Plan>, schedules: Vec<Schedule>) -> Self {
        let mut agenda = Self::default();
        agenda.plans.rows.extend(plans.into_iter().map(|row| (row.id, row)));
        agenda.schedules.rows.extend(schedules.into_iter().map(|row| (row.id, row)));
        agenda
    }

    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        let plans = self.plans.changes().map(|(id, row)| RowChange::Plan(id, row));
        plans.chain(self.schedules.changes().map(|(id, row)| RowChange::Schedule(id, row)))
    }

    pub fn mark_saved(&mut self) {
        self.plans.unsaved.clear();
        self.schedules.unsaved.clear();
    }
}

impl Party {
    pub(super) fn agent(&self) -> Option<&AgentId> {
        if let Self::Agent(id) = self { Some(id) } else { None }
    }
}

impl Project {
    /// Carries out a plan or schedule call. A refused call changes nothing.
    pub(super) fn agenda_op(
        &mut self,
        by: &Party,
        route: &Route,
        op: &AgendaOp<ContentId>,
    ) -> Result<AgendaAnswer, Refusal> {
        match op {
            AgendaOp::CreatePlan { title, edit, replaces_active } => {
                self.create_plan(by, *title, edit, *replaces_active)
            }
            AgendaOp::ShowPlan { with_archived } => Ok(self.show_plan(*with_archived)),
            AgendaOp::UpdatePlan { title, edit, replaces_items } => {
                self.update_plan(by, *title, edit, *replaces_items)
            }
            AgendaOp::SetItem { number, status, text, note, clears_note } => {
                self.set_item(by, *number, *status, *text, *note, *clears_note)
            }
            AgendaOp::ClosePlan { abandons, reason } => {
                self.close_plan(by, PlanClosure { is_abandoned: *abandons, reason: *reason })
            }
            AgendaOp::Schedule(request) => self.add_schedule(by, route, request),
            AgendaOp::ListSchedules { with_inactive } => {
                Ok(self.list_schedules(by, *with_inactive))
            }
            AgendaOp::CancelSchedule(id) => self.cancel_schedule(by, ScheduleId(*id)),
        }
    }

    pub(super) fn next_paced_turn(&self) -> Timestamp {
        Timestamp(self.head.schedule_pace.0 - ((BURST - 1) * PACE_MS).cast_signed())
    }

    pub(super) fn take_paced_turn(&mut self) {
        self.head.schedule_pace = self.head.schedule_pace.max(self.now).plus(PACE_MS);
    }

    /// Whether a plan or a schedule could give the team work.
    pub(super) fn has_agenda(&self) -> bool {
        self.plan_to_nudge().is_some() || self.live_schedules().next().is_some()
    }

    /// Takes back the agent's undelivered signals that `is_stale` picks.
    pub(super) fn withdraw_signals(&mut self, agent: &AgentId, is_stale: impl Fn(&Cause) -> bool) {
        let stale = self.inboxes.of(agent).filter(|signal| is_stale(&signal.cause));
        for signal in stale.cloned().collect::<Vec<_>>() {
            self.inboxes.remove(agent, &signal);
            self.emit(Some(agent), EventKind::SignalWithdrawn { signal: signal.id });
            self.touched.insert(agent.clone());
        }
    }
}

impl RunningAgent<'_> {
    /// Settling an item for the first time counts as progress for the hop guard.
    pub fn agenda_op(&mut self, op: &AgendaOp<ContentId>) -> Result<Box<AgendaAnswer>, Refusal> {
        let settled = |project: &Project| project.plan().map_or(0, Plan::ever_settled);
        let before = settled(self.project);
        let answer = self.project.agenda_op(&self.party(), &self.agent.route, op)?;
        if settled(self.project) > before {
            self.agent.hops = 0;
        }
        Ok(answer.into())
    }
}
