//! The model calls that a coding CLI makes through the proxy. They stand in the queue of `budget`
//! with the built-in loop's requests. A CLI may have several at once, and one may outlive its turn.

use volery_spec::{AgentId, Priority};

use super::activation::RunningAgent;
use super::budget::Admission;
use super::{Project, Refusal};
use crate::{
    Amount, Cause, Charge, CoderCall, CoderRequest, CoderState, Curtailment, Effect,
    InFlightRequest, Limit, RequestEstimate, Usage,
};

/// A CLI asks for the longest reply that its model can give, and waiting for so much room would have
/// a few calls run at a time. So a call waits only for this cap, which doubles when a reply meets it.
const USUAL_CAP: u32 = 16_384;
/// Beyond the usual cap, a call takes at most one part in this many of the room that is left.
const SHARES: u32 = 8;
/// Leaves room for the smallest thinking budget that a provider takes.
const FLOOR: u32 = 2_048;

fn usual_cap(doublings: u32) -> u32 {
    USUAL_CAP.saturating_mul(2_u32.saturating_pow(doublings))
}

fn floor(needed: &RequestEstimate) -> u32 {
    FLOOR.min(needed.cap)
}

impl CoderCall {
    fn flight(&self) -> Option<InFlightRequest> {
        Some(InFlightRequest { estimate: self.request.estimate, cap: self.cap? })
    }
}

impl Project {
    pub(super) fn queue_call(&mut self, mut request: CoderRequest) -> Result<(), Refusal> {
        let is_new = self.head.coder_calls.iter().all(|call| call.request.id != request.id);
        let label = self.caller(&request).filter(|_| is_new).ok_or(Refusal::Stale)?.label();
        let top = self.agents.get(&request.agent).and_then(|it| it.ancestors().first().cloned());
        request.estimate = self.at_stated_rates(&request.model, request.estimate);
        self.head.coder_calls.push(CoderCall { request, top, label, since: self.now, cap: None });
        Ok(())
    }

    /// The CLI that made the call, if that turn is still open.
    fn caller(&self, request: &CoderRequest) -> Option<&CoderState> {
        let turn = self.turn_of(&request.agent).filter(|(turn, _)| *turn == request.turn);
        turn.map(|(_, coding)| coding)
    }

    /// The call that has waited longest. A CLI that could not be resumed waits out a pause, and one
    /// that has asked for a site waits for the answer.
    pub(super) fn next_call(&self) -> Option<&CoderCall> {
        let waits_out_pause = |call: &CoderCall| {
            self.head.limit.is_some()
                && self.caller(&call.request).is_some_and(|coding| !self.can_resume(coding))
        };
        self.head.coder_calls.iter().find(|call| {
            call.cap.is_none()
                && !waits_out_pause(call)
                && !self.has_asked_for_site(&call.request.agent)
        })
    }

    /// What is reserved for each call in flight: of one configured agent and its instances, or with
    /// `None`, of everyone.
    pub(super) fn reserved_for_calls(
        &self,
        agent: Option<&AgentId>,
    ) -> impl Iterator<Item = Amount> {
        let base = agent.map(AgentId::base);
        let is_counted = move |call: &&CoderCall| {
            base.as_ref().is_none_or(|base| call.request.agent.base() == *base)
        };
        let flights = self.head.coder_calls.iter().filter(is_counted).filter_map(CoderCall::flight);
        flights.map(|flight| flight.estimate.reservation(flight.cap))
    }

    /// Whether its CLI has calls, and all of them wait for room.
    pub(super) fn waits_for_room(&self, agent: &AgentId) -> bool {
        let own = || self.head.coder_calls.iter().filter(|call| call.request.agent == *agent);
        own().next().is_some() && own().all(|call| call.cap.is_none())
    }

