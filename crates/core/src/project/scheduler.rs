//! Decides who works next. The cost depends on the agents that an input touched, not on the size of
//! the team.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::{AgentId, Priority};

use super::Project;
use crate::{
    Agent, AgentState, Amount, Cancellation, Cause, Phase, Role, Route, SignalId, Timestamp,
};

/// A position in the queue for a slot. `None` is an open activation, which goes before any new one.
type QueuePosition = Option<(Priority, SignalId)>;

/// The groups of agents. They share the slots and the budget, but start and stop separately.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum AgentGroup {
    Configured,
    Chats,
    Tasks,
}

impl AgentGroup {
    pub const ALL: [Self; 3] = [Self::Configured, Self::Chats, Self::Tasks];

    pub fn of(id: &AgentId, ancestors: &[AgentId]) -> Self {
        match ancestors.first().unwrap_or(id) {
            top if top.task().is_some() => Self::Tasks,
            top if top.is_instance() => Self::Chats,
            _ => Self::Configured,
        }
    }
}

/// An agent as the scheduler sees it. Quiet, removed and parked agents have no run state.
#[derive(Debug, Clone, Copy, PartialEq)]
enum RunState {
    Working(RequestStep),
    Queued(QueuePosition),
    /// Waits for an approval or a retry, and holds no slot.
    Blocked,
    Held,
    Failed,
}

/// Where a working agent's next model request stands.
#[derive(Debug, Clone, Copy, PartialEq)]
enum RequestStep {
    Estimating,
    AwaitingBudget(Timestamp),
    /// The request is in flight, and this much is reserved for it.
    InFlight(Amount),
    Other,
}

/// Every agent's run state, with indexes and totals that are kept up to date as it changes.
#[derive(Debug, Default)]
pub(super) struct RunStates {
    of: BTreeMap<AgentId, (AgentGroup, RunState)>,
    /// How many agents have a run state, and below, how many have a slot. Neither counts tasks,
    /// which do not affect the outlook.
    awake: usize,
    pub at_work: usize,
    /// One queue for each `AgentGroup`.
    queues: [BTreeSet<(QueuePosition, AgentId)>; AgentGroup::ALL.len()],
    working: usize,
    pub estimating: BTreeSet<AgentId>,
    pub awaiting_budget: BTreeSet<(Timestamp, AgentId)>,
    pub in_flight: usize,
    pub reserved: Amount,
    /// For each configured agent, how many of its instances have a request in flight, and what is
    /// reserved for them.
    pub reserved_by: BTreeMap<AgentId, (usize, Amount)>,
}

impl RunStates {
    fn set(&mut self, id: &AgentId, run_state: Option<(AgentGroup, RunState)>) {
        let old = match run_state {
            Some(run_state) => self.of.insert(id.clone(), run_state),
            None => self.of.remove(id),
        };
        for (run_state, is_in) in
            old.map(|old| (old, false)).into_iter().chain(run_state.map(|new| (new, true)))
        {
            self.index(id, run_state, is_in);
        }
    }

    fn index(&mut self, id: &AgentId, (group, run_state): (AgentGroup, RunState), is_in: bool) {
        fn mark<T: Ord>(set: &mut BTreeSet<T>, item: T, is_in: bool) {
            let _ = if is_in { set.insert(item) } else { set.remove(&item) };
        }
        let count = |count: usize| if is_in { count + 1 } else { count - 1 };
        if group != AgentGroup::Tasks {
            self.awake = count(self.awake);
            if matches!(run_state, RunState::Working(_)) {
                self.at_work = count(self.at_work);
            }
        }
        match run_state {
            RunState::Queued(position) => {
                mark(&mut self.queues[group as usize], (position, id.clone()), is_in)
            }
            RunState::Working(step) => {
                self.working = count(self.working);
                match step {
                    RequestStep::Estimating => mark(&mut self.estimating, id.clone(), is_in),
                    RequestStep::AwaitingBudget(since) => {
                        mark(&mut self.awaiting_budget, (since, id.clone()), is_in)
                    }
                    RequestStep::InFlight(amount) => {
                        let change =
                            |sum: Amount| if is_in { sum.plus(amount) } else { sum.minus(amount) };
                        (self.in_flight, self.reserved) =
                            (count(self.in_flight), change(self.reserved));
                        let own = self.reserved_by.entry(id.base()).or_default();
                        *own = (count(own.0), change(own.1));
                    }
                    RequestStep::Other => {}
                }
            }
            RunState::Blocked | RunState::Held | RunState::Failed => {}
        }
    }

    pub fn anyone_is_held(&self, group: AgentGroup) -> bool {
        self.of.values().any(|run_state| *run_state == (group, RunState::Held))
    }

