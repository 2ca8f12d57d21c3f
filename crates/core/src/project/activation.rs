//! An activation from waking to its end: the model loop, without the tool calls.

use std::mem::take;

use volery_spec::{AgentId, Priority, text};

use super::{Effect, Project, Refusal};
use crate::*;

const FIRST_RETRY_MS: u64 = 1_000;
const LONGEST_RETRY_MS: u64 = 300_000;
const ERROR_CHARS: usize = 700;

/// Stand-ins for text that only the driver sees, until a provider has counted it.
const RULES_BYTES: usize = 1_200;
const TOOL_BYTES: usize = 600;
const FRAME_BYTES: u64 = 100;

/// A running agent, taken out of the project so that both can change at once.
/// Every method that consumes it puts the agent back.
#[must_use]
pub(super) struct Work<'a> {
    pub project: &'a mut Project,
    pub id: AgentId,
    pub agent: Agent,
    pub activation: Box<Activation>,
}

impl Project {
    pub(super) fn check_out(&mut self, id: &AgentId) -> Option<Work<'_>> {
        self.agents.get(id)?.activation()?;
        let mut agent = self.agents.remove(id)?;
        let AgentState::Running(activation) = take(&mut agent.state) else { return None };
        Some(Work { project: self, id: id.clone(), agent, activation })
    }

    /// Starts an activation with the agent's most urgent signals.
    pub(super) fn wake(&mut self, id: &AgentId) -> Option<Work<'_>> {
        let mut agent = self.agents.remove(id)?;
        let mut signals = self.inboxes.take(id, Priority::P3, self.signals_at_once());
        self.withdraw_needless_nudges(id, &mut signals);
        self.timers.cancel(id, |_| true);
        self.head.begun = true;
        agent.since = self.now;
        let activation = Box::new(Activation {
            id: self.head.last_ids.activation.issue(),
            phase: Phase::Ready,
            seated: false,
            newest_signal: self.head.last_ids.signal,
            nudge: signals.iter().find_map(|signal| match signal.cause {
                Cause::Nudge { nudge, .. } => Some(nudge),
                _ => None,
            }),
            useful: false,
            retries: 0,
            tally: Tally::default(),
        });
        let mut work = Work { project: self, id: id.clone(), agent, activation };
        work.receive(&signals);
        work.emit(EventKind::ActivationStarted { activation: work.activation.id, signals });
        Some(work)
    }

    fn signals_at_once(&self) -> usize {
        self.spec.scheduler.max_signals_per_activation.max(1) as usize
    }

    pub(super) fn is_thinking(&self, id: &AgentId, request: RequestId) -> bool {
        let agent = self.agents.get(id).filter(|agent| agent.last_request == request);
        agent
            .and_then(Agent::activation)
            .is_some_and(|activation| activation.phase == Phase::Thinking)
    }

    pub(super) fn awaiting_model(
        &mut self,
        id: &AgentId,
        request: RequestId,
    ) -> Result<Work<'_>, Refusal> {
        if self.is_thinking(id, request) { self.check_out(id) } else { None }.ok_or(Refusal::Stale)
    }

    pub(super) fn end_backoff(&mut self, id: &AgentId) {
        if let Some(mut work) = self.check_out(id) {
            work.activation.phase = Phase::Ready;
            work.check_in();
        }
    }
}

