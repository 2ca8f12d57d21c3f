//! Who works next. Its cost follows the agents that an input touched, not the size of the team.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::{AgentId, Priority};

use super::Project;
use crate::{
    Agent, AgentState, Amount, Cancellation, Cause, Phase, Role, Route, SignalId, Timestamp,
};

/// A place in the queue for a slot. Open activations go before new ones.
type Place = Option<(Priority, SignalId)>;

/// Who an agent works for. They share the slots and the budget, but start and stop apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Side {
    Configured,
    Chats,
    Tasks,
}

impl Side {
    pub const ALL: [Self; 3] = [Self::Configured, Self::Chats, Self::Tasks];

    pub fn of(id: &AgentId, ancestors: &[AgentId]) -> Self {
        match ancestors.first().unwrap_or(id) {
            top if top.task().is_some() => Self::Tasks,
            top if top.is_instance() => Self::Chats,
            _ => Self::Configured,
        }
    }
}

/// What an agent is to the scheduler. Quiet, removed and shelved agents have no standing.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Standing {
    Working(Step),
    Queued(Place),
    /// Waits for an approval or a retry, and holds no slot.
    Blocked,
    Held,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Estimating,
    AwaitingBudget(Timestamp),
    /// With what is reserved for it.
    InFlight(Amount),
    Other,
}

#[derive(Debug, Default)]
pub(super) struct Standings {
    of: BTreeMap<AgentId, (Side, Standing)>,
    /// Of all but tasks, which do not change the outlook: how many have a standing, and a slot.
    awake: usize,
    pub at_work: usize,
    /// By side.
    queues: [BTreeSet<(Place, AgentId)>; Side::ALL.len()],
    working: usize,
    pub quoting: BTreeSet<AgentId>,
    pub awaiting_budget: BTreeSet<(Timestamp, AgentId)>,
    pub in_flight: usize,
    pub reserved: Amount,
    /// By configured agent: how many of its instances have a request in flight, and what for.
    pub reserved_by: BTreeMap<AgentId, (usize, Amount)>,
}

impl Standings {
    fn set(&mut self, id: &AgentId, standing: Option<(Side, Standing)>) {
        let old = match standing {
            Some(standing) => self.of.insert(id.clone(), standing),
            None => self.of.remove(id),
        };
        for (standing, is_in) in
            old.map(|old| (old, false)).into_iter().chain(standing.map(|new| (new, true)))
        {
            self.index(id, standing, is_in);
        }
    }

    fn index(&mut self, id: &AgentId, (side, standing): (Side, Standing), is_in: bool) {
        fn mark<T: Ord>(set: &mut BTreeSet<T>, item: T, is_in: bool) {
            let _ = if is_in { set.insert(item) } else { set.remove(&item) };
        }
        let count = |count: usize| if is_in { count + 1 } else { count - 1 };
        if side != Side::Tasks {
            self.awake = count(self.awake);
            if matches!(standing, Standing::Working(_)) {
                self.at_work = count(self.at_work);
            }
        }
        match standing {
            Standing::Queued(place) => {
                mark(&mut self.queues[side as usize], (place, id.clone()), is_in)
            }
            Standing::Working(step) => {
                self.working = count(self.working);
                match step {
                    Step::Estimating => mark(&mut self.quoting, id.clone(), is_in),
                    Step::AwaitingBudget(since) => {
                        mark(&mut self.awaiting_budget, (since, id.clone()), is_in)
                    }
                    Step::InFlight(amount) => {
                        let change =
                            |sum: Amount| if is_in { sum.plus(amount) } else { sum.minus(amount) };
                        (self.in_flight, self.reserved) =
                            (count(self.in_flight), change(self.reserved));
                        let own = self.reserved_by.entry(id.base()).or_default();
                        *own = (count(own.0), change(own.1));
                    }
                    Step::Other => {}
                }
            }
            Standing::Blocked | Standing::Held | Standing::Failed => {}
        }
    }

    pub fn anyone_is_held(&self, side: Side) -> bool {
        self.of.values().any(|standing| *standing == (side, Standing::Held))
    }

    pub fn anyone_has_work(&self) -> bool {
        let is_queued = |side: Side| !self.queues[side as usize].is_empty();
        self.at_work > 0 || is_queued(Side::Configured) || is_queued(Side::Chats)
    }

