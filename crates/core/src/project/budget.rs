//! Spend is reserved before each request, so requests in flight together cannot pass a limit.
//!
//! Requests are admitted in the order that they came. One that does not fit waits for those in
//! flight, whose reservations mostly come back unused. With none in flight its cap is lowered, down
//! to a floor; below that, the work is held. The calls of coding CLIs (`coder_calls`) are in the same
//! queue.

use volery_spec::{AgentId, Limits};

use super::Project;
use super::activation::RunningAgent;
use super::deferred::DeferredOp;
use crate::{
    AbandonedRequest, Agent, Amount, Charge, Effect, EventKind, InFlightRequest, Limit, LoopGuards,
    ModelJob, Phase, Rates, RequestEstimate, TimerPurpose, Timestamp, Usage, Usd,
};

/// A reply shorter than this is not worth asking for.
const FLOOR: u32 = 1_024;

/// What becomes of the request at the head of the queue.
pub(super) enum Admission {
    Wait,
    /// It goes with this output cap.
    Send(u32),
    /// The project's limit pauses everyone.
    Pause(Limit),
    /// The agent's own limit holds it.
    Hold(Limit),
}

impl RequestEstimate {
    /// The most that the request can come to.
    pub(super) fn reservation(&self, cap: u32) -> Amount {
        self.usage(self.max_input, cap.into()).into()
    }

    fn usage(&self, input: u64, output: u64) -> Usage {
        Usage { input, output, ..Usage::default() }
            .priced(self.rates.map(|rates| rates.cost(input, output)))
    }

    /// The highest cap, up to its own, with which the request keeps within `usd`.
    fn cap_for_usd(&self, usd: Option<Usd>) -> u32 {
        let Some((usd, rates)) = usd.zip(self.rates) else { return self.cap };
        match usd.0.checked_sub(rates.cost(self.max_input, 0).0) {
            None => 0,
            Some(left) => self.at_most(
                (u128::from(left) * 1_000_000)
                    .checked_div(rates.output.0.into())
                    .unwrap_or(u128::MAX),
            ),
        }
    }

    fn cap_for_tokens(&self, tokens: Option<u64>) -> u32 {
        tokens.map_or(self.cap, |tokens| self.at_most(tokens.saturating_sub(self.max_input).into()))
    }

    fn at_most(&self, cap: u128) -> u32 {
        cap.try_into().unwrap_or(u32::MAX).min(self.cap)
    }
}

impl InFlightRequest {
    /// Its usage, where the provider has reported none.
    pub fn estimate(&self, output: u64) -> Usage {
        Usage {
            estimated: true,
            ..self.estimate.usage(self.estimate.likely_input, output.min(self.cap.into()))
        }
    }

    /// Nobody knows how much of a reply had arrived when its host died, so all that was reserved for
    /// it counts as spent.
    pub(super) fn written_off(&self) -> Usage {
        Usage { estimated: true, ..self.estimate.usage(self.estimate.max_input, self.cap.into()) }
    }
}

/// What is left under a limit, or `None` if it is 0, which is no limit.
fn left(limit: u64, used: u64) -> Option<u64> {
    (limit != 0).then(|| limit.saturating_sub(used))
}

fn usd_left(limit: f64, used: Usd) -> Option<Usd> {
    (limit > 0.0).then(|| Usd(Usd::from(limit).0.saturating_sub(used.0)))
}

fn tighter(usd: (u32, Limit), tokens: (u32, Limit)) -> (u32, Limit) {
    if tokens.0 < usd.0 { tokens } else { usd }
}

impl Project {
    /// What one agent, or the whole project, has spent within the window that ends at `now`.
    pub fn spent(&self, agent: Option<&AgentId>, now: Timestamp) -> Amount {
        self.spending.within(agent.map(AgentId::base).as_ref(), now, self.spec.limits.window)
    }

    /// What is spent, with what is reserved.
    fn committed(&self, agent: Option<&AgentId>) -> Amount {
        let of_agent = |id: &AgentId| self.run_states.reserved_by.get(&id.base()).map(|it| it.1);
        let for_requests = agent.map_or(Some(self.run_states.reserved), of_agent);
        let others = [for_requests.unwrap_or_default(), self.reserved_for_charges(agent)];
        self.reserved_for_calls(agent).chain(others).fold(self.spent(agent, self.now), Amount::plus)
    }

    /// Whether one configured agent or its instances, or with `None` anyone, has a request in flight.
    fn has_in_flight(&self, agent: Option<&AgentId>) -> bool {
        let of_agent = |id: &AgentId| self.run_states.reserved_by.get(&id.base()).map(|it| it.0);
        agent.map_or(Some(self.run_states.in_flight), of_agent).is_some_and(|count| count > 0)
            || self.reserved_for_calls(agent).next().is_some()
    }

