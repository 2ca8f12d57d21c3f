//! A model request, from choosing the model to the reply: retries, fallback, overflow and cut-offs.
//!
//! | A failure that | Leads to |
//! |---|---|
//! | may pass | the next model that is free; with none, a timer for the first to be |
//! | is an overflow | a smaller window and a summary, a few times, then as below |
//! | will not pass | the next model; with none left, the activation fails |

use volery_spec::{AgentId, Limits, Priority, StepFailure, text};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{
    Agent, ContentId, ContextUsage, CountedRequest, EventKind, Finish, InFlightRequest,
    ModelCandidate, ModelJob, OverflowState, Phase, Recovery, Remedy, ReplyMeta, RequestEstimate,
    RequestId, Role, TimerPurpose, Timestamp, Usage,
};

const FIRST_RETRY_MS: u64 = 1_000;
const LONGEST_RETRY_MS: u64 = 300_000;
pub(super) const ERROR_CHARS: usize = 700;
const MAX_OVERFLOWS: u32 = 4;
const MAX_AMENDMENTS: u32 = 16;
const SMALLEST_WINDOW: u64 = 2_048;

impl Project {
    pub(super) fn candidates(&self, id: &AgentId, agent: &Agent) -> Vec<ModelCandidate> {
        let chosen = match &agent.role {
            Role::Chat { .. } => agent.chat.model.as_deref(),
            Role::Sub(lineage) => lineage.model.as_deref(),
            _ => self.task_of(id).and_then(|task| task.definition.model.as_deref()),
        };
        let written = self.spec.member(id.as_str()).map_or("", |member| &member.entry.model);
        let names = self.spec.backend.runner.models.candidates(chosen.unwrap_or(written));
        names.into_iter().map(|name| ModelCandidate { name, ..ModelCandidate::default() }).collect()
    }

    /// The agent's request, if it is this one and still in flight.
    pub fn flight(&self, id: &AgentId, request: RequestId) -> Option<InFlightRequest> {
        match self.agents.get(id).filter(|agent| agent.last_request == request)?.activation()?.phase
        {
            Phase::Thinking(flight) => Some(flight),
            _ => None,
        }
    }

    pub(super) fn awaiting_model(
        &mut self,
        id: &AgentId,
        request: RequestId,
    ) -> Result<(RunningAgent<'_>, InFlightRequest), Refusal> {
        let flight = self.flight(id, request).ok_or(Refusal::Stale)?;
        Ok((self.check_out(id).ok_or(Refusal::Stale)?, flight))
    }

    pub(super) fn awaiting_estimate(&mut self, id: &AgentId) -> Result<RunningAgent<'_>, Refusal> {
        if self.run_states.estimating.contains(id) { self.check_out(id) } else { None }
            .ok_or(Refusal::Stale)
    }

    pub(super) fn end_backoff(&mut self, id: &AgentId) {
        if let Some(mut running) = self.check_out(id) {
            running.activation.phase = Phase::Ready;
            running.check_in();
        }
    }
}

