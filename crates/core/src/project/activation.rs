//! An activation from waking to its end. `requests` has its model calls, and `round` its tool calls.

use std::mem::take;

use volery_spec::{AgentId, Priority};

use super::deferred::DeferredOp;
use super::{AgentGroup, Project};
use crate::{
    Activation, Address, Agent, AgentState, Body, CallState, Cancellation, Cause, ContentId,
    Effect, EventKind, Fingerprint, Finish, Intent, MessageId, MessageKind, ModelCandidate,
    NudgeKind, Party, Phase, ReplyMeta, Requester, Role, Round, RoundCall, Route, Signal,
    SignalDelivery, TaskStatus, ToolOutcome,
};

/// A running agent, taken out of the project so that both can change at once.
/// Every method that consumes it puts the agent back.
#[must_use]
pub(super) struct RunningAgent<'a> {
    pub project: &'a mut Project,
    pub id: AgentId,
    pub agent: Agent,
    pub activation: Box<Activation>,
}

impl Project {
    pub(super) fn check_out(&mut self, id: &AgentId) -> Option<RunningAgent<'_>> {
        self.agents.get(id)?.activation()?;
        let mut agent = self.agents.remove(id)?;
        let AgentState::Running(activation) = take(&mut agent.state) else { return None };
        Some(RunningAgent { project: self, id: id.clone(), agent, activation })
    }

    /// Starts an activation with the agent's most urgent signals.
    pub(super) fn wake(&mut self, id: &AgentId) -> Option<RunningAgent<'_>> {
        let mut agent = self.agents.remove(id)?;
        // Signals that its coding CLI never acknowledged keep their route. They join this
        // activation only if a new signal fits that route, and otherwise go back to the inbox.
        let fits = |signal: &Signal| signal.route.fits(&agent.route);
        if agent.unacked.is_empty() || !self.inboxes.of(id).any(fits) {
            agent.route = Route::Unprompted;
            for signal in take(&mut agent.unacked) {
                self.signal(id, signal.priority, signal.cause, signal.route.into());
            }
        }
        let only_compacts = self.inboxes.of(id).all(|signal| signal.cause == Cause::Compact);
        for news in agent.untold.extract_if(.., |_| !only_compacts) {
            self.signal(id, Priority::P1, Cause::Process(news.into()), Route::Unprompted.into());
        }
        let notes: Vec<_> = agent.chat.untold.extract_if(.., |_| !only_compacts).collect();
        if !notes.is_empty() {
            self.signal(id, Priority::P1, Cause::Notes(notes), Route::Unprompted.into());
        }
        let max = self.signals_at_once();
        let mut signals = self.inboxes.take(id, Priority::P3, max, &mut agent.route);
        self.withdraw_needless_nudges(id, &mut signals);
        self.timers.cancel(id, |_| true);
        self.head.begun |= agent.role == Role::Member;
        agent.since = self.now;
        agent.hops = 0;
        // Otherwise an agent could start a task each time that one ends, for ever.
        if !signals.iter().all(|signal| matches!(signal.cause, Cause::TaskNews { .. })) {
            agent.descendants = 0;
        }
        self.update_task(id, |progress| progress.status = TaskStatus::Running);
        let coding = self.coding_for(id, agent.chat.model.as_ref());
        let activation = Box::new(Activation {
            id: self.head.last_ids.activation.issue(),
            models: match &coding {
                Some(coding) => {
                    vec![ModelCandidate { name: coding.label(), ..ModelCandidate::default() }]
                }
                None => self.candidates(id, &agent),
            },
            coding,
            newest_signal: self.head.last_ids.signal,
            nudge: signals.iter().find_map(|signal| signal.cause.nudge()),
            ..Activation::default()
        });
        let mut running = RunningAgent { project: self, id: id.clone(), agent, activation };
        running.restore_unacked();
        running.receive(&signals);
        running.emit(EventKind::ActivationStarted { activation: running.activation.id, signals });
        Some(running)
    }

    pub(super) fn signals_at_once(&self) -> usize {
        self.spec.scheduler.max_signals_per_activation.max(1) as usize
    }
}

