//! Loop guards: an agent that repeats itself, and a chain of messages that gets nowhere.
//! Each first tells the model, and holds the activation only if that did not help.

use volery_spec::AgentId;

use super::Project;
use super::activation::RunningAgent;
use crate::{Address, Cause, Effect, EventKind, Fingerprint, Limit, LoopGuards, Signal, Warning};

/// How many distinct calls an agent is remembered to have made.
const REMEMBERED: usize = 64;

impl Fingerprint {
    pub(super) fn with(self, other: Self) -> Self {
        Self((self.0.rotate_left(13) ^ other.0).wrapping_mul(0x9e37_79b1))
    }
}

impl LoopGuards {
    /// How many times in a row the latest round, or the latest short cycle of rounds, has occurred.
    pub fn repeats(&self) -> u32 {
        (1..)
            .zip(self.repeat_counts)
            .map(|(length, repeat_counts)| repeat_counts / length + 1)
            .max()
            .unwrap_or(1)
    }

    pub(super) fn count_round(&mut self, round: Fingerprint) {
        self.count_repeats(round);
        self.rounds = self.rounds.saturating_add(1);
    }

    fn count_repeats(&mut self, round: Fingerprint) {
        for (repeat_counts, earlier) in self.repeat_counts.iter_mut().zip(self.last_rounds) {
            *repeat_counts = if earlier == round { repeat_counts.saturating_add(1) } else { 0 };
        }
        self.last_rounds.rotate_right(1);
        self.last_rounds[0] = round;
        self.warned_of_repeats &= self.repeats() > 1;
    }

    /// Whether it has repeated itself enough for the warning, or after that for the pause.
    fn repeats_too_often(&self, limit: u32) -> bool {
        let most =
            if self.warned_of_repeats { limit.max(3) } else { limit.saturating_sub(1).max(2) };
        limit != 0 && self.repeats() >= most
    }
}

impl Project {
    pub(super) fn agent_hops(&self, id: &AgentId) -> u32 {
        self.agents.get(id).map_or(0, |agent| agent.hops)
    }
}

impl RunningAgent<'_> {
    pub fn max_iterations(&self) -> Option<u32> {
        let spec = &self.project.spec;
        let own = spec.member(self.id.as_str()).and_then(|member| member.entry.max_iterations);
        own.or(spec.backend.runner.max_iterations).filter(|max| *max > 0)
    }

    pub fn count_hops(&mut self, signals: &[Signal]) {
        let counted = signals.iter().filter(|signal| signal.id > self.project.head.hops_reset_at);
        let deepest = counted.map(|signal| signal.hops).max().unwrap_or(0);
        let is_progress = |signal: &Signal| match &signal.cause {
            Cause::Scheduled { .. } | Cause::TaskNews { .. } => signal.hops == 0,
            cause => cause.requester() == Some(Address::User),
        };
        self.agent.hops = if signals.iter().any(is_progress) {
            0
        } else {
            self.agent.hops.max(deepest.saturating_add(1))
        };
    }

    /// A call with arguments or a result that are new to the agent is progress.
    pub fn note_result(&mut self, call: Fingerprint) {
        if !self.agent.seen.contains(&call) {
            self.agent.hops = 0;
            self.agent.seen.truncate(REMEMBERED - 1);
            self.agent.seen.push_front(call);
            self.project.note_plan_progress(&self.id);
        }
    }

    /// Counts a CLI's call as a round. The guards act between turns, so a turn that repeats itself is
    /// ended. A call of Volery's own tools has no fingerprint, and ends the row: it may be a wait.
    pub fn count_coder_call(&mut self, call: Option<Fingerprint>) {
        let guards = &mut self.activation.guards;
        match call {
            Some(call) => guards.count_repeats(call),
            None => {
                (guards.last_rounds, guards.repeat_counts) = Default::default();
                guards.warned_of_repeats = false;
            }
        }
        if guards.repeats_too_often(self.project.spec.limits.repeated_calls) {
            let (agent, request) = (self.id.clone(), self.agent.last_request);
            self.project.decision.effects.push(Effect::Halt { agent, request });
        }
    }

    /// Warns the model where that is due, or returns the limit that holds the activation.
    pub fn check_guards(&mut self) -> Option<Limit> {
        if self.activation.guards.refusals >= Limit::MOST_REFUSALS {
            return Some(Limit::RefusedCalls);
        }
        // An agent that owes an answer is given the chance to make its last reply that.
        if let Some(max) = self.max_iterations().filter(|_| self.answers_with_text()) {
            let LoopGuards { rounds, warned_of_last_step, .. } = self.activation.guards;
            if rounds >= max {
                return Some(Limit::MaxIterations);
            } else if rounds > 0 && rounds + 1 == max && !warned_of_last_step {
                self.activation.guards.warned_of_last_step = true;
                self.emit(EventKind::Warned { warning: Warning::LastStep });
            }
        }
        let limits = &self.project.spec.limits;
        let (most_repeats, most_hops) = (limits.repeated_calls, limits.hops_without_progress);
        let LoopGuards { warned_of_repeats, warned_of_hops, .. } = self.activation.guards;
        let (repeats, hops) = (self.activation.guards.repeats(), self.agent.hops);
        if self.activation.guards.repeats_too_often(most_repeats) {
            if warned_of_repeats {
                return Some(Limit::RepeatedCalls);
            }
            self.activation.guards.warned_of_repeats = true;
            self.emit(EventKind::Warned { warning: Warning::RepeatedCalls(repeats) });
        }
        // Every activation in the last quarter of the limit is warned, so that each agent in a
        // cycle gets the warning.
        if most_hops != 0 && hops > most_hops - most_hops.div_ceil(4) {
            if hops > most_hops {
                return Some(Limit::HopsWithoutProgress);
            } else if !warned_of_hops {
                self.activation.guards.warned_of_hops = true;
                self.emit(EventKind::Warned { warning: Warning::Hops(hops) });
            }
        }
        None
    }
}