    pub fn a_chat_has_work(&self) -> bool {
        let has_work = |it| matches!(it, (Side::Chats, Standing::Working(_) | Standing::Queued(_)));
        self.of.values().copied().any(has_work)
    }

    pub fn all_quiet(&self) -> bool {
        self.awake == 0
    }

    pub fn failed(&self) -> impl Iterator<Item = &AgentId> {
        self.of.iter().filter(|(_, (_, standing))| *standing == Standing::Failed).map(|(id, _)| id)
    }
}

impl Project {
    /// Interrupts agents and gives them slots until nothing more can start.
    pub(super) fn schedule(&mut self) {
        loop {
            self.run_deferred();
            while let Some(id) = self.touched.pop_first() {
                if let Some(by) = self.preemptor(&id)
                    && let Some(work) = self.check_out(&id)
                {
                    let route = work.agent.route.clone();
                    work.cancel(Cancellation::Preempted);
                    // The chat that it worked for is still owed its answer.
                    if !route.fits(&by) {
                        self.signal(&id, Priority::P2, Cause::Resume, route.into());
                    }
                }
                self.steer_coder(&id);
                self.update_standing(&id);
            }
            if !self.deferred.is_empty() || self.admit_next_request() {
                continue;
            }
            let slots = self.spec.limits.concurrent_activations as usize;
            let has_room = slots == 0 || self.standings.working < slots;
            let sides = Side::ALL.into_iter();
            let open = sides.filter(|side| has_room && self.may_start(*side));
            let first = open.filter_map(|side| self.standings.queues[side as usize].first()).min();
            let Some((_, id)) = first.cloned() else { break };
            if let Some(work) = self.check_out(&id) {
                work.take_slot();
            } else if let Some(work) = self.wake(&id) {
                work.take_slot();
            }
        }
        self.watch_plan();
        self.watch_for_all_quiet();
    }

    /// The route of a P0 that ends the agent's activation. A platform's chat ends only its own work.
    fn preemptor(&self, id: &AgentId) -> Option<Route> {
        let agent = self.agents.get(id).filter(|_| self.is_live(self.side_of(id)))?;
        let known = agent.activation()?.newest_signal;
        let new = self.inboxes.up_to(id, Priority::P0).rev().take_while(|p0| p0.id > known);
        new.map(|p0| &p0.route).find(|it| it.post().is_none() || it.fits(&agent.route)).cloned()
    }

    pub(super) fn update_standing(&mut self, id: &AgentId) {
        let takes_part =
            |agent: &&Agent| self.spec.member(id.as_str()).is_some() && !self.is_shelved(agent);
        let (agent, side) = (self.agents.get(id).filter(takes_part), self.side_of(id));
        let standing = agent.and_then(|agent| match (&agent.state, self.inboxes.of(id).next()) {
            (AgentState::Running(activation), _)
                if activation.phase == Phase::Turn && self.is_pane_that_waits(id) =>
            {
                Some(Standing::Blocked)
            }
            (AgentState::Running(activation), _) if activation.has_slot => {
                Some(Standing::Working(match activation.phase {
                    Phase::Estimating => Step::Estimating,
                    Phase::Queued { since, .. } => Step::AwaitingBudget(since),
                    Phase::Thinking(flight) => {
                        Step::InFlight(flight.estimate.reservation(flight.cap))
                    }
                    _ => Step::Other,
                }))
            }
            (AgentState::Running(activation), _) if matches!(activation.phase, Phase::Held(_)) => {
                Some(Standing::Held)
            }
            (AgentState::Running(activation), _) if activation.is_blocked() => {
                Some(Standing::Blocked)
            }
            (AgentState::Running(_), _) => Some(Standing::Queued(None)),
            (_, Some(signal)) => {
                let task = self.task_of(id);
                let priority = task.map_or(Some(signal.priority), |task| self.urgency(task))?;
                Some(Standing::Queued(Some((priority, signal.id))))
            }
            // A chat's failure is for whoever chats, and does not fail a run.
            (AgentState::Failed { .. }, None) if agent.role == Role::Member => {
                Some(Standing::Failed)
            }
            (_, None) => None,
        });
        self.standings.set(id, standing.map(|standing| (side, standing)));
    }
}