impl RunningAgent<'_> {
    pub fn emit(&mut self, kind: EventKind) {
        self.project.emit(Some(&self.id), kind);
    }

    pub fn group(&self) -> AgentGroup {
        AgentGroup::of(&self.id, self.agent.ancestors())
    }

    pub fn party(&self) -> Party {
        Party::Agent(self.id.clone())
    }

    pub fn post(
        &mut self,
        to: Address,
        priority: Priority,
        kind: MessageKind,
        body: Body,
    ) -> MessageId {
        self.project.post(self.party(), to, priority, kind, body, self.agent.provenance())
    }

    /// The waiting signals that can join this activation.
    pub fn take_signals(&mut self, min_priority: Priority, max: usize) -> Vec<Signal> {
        self.project.inboxes.take(&self.id, min_priority, max, &mut self.agent.route)
    }

    /// Whether an activation on `route` works for this requester. One from another chat waits for
    /// an activation of its own.
    pub fn is_for(route: &Route, requester: &Requester) -> bool {
        requester.route == Route::Unprompted || requester.route.is_same_chat(route)
    }

    fn take_requesters(&mut self) -> Vec<Requester> {
        let Agent { requesters, route, .. } = &mut self.agent;
        requesters.extract_if(.., |requester| Self::is_for(route, requester)).collect()
    }

    pub fn check_in(mut self) {
        self.activation.has_slot &= !self.activation.is_blocked();
        self.agent.state = AgentState::Running(self.activation);
        self.project.put_agent(self.id, self.agent);
    }

    /// Puts the agent back without marking it as changed, because a refused input must leave no row
    /// to save.
    pub fn put_back_unchanged(mut self) {
        self.agent.state = AgentState::Running(self.activation);
        self.project.agents.insert(self.id, self.agent);
    }

    pub fn take_slot(mut self) {
        self.activation.has_slot = true;
        self.advance();
    }

    /// Takes every step that needs no outside result.
    pub fn advance(mut self) {
        if !self.activation.has_slot {
            return self.check_in();
        }
        if let Some(finish) = self.advance_round() {
            return self.complete(finish);
        }
        match self.activation.phase {
            Phase::Turn => self.pass_on_answers(),
            Phase::Ready if self.project.has_reported(&self.id) => {
                return self.complete(Finish::Reported);
            }
            Phase::Ready if self.needs_preparing() => match self.project.lost_source(&self.id) {
                Some(why) => return self.fail(why),
                None => self.prepare(),
            },
            Phase::Ready if self.activation.coding.is_some() => return self.start_turn(),
            Phase::Ready => self.prepare_request(),
            _ => {}
        }
        self.check_in();
    }

    pub fn receive(&mut self, signals: &[Signal]) {
        self.count_hops(signals);
        self.project.count_plan_nudges(&self.id, signals);
        let compacts = |signal: &Signal| signal.cause == Cause::Compact;
        self.activation.overflow.is_due |= signals.iter().any(compacts);
        self.activation.only_compacts = signals.iter().all(compacts);
        match &mut self.activation.coding {
            Some(coding) => coding.deliveries.extend(
                signals
                    .iter()
                    .map(|signal| SignalDelivery { signal: signal.clone(), is_acked: false }),
            ),
            None => self.project.note_acked(&self.id, signals.iter()),
        }
        // A task has no requesters, because it answers only through its result.
        for signal in signals.iter().filter(|_| self.agent.role != Role::Task) {
            let requester = signal
                .cause
                .requester()
                .filter(|requester| *requester != Address::Agent(self.id.clone()));
            if let Some(address) = requester {
                let (requesters, route) = (&mut self.agent.requesters, &self.agent.route);
                requesters.retain(|known| known.address != address || !Self::is_for(route, known));
                requesters.push(Requester {
                    address,
                    told_of_failure: false,
                    route: route.clone(),
                });
            }
        }
    }

    /// The calls decide whether the loop goes on; providers' finish reasons are not reliable.
    pub fn act_on(mut self, reply: &ReplyMeta) {
        if reply.calls.is_empty() {
            if reply.has_text && self.answers_with_text() {
                self.answer(reply.id);
            }
            return self.complete(Finish::Replied);
        }
        let call = |(intent, fingerprint): (Intent, Fingerprint)| RoundCall {
            intent,
            fingerprint,
            state: CallState::Queued,
            shown: None,
        };
        self.activation.phase = Phase::Round(Round {
            reply: reply.id,
            calls: reply.calls.iter().cloned().map(call).collect(),
            finish: None,
            has_failed_call: false,
            fingerprint: Fingerprint::default(),
        });
        self.advance();
    }

    pub fn answers_with_text(&self) -> bool {
        let spec = &self.project.spec;
        self.id.is_instance()
            || spec
                .member(self.id.as_str())
                .is_some_and(|member| spec.answers_with_text(member.entry))
    }

    pub fn answer(&mut self, reply: ContentId) {
        self.activation.useful = true;
        let from = self.party();
        let requesters = self.take_requesters();
        match self.agent.role {
            Role::Sub(_) | Role::Task => return self.report_to_parent(ToolOutcome::Done(reply)),
            Role::Chat { .. } => {
                self.post(Address::User, Priority::P3, MessageKind::Answer, Body::Stored(reply));
                return;
            }
            Role::Member => {}
        }
        let mut routes: Vec<Address> = requesters
            .iter()
            .map(|requester| self.project.answer_route(&from, &requester.address))
            .collect();
        routes.dedup();
        for to in routes {
            self.post(to, Priority::P3, MessageKind::Answer, Body::Stored(reply));
        }
    }

    /// Ends what is in flight. A model request is sent again if the activation goes on.
    pub fn abort(&mut self) {
        self.project.decision.effects.push(Effect::Abort { agent: self.id.clone() });
        self.project.deferred.push_back(DeferredOp::Forfeit(self.id.clone()));
        if let Phase::Thinking(flight) = self.activation.phase {
            self.abandon(flight);
        }
        self.activation.waits_for_tasks = false;
        if self.activation.phase == Phase::Turn {
            // The turn is killed unobserved, so it may have changed the configuration's files.
            self.project.head.is_config_suspect = true;
            self.cut_off_turn();
        }
        if matches!(
            self.activation.phase,
            Phase::Estimating | Phase::Queued { .. } | Phase::Thinking(_) | Phase::Preparing
        ) {
            self.activation.phase = Phase::Ready;
        }
    }

    /// Keeps the activation open for a later host, or for the end of a pause.
    pub fn suspend(mut self, running_calls: &ToolOutcome) {
        self.abort();
        self.suspend_round(running_calls);
        self.activation.has_slot = false;
        self.check_in();
    }

    pub fn cancel(mut self, reason: Cancellation) {
        self.abort();
        self.cancel_round();
        self.emit(EventKind::ActivationCancelled {
            activation: self.activation.id,
            reason,
            totals: self.activation.totals,
        });
        self.report_to_parent(ToolOutcome::Interrupted);
        let is_broken_off = matches!(
            reason,
            Cancellation::Stopped | Cancellation::Submitted | Cancellation::Removed
        );
        if is_broken_off
            && (self.agent.role == Role::Member || self.agent.platform_chat().is_some())
        {
            self.project.signal(
                &self.id,
                Priority::P2,
                Cause::Resume,
                self.agent.route.clone().into(),
            );
        }
        self.end(AgentState::Quiet, None);
    }

    pub fn complete(mut self, finish: Finish) {
        self.activation.useful |= matches!(finish, Finish::Compacted | Finish::Reported);
        let Activation { id: activation, useful, totals, .. } = *self.activation;
        let why = match finish {
            Finish::MaxIterations => "it reached its max_iterations",
            Finish::MaxToolCalls => "it reached max_tool_calls",
            _ => "it wrote no answer",
        };
        if !useful && self.is_last_chance_to_answer() {
            return self.fail(why.into());
        }
        self.agent.failures = 0;
        self.agent.ran_out_of_steps =
            matches!(finish, Finish::MaxIterations | Finish::MaxToolCalls);
        self.emit(EventKind::ActivationCompleted { activation, finish, useful, totals });
        self.report_to_parent(ToolOutcome::Unanswered(why.into()));
        if useful && !self.answers_with_text() {
            self.take_requesters();
        }
        let awaits = self.will_await_processes(finish);
        self.project.deferred.extend(awaits.then(|| DeferredOp::AwaitProcesses(self.id.clone())));
        let is_idle = !useful && !awaits && !self.project.awaits_tasks(&self.id);
        self.end(AgentState::Quiet, is_idle.then_some(NudgeKind::NoEffect));
    }

    pub fn fail(mut self, error: String) {
        self.agent.failures += 1;
        let activation = self.activation.id;
        self.emit(EventKind::ActivationFailed {
            activation,
            error: error.clone(),
            totals: self.activation.totals,
        });
        self.report_to_parent(ToolOutcome::Unanswered(error.clone()));
        let priority = Priority::P2.max(self.project.most_urgent(&self.party()));
        let Agent { requesters, route, .. } = &mut self.agent;
        let untold =
            requesters.iter_mut().filter(|it| Self::is_for(route, it)).filter_map(|requester| {
                (!std::mem::replace(&mut requester.told_of_failure, true))
                    .then(|| requester.address.clone())
            });
        for to in untold.collect::<Vec<_>>() {
            let body = Body::Text(format!("{} failed before finishing its work: {error}", self.id));
            self.post(to, priority, MessageKind::Failure, body);
        }
        self.end(AgentState::Failed { activation, error }, Some(NudgeKind::Failed));
    }

    fn end(mut self, state: AgentState, nudge: Option<NudgeKind>) {
        self.withdraw_permission_requests();
        self.withdraw_site_approvals();
        self.keep_unacked();
        self.commit_worktree();
        let Self { project, id, agent, activation } = self;
        project.timers.cancel(&id, |_| true);
        if matches!(agent.role, Role::Sub(_)) {
            return project.remove_agent(&id);
        }
        let nudge = nudge.filter(|_| agent.role == Role::Member);
        project.put_agent(id.clone(), Agent { state, since: project.now, ..agent });
        // With a signal pending, the agent needs no nudge to wake.
        if let Some(kind) = nudge.filter(|_| project.inboxes.of(&id).next().is_none()) {
            project.plan_nudge(&id, kind, activation.nudge);
        }
        project.sync_monitors(&id);
    }
}