impl RunningAgent<'_> {
    /// Takes up the models of a configuration that changed while no host ran, so that an edit can
    /// end a long wait.
    pub fn adopt_models(mut self) {
        if self.activation.coding.is_some() {
            return self.check_in();
        }
        let fresh = self.project.candidates(&self.id, &self.agent);
        let known = &self.activation.models;
        if fresh.len() != known.len()
            || fresh.iter().any(|new| known.iter().all(|old| old.name != new.name))
        {
            self.activation.models = fresh;
            self.activation.overflow = OverflowState::default();
            if !self
                .project
                .timers
                .cancel(&self.id, |purpose| *purpose == TimerPurpose::Retry)
                .is_empty()
            {
                self.activation.phase = Phase::Ready;
            }
        }
        self.check_in();
    }

    /// Takes a ready activation as far towards its next request as it may go.
    pub fn prepare_request(&mut self) {
        if self.project.head.limit.is_some() {
            self.activation.has_slot = false;
            return;
        }
        self.project.start_clock(&self.id);
        if let Some(due) = self.choose_model().filter(|due| *due > self.project.now) {
            self.activation.phase = Phase::Backoff;
            return self.project.set_timer(&self.id, due, TimerPurpose::Retry);
        }
        let min_priority = if std::mem::take(&mut self.activation.takes_all_mail) {
            Priority::P3
        } else {
            Priority::P1
        };
        // The first request takes no more signals, because the activation has just started with all
        // that fit.
        if std::mem::replace(&mut self.activation.has_requested, true) {
            self.tell_notes();
            let signals = self.take_signals(min_priority, self.project.signals_at_once());
            if !signals.is_empty() {
                self.receive(&signals);
                self.emit(EventKind::SignalsJoined { activation: self.activation.id, signals });
            }
        }
        match self.check_guards() {
            Some(limit) => self.hold(limit),
            None => self.activation.phase = Phase::Estimating,
        }
    }

    /// Moves the model that can be asked soonest to the front, and returns when that is. If several
    /// are free, the one in use stays, since its cache is warm. Returns `None` if all have been
    /// given up.
    fn choose_model(&mut self) -> Option<Timestamp> {
        let (now, rate_limited_until) = (self.project.now, &self.project.head.rate_limited_until);
        let free_at = |model: &ModelCandidate| {
            rate_limited_until
                .get(&model.name)
                .copied()
                .unwrap_or_default()
                .max(model.not_before)
                .max(now)
        };
        let usable =
            self.activation.models.iter().enumerate().filter(|(_, model)| model.given_up.is_none());
        let (due, index) = usable.map(|(index, model)| (free_at(model), index)).min()?;
        if index > 0 {
            self.activation.models.rotate_left(index);
            self.activation.overflow = OverflowState::default();
        }
        Some(due)
    }

    pub fn estimated(mut self, estimate: &Result<RequestEstimate, StepFailure>) {
        if let Some(estimate) =
            estimate.as_ref().ok().filter(|estimate| estimate.job != ModelJob::Summary)
        {
            self.agent.context_usage =
                ContextUsage { tokens: estimate.likely_input, window: estimate.window };
        }
        match estimate {
            Ok(estimate) if self.activation.only_compacts && estimate.job != ModelJob::Summary => {
                self.complete(Finish::Compacted)
            }
            Ok(estimate) => {
                let estimate = self.project.at_stated_rates(self.activation.model(), *estimate);
                let since = self.project.now;
                self.activation.phase = Phase::Queued { estimate, since };
                self.check_in();
            }
            Err(error) => self.recover(error, Remedy::None, Usage::default()),
        }
    }

    pub fn replied(mut self, flight: InFlightRequest, reply: &ReplyMeta, usage: Usage) {
        self.answered(usage);
        let model = self.activation.model().into();
        let counted = CountedRequest {
            model,
            bytes: flight.estimate.bytes,
            input: usage.input,
            output: usage.output,
        };
        self.agent.context = Some(counted).filter(|_| !usage.estimated);
        self.agent.context_usage.tokens = self.agent.context_usage.tokens.max(usage.total());
        self.agent.replies += 1;
        self.activation.totals.replies += 1;
        let worked = std::mem::take(&mut self.activation.overflow).window;
        self.project
            .head
            .guessed_windows
            .extend(worked.map(|window| (self.activation.model().into(), window)));
        self.emit(EventKind::ModelReplied { reply: reply.id, usage });

        let was_lowered = flight.cap < flight.estimate.cap;
        self.agent.cap_doublings +=
            u32::from(reply.truncated && flight.estimate.can_grow && !was_lowered);
        self.take_reply(reply, flight.estimate.can_grow || was_lowered);
    }

    pub fn summarized(mut self, digest: ContentId, usage: Usage) {
        self.answered(usage);
        self.agent.digest = Some(digest);
        self.agent.context = None;
        self.activation.overflow.is_due = false;
        self.emit(EventKind::Compacted { digest, usage });
        self.advance();
    }

    fn answered(&mut self, usage: Usage) {
        if let Phase::Thinking(flight) = self.activation.phase {
            self.spend_on(flight, usage);
        }
        self.activation.phase = Phase::Ready;
        if let Some(model) = self.activation.models.first_mut() {
            model.amendments = 0;
            model.end_wait();
        }
    }

    pub fn request_failed(
        mut self,
        flight: InFlightRequest,
        error: &str,
        remedy: Remedy,
        billed: Option<Usage>,
    ) {
        if let Some(usage) = billed {
            self.spend_on(flight, usage);
        }
        let usage = billed.unwrap_or_default();
        let Remedy::Compact { window: stated } = remedy else {
            return self.recover(error, remedy, usage);
        };
        let overflow = &mut self.activation.overflow;
        if overflow.overflows == MAX_OVERFLOWS {
            let error = format!(
                "its request is still too large after {MAX_OVERFLOWS} tries at shrinking it: {error}"
            );
            return self.recover(&error, Remedy::None, usage);
        }
        // If the stated window is the one already assumed, the text has more tokens than was
        // estimated, so a smaller window is guessed.
        let stated = stated.filter(|stated| *stated < flight.estimate.window);
        let guessed =
            (flight.estimate.likely_input.min(flight.estimate.window) / 4 * 3).max(SMALLEST_WINDOW);
        *overflow = OverflowState {
            window: stated.or(Some(guessed)),
            overflows: overflow.overflows + 1,
            is_due: true,
        };
        self.project
            .head
            .windows
            .extend(stated.map(|stated| (self.activation.model().into(), stated)));
        self.recover(error, remedy, usage);
    }

    fn recover(mut self, error: &str, remedy: Remedy, usage: Usage) {
        let (now, error) = (self.project.now, text::one_line(error, ERROR_CHARS));
        let Limits { max_retries: most_retries, max_wait, .. } = self.project.spec.limits;
        let mut is_out_of_time = false;
        let Some(model) = self.activation.models.first_mut() else { return self.fail(error) };
        let failed = model.name.clone();
        match remedy {
            Remedy::Compact { .. } => {}
            Remedy::Amended if model.amendments < MAX_AMENDMENTS => model.amendments += 1,
            Remedy::None | Remedy::Amended => model.given_up = Some(error.clone()),
            Remedy::Retry { .. } if most_retries != 0 && model.retries >= most_retries => {
                model.given_up = Some(format!(
                    "gave up after {most_retries} retries (limits.max_retries): {error}"
                ));
            }
            Remedy::Retry { after_ms, jitter } => {
                let due = now.plus(retry_delay_ms(model.retries, after_ms, jitter));
                if let Err(too_late) = model.wait_until((now, due), max_wait) {
                    (model.given_up, is_out_of_time) = (Some(format!("{too_late}: {error}")), true);
                } else if after_ms > 0 {
                    let until =
                        self.project.head.rate_limited_until.entry(failed.clone()).or_default();
                    *until = now.plus(after_ms).max(*until);
                }
            }
        }
        let next = match self.choose_model() {
            None => Recovery::GiveUp,
            Some(due) if due > now => Recovery::RetryAt(due),
            Some(_) if self.activation.model() != failed => {
                Recovery::FallBack(self.activation.model().into())
            }
            Some(_) if remedy == Remedy::Amended => Recovery::Resend,
            Some(_) => Recovery::Compact,
        };
        let is_over = next == Recovery::GiveUp;
        self.emit(EventKind::ModelFailed { error: error.clone(), next, usage });
        self.activation.phase = Phase::Ready;
        let error = match &self.activation.models[..] {
            _ if !is_over => return self.advance(),
            [only] => only.given_up.clone().unwrap_or(error),
            models => {
                let each = models.iter().map(|model| {
                    let error = model.given_up.as_deref().unwrap_or_default();
                    format!("{}: {}", model.name, text::one_line(error, ERROR_CHARS / models.len()))
                });
                format!("every model failed. {}", each.collect::<Vec<_>>().join(" | "))
            }
        };
        if is_out_of_time { self.stop_waiting(error) } else { self.fail(error) }
    }
}

/// Doubles with each retry, plus up to a quarter at random. The provider's own wait is a floor.
fn retry_delay_ms(retries: u32, after_ms: u64, jitter: u8) -> u64 {
    let backoff = (FIRST_RETRY_MS << retries.min(16)).min(LONGEST_RETRY_MS);
    backoff.max(after_ms).saturating_add(backoff * u64::from(jitter) / 1024)
}