    pub fn anyone_has_work(&self) -> bool {
        let is_queued = |group: AgentGroup| !self.queues[group as usize].is_empty();
        self.at_work > 0 || is_queued(AgentGroup::Configured) || is_queued(AgentGroup::Chats)
    }

    pub fn a_chat_has_work(&self) -> bool {
        let has_work =
            |it| matches!(it, (AgentGroup::Chats, RunState::Working(_) | RunState::Queued(_)));
        self.of.values().copied().any(has_work)
    }

    pub fn all_quiet(&self) -> bool {
        self.awake == 0
    }

    pub fn failed(&self) -> impl Iterator<Item = &AgentId> {
        self.of
            .iter()
            .filter(|(_, (_, run_state))| *run_state == RunState::Failed)
            .map(|(id, _)| id)
    }
}

impl Project {
    /// Interrupts agents and gives them slots until nothing more can start.
    pub(super) fn schedule(&mut self) {
        loop {
            self.run_deferred();
            while let Some(id) = self.touched.pop_first() {
                if let Some(by) = self.preemptor(&id)
                    && let Some(running) = self.check_out(&id)
                {
                    let route = running.agent.route.clone();
                    running.cancel(Cancellation::Preempted);
                    // The chat that it worked for is still owed its answer.
                    if !route.fits(&by) {
                        self.signal(&id, Priority::P2, Cause::Resume, route.into());
                    }
                }
                self.steer_coder(&id);
                self.update_run_state(&id);
            }
            if !self.deferred.is_empty()
                || self.turn_down_early_report()
                || self.refuse_next()
                || self.admit_next_request()
            {
                continue;
            }
            let slots = self.spec.limits.concurrent_activations as usize;
            let has_room = slots == 0 || self.run_states.working < slots;
            let groups = AgentGroup::ALL.into_iter();
            let open = groups.filter(|group| has_room && self.may_start(*group));
            let first =
                open.filter_map(|group| self.run_states.queues[group as usize].first()).min();
            let Some((_, id)) = first.cloned() else { break };
            if let Some(running) = self.check_out(&id) {
                running.take_slot();
            } else if let Some(running) = self.wake(&id) {
                running.take_slot();
            }
        }
        self.watch_plan();
        self.watch_for_all_quiet();
    }

    /// Returns the route of a P0 signal that interrupts the agent's activation. A post on a
    /// platform interrupts only the work for its own chat.
    fn preemptor(&self, id: &AgentId) -> Option<Route> {
        let agent = self.agents.get(id).filter(|_| self.is_live(self.group_of(id)))?;
        let known = agent.activation()?.newest_signal;
        let new = self.inboxes.up_to(id, Priority::P0).rev().take_while(|p0| p0.id > known);
        new.map(|p0| &p0.route).find(|it| it.post().is_none() || it.fits(&agent.route)).cloned()
    }

    pub(super) fn update_run_state(&mut self, id: &AgentId) {
        let takes_part =
            |agent: &&Agent| self.spec.member(id.as_str()).is_some() && !self.is_parked(agent);
        let (agent, group) = (self.agents.get(id).filter(takes_part), self.group_of(id));
        let run_state = agent.and_then(|agent| match (&agent.state, self.inboxes.of(id).next()) {
            (AgentState::Running(activation), _)
                if activation.phase == Phase::Turn && self.is_pane_that_waits(id)
                    || self.waits_for_site(id, activation) =>
            {
                Some(RunState::Blocked)
            }
            (AgentState::Running(activation), _) if activation.has_slot => {
                Some(RunState::Working(match activation.phase {
                    Phase::Estimating => RequestStep::Estimating,
                    Phase::Queued { since, .. } => RequestStep::AwaitingBudget(since),
                    Phase::Thinking(flight) => {
                        RequestStep::InFlight(flight.estimate.reservation(flight.cap))
                    }
                    _ => RequestStep::Other,
                }))
            }
            (AgentState::Running(activation), _) if matches!(activation.phase, Phase::Held(_)) => {
                Some(RunState::Held)
            }
            (AgentState::Running(activation), _) if activation.is_blocked() => {
                Some(RunState::Blocked)
            }
            (AgentState::Running(_), _) => Some(RunState::Queued(None)),
            (_, Some(signal)) => {
                let task = self.task_of(id);
                let priority = task.map_or(Some(signal.priority), |task| self.urgency(task))?;
                Some(RunState::Queued(Some((priority, signal.id))))
            }
            // A chat's failure concerns only its user, and does not fail a run.
            (AgentState::Failed { .. }, None) if agent.role == Role::Member => {
                Some(RunState::Failed)
            }
            (_, None) => None,
        });
        self.run_states.set(id, run_state.map(|run_state| (group, run_state)));
    }
}