    /// Sends or holds a call. Returns false if it must keep waiting.
    pub(super) fn admit_call(&mut self, request: &CoderRequest) -> bool {
        let CoderRequest { id, ref agent, turn, estimate, min_cap, .. } = *request;
        let Some(coding) = self.caller(request) else {
            self.answer_call(id, None);
            return true;
        };
        let can_resume = self.can_resume(coding);
        let doublings = self.agents.get(agent).map_or(0, |agent| agent.cap_doublings);
        let wanted = usual_cap(doublings).max(min_cap).min(estimate.cap);
        let needed = RequestEstimate { cap: wanted, ..estimate };
        let limit = match self.admission(agent, &needed, floor(&needed)) {
            Admission::Wait => return false,
            Admission::Send(cap) => {
                let room = self.room(agent, &RequestEstimate { cap: u32::MAX, ..estimate });
                self.answer_call(id, Some((room / SHARES).max(cap).min(estimate.cap)));
                return true;
            }
            Admission::Pause(limit) => {
                self.pause_for(limit, Some((needed, floor(&needed))));
                if !can_resume {
                    return true;
                }
                limit
            }
            Admission::Hold(limit) => limit,
        };
        self.curtail(request, |it| *it = Some(Curtailment::Held(limit, needed)));
        self.decision.effects.push(Effect::Halt { agent: agent.clone(), request: turn });
        self.answer_call(id, None);
        true
    }

    fn answer_call(&mut self, id: u64, cap: Option<u32>) {
        self.head.coder_calls.retain_mut(|call| {
            if call.request.id == id {
                call.cap = cap;
            }
            call.request.id != id || cap.is_some()
        });
        self.decision.effects.push(Effect::AnswerCall { id, cap });
    }

    pub(super) fn finish_call(
        &mut self,
        id: u64,
        usage: Usage,
        met_cap: bool,
    ) -> Result<(), Refusal> {
        let place = self.head.coder_calls.iter().position(|call| call.request.id == id);
        let call = self.head.coder_calls.remove(place.ok_or(Refusal::Stale)?);
        let CoderRequest { agent, model, estimate, .. } = &call.request;
        let our_cap = call.cap.filter(|cap| met_cap && *cap < estimate.cap);
        if let (Some(cap), Some(row)) = (our_cap, self.agents.get_mut(agent)) {
            while usual_cap(row.cap_doublings) <= cap {
                row.cap_doublings += 1;
                self.unsaved_agents.insert(agent.clone());
            }
        }
        let is_curtailed = our_cap.is_some() || call.cap.is_none();
        self.curtail(&call.request, |it| {
            if !matches!(it, Some(Curtailment::Held(..))) {
                *it = is_curtailed.then_some(Curtailment::Call);
            }
        });
        self.learn_rates(model, estimate, usage);
        self.book_call(call, usage);
        Ok(())
    }

    /// Books in full the calls that nobody is left to finish.
    pub(super) fn write_off_calls(&mut self) {
        for call in std::mem::take(&mut self.head.coder_calls) {
            let usage = call.flight().map(|flight| flight.written_off());
            self.book_call(call, usage.unwrap_or_default());
        }
    }

    fn book_call(&mut self, CoderCall { request, top, label, .. }: CoderCall, usage: Usage) {
        if usage.total() > 0 || usage.usd.0 > 0 {
            self.book_coder(Charge { agent: Some(request.agent), top, model: label, usage });
        }
    }

    fn curtail(&mut self, request: &CoderRequest, change: impl FnOnce(&mut Option<Curtailment>)) {
        let Some(old) = self.caller(request).map(|coding| coding.curtailment) else { return };
        let mut new = old;
        change(&mut new);
        if new != old
            && let Some(mut running) = self.check_out(&request.agent)
        {
            running.activation.coding.iter_mut().for_each(|coding| coding.curtailment = new);
            running.check_in();
        }
    }
}

impl RunningAgent<'_> {
    /// Forgets what the budget did to the last turn. If the agent's own limit ended that, holds the
    /// agent and returns true.
    pub fn hold_if_curtailed(&mut self) -> bool {
        let Some(coding) = &mut self.activation.coding else { return false };
        let Some(Curtailment::Held(limit, needed)) = coding.curtailment.take() else {
            return false;
        };
        // A pane is not started again, and its CLI has given up on the call that was refused.
        if coding.in_pane {
            let route = self.agent.route.clone();
            self.project.signal(&self.id, Priority::P2, Cause::Resume, route.into());
        }
        let is_own = matches!(limit, Limit::AgentUsd | Limit::AgentTokens);
        if is_own {
            self.hold_for(limit, Some((needed, floor(&needed))));
        }
        is_own
    }
}
