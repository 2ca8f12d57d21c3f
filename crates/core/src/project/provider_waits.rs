//! Waiting for a provider that will not serve an agent just now, for at most `limits.max_wait`.

use volery_spec::{AgentId, Span, StepFailure, text};

use super::Project;
use super::activation::RunningAgent;
use super::deferred::DeferredOp;
use super::requests::ERROR_CHARS;
use crate::{Agent, EventKind, Finish, ModelCandidate, Phase, Role, TimerPurpose, Timestamp};

/// Each try starts a process and adds to the CLI's conversation, so tries are further apart than the
/// built-in loop's.
const FIRST_WAIT_MS: u64 = 2_000;
const LONGEST_WAIT_MS: u64 = 900_000;
/// A provider rounds its reset to the second, and its clock is not ours.
const RESET_MARGIN_MS: u64 = 2_000;
/// A task that has another engine waits no longer than this for a reset.
const BEFORE_FALLBACK_MS: u64 = 60_000;

impl ModelCandidate {
    /// Counts a retry at `due`, or says why that would be too late. The waits are summed, so that
    /// time with no host does not count.
    pub(super) fn wait_until(
        &mut self,
        (now, due): (Timestamp, Timestamp),
        max_wait: Span,
    ) -> Result<(), StepFailure> {
        let total = self.waited_ms.saturating_add(due.since(now));
        if max_wait.0 != 0 && total > max_wait.0 {
            return Err(format!(
                "waiting until {due} for the next try would pass limits.max_wait ({max_wait})"
            )
            .into());
        }
        (self.not_before, self.waited_ms) = (due, total);
        self.retries = self.retries.saturating_add(1);
        Ok(())
    }

    /// Its provider has served it.
    pub(super) fn end_wait(&mut self) {
        (self.retries, self.waited_ms) = (0, 0);
    }
}

impl Project {
    /// Ends a coding CLI's wait, since the person who resumes it may have raised its plan.
    pub(super) fn retry_coder_now(&mut self, id: &AgentId) {
        let open = self.agents.get(id).and_then(Agent::activation);
        if open.is_some_and(|open| open.coding.is_some() && open.phase == Phase::Backoff)
            && let Some(mut running) = self.check_out(id)
        {
            running.project.timers.cancel(id, |purpose| *purpose == TimerPurpose::Retry);
            running.activation.models.iter_mut().for_each(ModelCandidate::end_wait);
            running.activation.phase = Phase::Ready;
            running.check_in();
        }
    }
}

impl RunningAgent<'_> {
    /// The CLI's process is gone. A timer starts another, which resumes the conversation.
    pub fn wait_for_provider(mut self, why: &str, resets_at: Option<Timestamp>) {
        if self.project.has_reported(&self.id) {
            return self.complete(Finish::Reported);
        }
        let (now, max_wait) = (self.project.now, self.project.spec.limits.max_wait);
        let error = text::one_line(why, ERROR_CHARS);
        let has_fallback =
            self.project.task_of(&self.id).is_some_and(|it| !it.definition.fallbacks.is_empty());
        if has_fallback && resets_at.is_some_and(|reset| reset.since(now) > BEFORE_FALLBACK_MS) {
            return self.stop_waiting(format!("its provider's limit is reached: {error}"));
        }
        let Some(engine) = self.activation.models.first_mut() else { return self.fail(error) };
        let backoff = now.plus((FIRST_WAIT_MS << engine.retries.min(16)).min(LONGEST_WAIT_MS));
        let until = resets_at.map_or(backoff, |reset| reset.plus(RESET_MARGIN_MS).max(backoff));
        if let Err(too_late) = engine.wait_until((now, until), max_wait) {
            return self.stop_waiting(format!("{too_late}: {error}"));
        }
        self.emit(EventKind::CoderLimited { error, until });
        // Each new process may be refused the same things again, through no fault of its model.
        self.activation.guards.refusals = 0;
        self.leave_turn(Phase::Backoff);
        self.project.set_timer(&self.id, until, TimerPurpose::Retry);
        self.check_in();
    }

    /// Fails the activation. Nothing is wrong with a task's work, so the task is only blocked.
    pub fn stop_waiting(self, error: String) {
        if self.agent.role == Role::Task {
            let why = format!("It cannot go on for now, because {error}");
            self.project.deferred.push_back(DeferredOp::BlockTask { agent: self.id.clone(), why });
        }
        self.fail(error);
    }
}
