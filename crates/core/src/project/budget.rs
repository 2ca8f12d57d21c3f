//! Spend is reserved before each request, so requests in flight together cannot pass a limit.
//!
//! Requests are admitted in the order that they came. One that does not fit waits for those in
//! flight, whose reservations mostly come back unused. With none in flight its cap is lowered, down
//! to a floor; below that, the work is held.

use volery_spec::{AgentId, Limits};

use super::Project;
use super::activation::RunningAgent;
use super::deferred::DeferredOp;
use crate::{
    AbandonedRequest, Agent, Amount, Charge, Effect, EventKind, InFlightRequest, Limit, LoopGuards,
    ModelJob, Phase, RequestEstimate, TimerPurpose, Timestamp, Usage, Usd,
};

/// A reply shorter than this is not worth asking for.
const FLOOR: u32 = 1_024;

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
        (self.spent(agent, self.now).plus(for_requests.unwrap_or_default()))
            .plus(self.reserved_for_charges(agent))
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

    /// Sends or holds the request that has waited longest. Returns false if it must keep waiting.
    pub(super) fn admit_next_request(&mut self) -> bool {
        let Some((_, id)) = self.run_states.awaiting_budget.first().cloned() else { return false };
        // The reservation of an abandoned request is not free until its output has been booked.
        if !self.decision.abandoned.is_empty() {
            return false;
        }
        let phase =
            self.agents.get(&id).and_then(Agent::activation).map(|activation| &activation.phase);
        let Some(&Phase::Queued { estimate, .. }) = phase else { return false };
        self.spending.expire(self.now, self.spec.limits.window);
        // A summary that was cut short would lose part of the conversation for good.
        let floor =
            if estimate.job == ModelJob::Summary { estimate.cap } else { FLOOR.min(estimate.cap) };
        let ((own, own_limit), (shared, shared_limit)) =
            (self.agent_room(&id, &estimate), self.project_room(&estimate));
        let has_sibling_in_flight =
            self.run_states.reserved_by.get(&id.base()).is_some_and(|(count, _)| *count > 0);
        if own < estimate.cap && has_sibling_in_flight
            || own >= floor && shared < own && self.run_states.in_flight > 0
        {
            return false;
        }
        let Some(mut running) = self.check_out(&id) else { return false };
        if running.project.head.limit.is_some() || own >= floor && shared < floor {
            running.project.pause_for(shared_limit, Some((estimate, floor)));
            running.activation.phase = Phase::Ready;
            running.activation.has_slot = false;
        } else if own < floor {
            running.hold_for(own_limit, Some((estimate, floor)));
        } else {
            running.launch(InFlightRequest { estimate, cap: own.min(shared) });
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

    /// Pauses the project if its budget is used up. A coding CLI reserves nothing, so this is how
    /// the budget limits it.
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
        if let Some(raised) = flight.estimate.rates.unwrap_or_default().raised_to_cover(usage) {
            let known = self.project.head.stated_rates.entry(self.activation.model().into());
            known.and_modify(|rates| *rates = rates.or_higher(raised)).or_insert(raised);
        }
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

    /// Nobody knows how much of a reply had arrived when its host died, so all that was reserved for
    /// it counts as spent.
    pub fn write_off_request(mut self) {
        if let Phase::Thinking(InFlightRequest { estimate, cap }) = self.activation.phase {
            let usage = Usage { estimated: true, ..estimate.usage(estimate.max_input, cap.into()) };
            self.spend(usage);
            self.emit(EventKind::ModelAbandoned { usage });
            self.activation.phase = Phase::Ready;
        }
        self.check_in();
    }
}
