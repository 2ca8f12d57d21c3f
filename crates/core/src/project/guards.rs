//! Loop guards: an agent that repeats itself, and a chain of messages that gets nowhere.
//! Each first tells the model, and holds the activation only if that did not help.

use super::activation::Work;
use crate::*;

/// How many distinct calls an agent is remembered to have made.
const REMEMBERED: usize = 64;

impl Fingerprint {
    pub(super) fn with(self, other: Self) -> Self {
        Self((self.0.rotate_left(13) ^ other.0).wrapping_mul(0x9e37_79b1))
    }
}

impl Guards {
    pub(super) fn count_round(&mut self, round: Fingerprint) {
        if std::mem::replace(&mut self.last_round, round) != round {
            (self.repeats, self.warned_of_repeats) = (0, false);
        }
        self.repeats = self.repeats.saturating_add(1);
    }
}

impl Work<'_> {
    pub fn count_hops(&mut self, signals: &[Signal]) {
        let counted = signals.iter().filter(|signal| signal.id > self.project.head.forgiven);
        let deepest = counted.map(|signal| signal.hops).max().unwrap_or(0);
        let is_from_user = signals.iter().any(|signal| signal.cause.waker() == Some(Address::User));
        self.agent.hops =
            if is_from_user { 0 } else { self.agent.hops.max(deepest.saturating_add(1)) };
    }

    /// A call with arguments or a result that are new to the agent is progress.
    pub fn note_result(&mut self, call: Fingerprint) {
        if !self.agent.seen.contains(&call) {
            self.agent.hops = 0;
            self.agent.seen.truncate(REMEMBERED - 1);
            self.agent.seen.push_front(call);
        }
    }

    /// Warns the model where that is due, or returns the limit that holds the activation.
    pub fn check_guards(&mut self) -> Option<Limit> {
        let limits = &self.project.spec.limits;
        let (most_repeats, most_hops) = (limits.repeated_calls, limits.hops_without_progress);
        let (Guards { repeats, warned_of_repeats, warned_of_hops, .. }, hops) =
            (self.activation.guards, self.agent.hops);
        if most_repeats != 0 && repeats >= (most_repeats - 1).max(2) {
            if warned_of_repeats && repeats >= most_repeats.max(3) {
                return Some(Limit::RepeatedCalls);
            } else if !warned_of_repeats {
                self.activation.guards.warned_of_repeats = true;
                self.emit(EventKind::Warned { warning: Warning::RepeatedCalls(repeats) });
            }
        }
        // The whole last quarter is warned, so that each agent of a ring hears it.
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