impl Work<'_> {
    pub fn emit(&mut self, kind: EventKind) {
        self.project.emit(Some(&self.id), kind);
    }

    pub fn party(&self) -> Party {
        Party::Agent(self.id.clone())
    }

    /// Counts text that joins the conversation.
    pub fn grow(&mut self, bytes: u64) {
        self.agent.context.new_bytes += bytes + FRAME_BYTES;
    }

    pub fn check_in(mut self) {
        self.activation.seated &= !self.activation.is_blocked();
        self.agent.state = AgentState::Running(self.activation);
        self.project.put_agent(self.id, self.agent);
    }

    pub fn take_seat(mut self) {
        self.activation.seated = true;
        self.advance();
    }

    /// Takes every step that needs no outside result.
    pub fn advance(mut self) {
        if !self.activation.seated {
            return self.check_in();
        }
        if let Some(finish) = self.advance_round() {
            return self.complete(finish);
        }
        if self.activation.phase == Phase::Ready {
            self.request_reply();
        }
        self.check_in();
    }

    fn request_reply(&mut self) {
        // The first request has just been given all the signals that fit.
        if self.activation.tally.replies > 0 || self.activation.retries > 0 {
            let signals =
                self.project.inboxes.take(&self.id, Priority::P1, self.project.signals_at_once());
            if !signals.is_empty() {
                self.receive(&signals);
                self.emit(EventKind::SignalsJoined { activation: self.activation.id, signals });
            }
        }
        let request = self.agent.last_request.issue();
        self.activation.phase = Phase::Thinking;
        self.emit(EventKind::ModelRequested { request });
        self.project.decision.effects.push(Effect::CallModel { agent: self.id.clone(), request });
    }

    fn receive(&mut self, signals: &[Signal]) {
        for signal in signals {
            let (bytes, waker) = match &signal.cause {
                Cause::Task => (0, Some(Address::User)),
                Cause::Message { bytes, waker, .. } => (*bytes, waker.clone()),
                Cause::Nudge { text, .. } => {
                    (text.as_ref().map_or(0, |text| text.len() as u64), None)
                }
                Cause::Resume => (0, None),
            };
            self.grow(bytes);
            if let Some(address) = waker.filter(|waker| *waker != Address::Agent(self.id.clone())) {
                self.agent.wakers.retain(|known| known.address != address);
                self.agent.wakers.push(Waker { address, told_of_failure: false });
            }
        }
    }

    pub fn replied(mut self, reply: Stored, has_text: bool, intents: &[Intent], usage: Usage) {
        self.spend(usage);
        self.agent.context = Context { counted_tokens: usage.input, new_bytes: reply.bytes };
        self.agent.replies += 1;
        self.activation.tally.replies += 1;
        self.activation.retries = 0;
        self.emit(EventKind::ModelReplied { reply, usage });
        // The calls decide whether the loop goes on; providers' finish reasons are not reliable.
        if intents.is_empty() {
            if has_text && self.answers_with_text() {
                self.answer(reply);
            }
            return self.complete(Finish::Replied);
        }
        let calls = intents
            .iter()
            .map(|intent| Call { intent: intent.clone(), state: CallState::Queued })
            .collect();
        self.activation.phase = Phase::Round(Round { reply: reply.id, calls, finish: None });
        self.advance();
    }

    fn answers_with_text(&self) -> bool {
        let spec = &self.project.spec;
        spec.member(self.id.as_str()).is_some_and(|member| spec.answers_with_text(member.entry))
    }

    fn answer(&mut self, reply: Stored) {
        self.activation.useful = true;
        let from = self.party();
        let wakers = take(&mut self.agent.wakers);
        let mut routes: Vec<Address> =
            wakers.iter().map(|waker| self.project.answer_route(&from, &waker.address)).collect();
        routes.dedup();
        for to in routes {
            self.project.post(
                from.clone(),
                to,
                Priority::P3,
                MessageKind::Answer,
                Body::Stored(reply),
            );
        }
    }

    pub fn request_failed(mut self, error: &str, retry: Option<Retry>, billed: bool) {
        let error = text::one_line(error, ERROR_CHARS);
        let usage = if billed { self.spend_estimate() } else { Usage::default() };
        let retry_at = retry
            .map(|retry| self.project.now.plus(retry_delay_ms(self.activation.retries, retry)));
        self.emit(EventKind::ModelFailed { error: error.clone(), retry_at, usage });
        let Some(due) = retry_at else { return self.fail(error) };
        self.activation.retries = self.activation.retries.saturating_add(1);
        self.activation.phase = Phase::Backoff;
        self.project.set_timer(&self.id, due, Purpose::Retry);
        self.check_in();
    }

    fn spend(&mut self, usage: Usage) {
        self.agent.usage += usage;
        self.activation.tally.usage += usage;
    }

    /// Books the input of a request whose usage will never be reported.
    fn spend_estimate(&mut self) -> Usage {
        let mut input = self.agent.context.tokens();
        let spec = &self.project.spec;
        if let Some(member) = spec.member(self.id.as_str()).filter(|_| self.agent.replies == 0) {
            let written = spec.task.as_ref().map_or(0, String::len) + member.entry.prompt.len();
            input += Usage::tokens_in(
                (written + RULES_BYTES + TOOL_BYTES * spec.tools_of(member.entry).count()) as u64,
            );
        }
        let usage = Usage { input, estimated: true, ..Usage::default() };
        self.spend(usage);
        usage
    }

    /// Ends what is in flight. A model request is sent again if the activation goes on.
    fn abort(&mut self) {
        self.project.decision.effects.push(Effect::Abort { agent: self.id.clone() });
        if self.activation.phase == Phase::Thinking {
            let usage = self.spend_estimate();
            self.emit(EventKind::ModelAbandoned { usage });
            self.activation.phase = Phase::Ready;
        }
    }

    /// Keeps the activation open for a later host, or for the end of a pause.
    pub fn suspend(mut self, running_calls: &Outcome) {
        self.abort();
        self.suspend_round(running_calls);
        self.activation.seated = false;
        self.check_in();
    }

    pub fn cancel(mut self, reason: Cancellation) {
        self.abort();
        self.cancel_round();
        self.emit(EventKind::ActivationCancelled {
            activation: self.activation.id,
            reason,
            tally: self.activation.tally,
        });
        if reason != Cancellation::Preempted {
            self.project.signal(&self.id, Priority::P2, Cause::Resume);
        }
        self.end(AgentState::Quiet, None);
    }

    fn complete(mut self, finish: Finish) {
        let Activation { id: activation, useful, tally, .. } = *self.activation;
        self.emit(EventKind::ActivationCompleted { activation, finish, useful, tally });
        if useful && !self.answers_with_text() {
            self.agent.wakers.clear();
        }
        self.end(AgentState::Quiet, (!useful).then_some(NudgeKind::NoEffect));
    }

    fn fail(mut self, error: String) {
        let activation = self.activation.id;
        self.emit(EventKind::ActivationFailed {
            activation,
            error: error.clone(),
            tally: self.activation.tally,
        });
        let from = self.party();
        let priority = Priority::P2.max(self.project.most_urgent(&from));
        for waker in self.agent.wakers.iter_mut().filter(|waker| !waker.told_of_failure) {
            waker.told_of_failure = true;
            let body = Body::Text(format!("{} failed before finishing its work: {error}", self.id));
            self.project.post(
                from.clone(),
                waker.address.clone(),
                priority,
                MessageKind::Failure,
                body,
            );
        }
        self.end(AgentState::Failed { activation, error }, Some(NudgeKind::Failed));
    }

    fn end(self, state: AgentState, nudge: Option<NudgeKind>) {
        let Self { project, id, agent, activation } = self;
        project.timers.cancel(&id, |_| true);
        project.put_agent(id.clone(), Agent { state, since: project.now, ..agent });
        // With a signal pending, the agent needs no nudge to wake.
        if let Some(kind) = nudge.filter(|_| project.inboxes.of(&id).next().is_none()) {
            project.plan_nudge(&id, kind, activation.nudge);
        }
        project.watch(&id);
    }
}

/// Doubles with each retry, plus up to a quarter at random. The provider's own wait is a floor.
fn retry_delay_ms(retries: u32, retry: Retry) -> u64 {
    let backoff = (FIRST_RETRY_MS << retries.min(16)).min(LONGEST_RETRY_MS);
    backoff.max(retry.after_ms).saturating_add(backoff * u64::from(retry.jitter) / 1024)
}