    /// The key of a limit that this much more would pass.
    pub(super) fn limit_exceeded_by(
        &self,
        agent: Option<&AgentId>,
        more: Amount,
    ) -> Option<String> {
        let passed = |used: Amount, usd, tokens| match () {
            () if usd_left(usd, used.usd).is_some_and(|left| more.usd > left) => Some("usd"),
            () => {
                left(tokens, used.tokens).is_some_and(|left| more.tokens > left).then_some("tokens")
            }
        };
        let Limits { usd, tokens, .. } = self.spec.limits;
        let shared = passed(self.committed(None), usd, tokens.unwrap_or_default());
        shared.map(|key| format!("limits.{key}")).or_else(|| {
            let member = self.spec.member(agent?.as_str())?;
            let key =
                passed(self.committed(agent), member.entry.limits.usd, member.entry.limits.tokens)?;
            Some(format!("agents.{}.limits.{key}", member.key))
        })
    }

    /// The highest cap that the project's limits allow, and the one that binds.
    fn project_room(&self, estimate: &RequestEstimate) -> (u32, Limit) {
        let used = self.committed(None);
        let tokens = match self.spec.limits.tokens {
            Some(written) => left(written, used.tokens),
            None => {
                left(Limits::UNPRICED_TOKENS, used.unpriced).filter(|_| estimate.rates.is_none())
            }
        };
        let usd = usd_left(self.spec.limits.usd, used.usd);
        tighter(
            (estimate.cap_for_usd(usd), Limit::Usd),
            (estimate.cap_for_tokens(tokens), Limit::Tokens),
        )
    }

    fn agent_room(&self, id: &AgentId, estimate: &RequestEstimate) -> (u32, Limit) {
        let limits = self
            .spec
            .member(id.as_str())
            .map(|member| member.entry.limits.clone())
            .unwrap_or_default();
        let used = self.committed(Some(id));
        let (usd, tokens) = (usd_left(limits.usd, used.usd), left(limits.tokens, used.tokens));
        tighter(
            (estimate.cap_for_usd(usd), Limit::AgentUsd),
            (estimate.cap_for_tokens(tokens), Limit::AgentTokens),
        )
    }

    /// The highest cap that all limits allow.
    pub(super) fn room(&self, id: &AgentId, estimate: &RequestEstimate) -> u32 {
        self.agent_room(id, estimate).0.min(self.project_room(estimate).0)
    }

    /// `floor` is the lowest cap with which the request is worth sending.
    pub(super) fn admission(
        &mut self,
        id: &AgentId,
        estimate: &RequestEstimate,
        floor: u32,
    ) -> Admission {
        self.spending.expire(self.now, self.spec.limits.window);
        let ((own, own_limit), (shared, shared_limit)) =
            (self.agent_room(id, estimate), self.project_room(estimate));
        match self.head.limit {
            _ if own < estimate.cap && self.has_in_flight(Some(id)) => Admission::Wait,
            _ if own >= floor && shared < own && self.has_in_flight(None) => Admission::Wait,
            Some(limit) => Admission::Pause(limit),
            None if own < floor => Admission::Hold(own_limit),
            None if shared < floor => Admission::Pause(shared_limit),
            None => Admission::Send(own.min(shared)),
        }
    }

    /// Sends or holds the request that has waited longest. Returns false if it must keep waiting.
    pub(super) fn admit_next_request(&mut self) -> bool {
        // The reservation of an abandoned request is not free until its output has been booked.
        if !self.decision.abandoned.is_empty() {
            return false;
        }
        let first = self.run_states.awaiting_budget.first().cloned();
        if let Some(call) = self.next_call()
            && first.as_ref().is_none_or(|(since, _)| call.since < *since)
        {
            return self.admit_call(&call.request.clone());
        }
        let Some((_, id)) = first else { return false };
        let phase =
            self.agents.get(&id).and_then(Agent::activation).map(|activation| &activation.phase);
        let Some(&Phase::Queued { estimate, .. }) = phase else { return false };
        // A summary that was cut short would lose part of the conversation for good.
        let floor =
            if estimate.job == ModelJob::Summary { estimate.cap } else { FLOOR.min(estimate.cap) };
        let admission = self.admission(&id, &estimate, floor);
        if matches!(admission, Admission::Wait) {
            return false;
        }
        let Some(mut running) = self.check_out(&id) else { return false };
        match admission {
            Admission::Wait => {}
            Admission::Send(cap) => running.launch(InFlightRequest { estimate, cap }),
            Admission::Hold(limit) => running.hold_for(limit, Some((estimate, floor))),
            Admission::Pause(limit) => {
                running.project.pause_for(limit, Some((estimate, floor)));
                running.activation.phase = Phase::Ready;
                running.activation.has_slot = false;
            }
        }
        running.check_in();
        true
    }

    /// Adds usage to every total but the agent's own row. For a sub-agent, `top` is the agent at
    /// the top of its tree.
    pub(super) fn book(&mut self, id: &AgentId, top: Option<AgentId>, model: &str, usage: Usage) {
        self.update_task(id, |progress| progress.usage += usage);
        let top = top.filter(AgentId::is_instance);
        for agent in top.into_iter().chain(id.is_instance().then(|| id.base())) {
            self.deferred.push_back(DeferredOp::Book { agent, model: model.into(), usage });
        }
        self.spending.book(&id.base(), usage.into(), self.now, self.spec.limits.window);
    }

