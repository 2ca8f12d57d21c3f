//! Nudges: timers that wake an agent which did nothing, failed, or leads a team gone quiet.
//!
//! A nudge is a timer until it is due and a signal after that. Either is withdrawn when something
//! else wakes the agent first.

use volery_spec::{AgentId, BackoffNudge, Scheduler};

use super::Project;
use crate::{Cause, EventKind, Nudge, NudgeKind, Signal, Status, Timer, TimerPurpose};

fn backoff(scheduler: &Scheduler, kind: NudgeKind) -> Option<&BackoffNudge> {
    match kind {
        NudgeKind::NoEffect => Some(&scheduler.no_effect_nudge),
        NudgeKind::Failed => Some(&scheduler.failed_nudge),
        NudgeKind::AllQuiet | NudgeKind::Plan => None,
    }
}

/// The delay before the nudge, or `None` if the settings rule it out.
fn delay_ms(scheduler: &Scheduler, nudge: Nudge) -> Option<u64> {
    let settings = backoff(scheduler, nudge.kind).filter(|settings| settings.enabled)?;
    if settings.max_consecutive != 0 && nudge.attempt > settings.max_consecutive {
        return None;
    }
    // Repeated multiplication gives the same result on every machine, which `powi` does not promise.
    let max = settings.max_delay_ms as f64;
    let grow = |delay: f64, _| (delay * settings.backoff_factor).min(max);
    Some((1..nudge.attempt.min(4096)).fold((settings.initial_delay_ms as f64).min(max), grow) as u64)
}

impl Project {
    /// Sets the timer for a nudge of `kind`, after an activation that `last` started.
    pub(super) fn plan_nudge(&mut self, agent: &AgentId, kind: NudgeKind, last: Option<Nudge>) {
        if let Some((nudge, delay)) = self.next_nudge(kind, last) {
            self.set_timer(agent, self.now.plus(delay), TimerPurpose::Nudge(nudge));
        }
    }

    /// Returns the next nudge with its delay, or `None` if the settings rule it out.
    pub(super) fn next_nudge(&self, kind: NudgeKind, last: Option<Nudge>) -> Option<(Nudge, u64)> {
        // A no-effect nudge continues the count of plan nudges. Otherwise the two kinds would
        // alternate, and each would reset the other's count.
        let goes_on = |last: &Nudge| {
            last.kind == kind || (last.kind, kind) == (NudgeKind::Plan, NudgeKind::NoEffect)
        };
        let before = last.filter(goes_on).map_or(0, |last| last.attempt);
        let nudge = Nudge { kind, attempt: before.saturating_add(1) };
        Some((nudge, delay_ms(&self.spec.scheduler, nudge)?))
    }

    pub(super) fn nudge(&mut self, agent: &AgentId, nudge: Nudge) {
        if nudge.kind == NudgeKind::Plan {
            return self.nudge_plan_owner(nudge);
        }
        let scheduler = &self.spec.scheduler;
        let (priority, text) = match backoff(scheduler, nudge.kind) {
            Some(settings) => (settings.priority, settings.message.clone()),
            None => {
                self.head.last_all_quiet_nudge = Some(self.now);
                (scheduler.all_quiet_nudge.priority, scheduler.all_quiet_nudge.message.clone())
            }
        };
        self.signal(agent, priority, Cause::Nudge { nudge, text }, self.provenance_of(agent));
    }

    /// Withdraws the agent's due nudges if it has a real reason to wake.
    pub(super) fn withdraw_needless_nudges(&mut self, agent: &AgentId, first: &mut Vec<Signal>) {
        let is_nudge = |signal: &Signal| signal.cause.nudge().is_some();
        if first.iter().all(is_nudge) {
            return;
        }
        for signal in first.extract_if(.., |signal| is_nudge(signal)) {
            self.emit(Some(agent), EventKind::SignalWithdrawn { signal: signal.id });
        }
    }

    /// Drops nudge timers that a new configuration rules out. The all-quiet and plan ones are set anew.
    pub(super) fn withdraw_disabled_nudges(&mut self, agent: &AgentId) {
        let scheduler = &self.spec.scheduler;
        self.timers.cancel(agent, |purpose| matches!(purpose, TimerPurpose::Nudge(nudge) if delay_ms(scheduler, *nudge).is_none()));
    }

    /// Keeps the all-quiet timer open exactly while the team is quiet and no other nudge is coming.
    pub(super) fn watch_for_all_quiet(&mut self) {
        let settings = &self.spec.scheduler.all_quiet_nudge;
        let is_other_nudge = |timer: &Timer| matches!(timer.purpose, TimerPurpose::Nudge(nudge) if nudge.kind != NudgeKind::AllQuiet);
        let wanted = settings.enabled
            && self.head.begun
            && self.head.status == Status::Running
            && self.run_states.all_quiet()
            && self.agents.contains_key(&settings.target_agent)
            && !self.timers.all().any(is_other_nudge)
            && !self.tasks_of_run().any(|task| self.is_under_way(task))
            && !self
                .head
                .processes
                .iter()
                .any(|it| it.agent.task().is_none() && self.awaits_processes(&it.agent));
        match self.timers.all_quiet {
            Some(timer) if !wanted => drop(self.timers.remove(timer)),
            None if wanted => {
                let cooled = self
                    .head
                    .last_all_quiet_nudge
                    .map_or(self.now, |last| last.plus(settings.cooldown_ms));
                let purpose = TimerPurpose::Nudge(Nudge { kind: NudgeKind::AllQuiet, attempt: 1 });
                self.set_timer(&settings.target_agent.clone(), cooled.max(self.now), purpose);
            }
            _ => {}
        }
    }

    /// Gives a stalled team a fresh try, because a person ran it again.
    pub(super) fn unstall(&mut self, coordinator: &AgentId) {
        let hopeless: Vec<Timer> =
            self.timers.all().filter(|timer| timer.purpose.is_hopeless()).cloned().collect();
        if hopeless.is_empty() {
            self.nudge(coordinator, Nudge { kind: NudgeKind::AllQuiet, attempt: 1 });
        }
        for timer in hopeless {
            self.timers.remove(timer.id);
            if let TimerPurpose::Nudge(nudge) = timer.purpose {
                self.nudge(&timer.agent, Nudge { attempt: 1, ..nudge });
            }
        }
    }
}