    /// Pauses the project if its budget is used up. This is how the budget limits a coding CLI whose
    /// calls do not pass the proxy, and so reserve nothing.
    pub(super) fn pause_if_spent(&mut self) {
        let (used, limits) = (self.spent(None, self.now), &self.spec.limits);
        let tokens = match limits.tokens {
            Some(written) => left(written, used.tokens),
            None => left(Limits::UNPRICED_TOKENS, used.unpriced),
        };
        let reached = match (usd_left(limits.usd, used.usd), tokens) {
            (Some(Usd(0)), _) => Limit::Usd,
            (_, Some(0)) => Limit::Tokens,
            _ => return,
        };
        self.pause_for(reached, None);
    }

    /// The estimate, with rates that cover what the model's provider has charged before.
    pub(super) fn at_stated_rates(
        &self,
        model: &str,
        estimate: RequestEstimate,
    ) -> RequestEstimate {
        let stated = self.head.stated_rates.get(model).copied();
        let rates = estimate.rates.into_iter().chain(stated).reduce(Rates::or_higher);
        RequestEstimate { rates, ..estimate }
    }

    /// Raises the model's rates if a request cost more than they allowed for.
    pub(super) fn learn_rates(&mut self, model: &str, estimate: &RequestEstimate, usage: Usage) {
        if let Some(raised) = estimate.rates.unwrap_or_default().raised_to_cover(usage) {
            let known = self.head.stated_rates.entry(model.into());
            known.and_modify(|rates| *rates = rates.or_higher(raised)).or_insert(raised);
        }
    }

    /// The agent's own limit, if it is used up.
    pub(super) fn own_limit_spent(&self, id: &AgentId) -> Option<Limit> {
        let (limits, used) =
            (&self.spec.member(id.as_str())?.entry.limits, self.spent(Some(id), self.now));
        match (usd_left(limits.usd, used.usd), left(limits.tokens, used.tokens)) {
            (Some(Usd(0)), _) => Some(Limit::AgentUsd),
            (_, Some(0)) => Some(Limit::AgentTokens),
            _ => None,
        }
    }

    /// Lets the agent go on, if it is held by a limit that `lifts` picks.
    pub(super) fn release(&mut self, id: &AgentId, lifts: impl Fn(Limit) -> bool) {
        let phase =
            self.agents.get(id).and_then(Agent::activation).map(|activation| &activation.phase);
        if let Some(&Phase::Held(limit)) = phase
            && lifts(limit)
            && let Some(mut running) = self.check_out(id)
        {
            running.activation.phase = Phase::Ready;
            running.activation.guards = LoopGuards::default();
            running.activation.takes_all_mail = limit.is_guard();
            running.agent.hops = 0;
            running.project.timers.cancel(id, |purpose| *purpose == TimerPurpose::Budget);
            running.check_in();
        }
    }
}

impl RunningAgent<'_> {
    fn launch(&mut self, flight: InFlightRequest) {
        let request = self.agent.last_request.issue();
        self.activation.phase = Phase::Thinking(flight);
        self.emit(EventKind::ModelRequested {
            request,
            model: self.activation.model().into(),
            job: flight.estimate.job,
            cap: flight.cap,
        });
        self.project.decision.effects.push(Effect::CallModel { agent: self.id.clone(), request });
    }

    pub fn hold(&mut self, limit: Limit) {
        self.hold_for(limit, None);
    }

    fn spend(&mut self, usage: Usage) {
        *self.agent.usage.entry(self.activation.model().into()).or_default() += usage;
        self.activation.totals.usage += usage;
        let top = self.agent.ancestors().first().cloned();
        self.project.book(&self.id, top, self.activation.model(), usage);
    }

    /// Books a request. If it cost more than its rates allowed for, the model's rates are raised.
    pub fn spend_on(&mut self, flight: InFlightRequest, usage: Usage) {
        self.spend(usage);
        self.project.learn_rates(self.activation.model(), &flight.estimate, usage);
    }

    /// Books the input of a request that is given up, and leaves its output to the host.
    pub fn abandon(&mut self, flight: InFlightRequest) {
        let (usage, request) = (flight.estimate(0), self.agent.last_request);
        self.spend(usage);
        self.emit(EventKind::ModelAbandoned { usage });
        let (agent, top) = (Some(self.id.clone()), self.agent.ancestors().first().cloned());
        let booked = Charge { agent, top, model: self.activation.model().into(), usage };
        self.project.decision.abandoned.push(AbandonedRequest { request, flight, booked });
    }

    pub fn write_off_request(mut self) {
        if let Phase::Thinking(flight) = self.activation.phase {
            let usage = flight.written_off();
            self.spend(usage);
            self.emit(EventKind::ModelAbandoned { usage });
            self.activation.phase = Phase::Ready;
        }
        self.check_in();
    }
}
