//! Holding work at a limit, and `limits.resume`, which lets it go on as the budget's window moves.
//!
//! The time to resume is always one at which spend expires. So work that is held again waits for a
//! later one, and once nothing is left to expire, for a person.

use volery_spec::{AgentId, Limits};

use super::Project;
use super::activation::RunningAgent;
use crate::{Amount, EventKind, Limit, Phase, RequestEstimate, TimerPurpose, Timestamp, Usd};

/// The request that did not fit, and its lowest useful cap. With none, any room will do.
type Wanted = Option<(RequestEstimate, u32)>;

impl Project {
    /// When the limit that holds this agent, or with `None` the whole project, lifts by itself.
    pub fn resumes_at(&self, agent: Option<&AgentId>) -> Option<Timestamp> {
        match agent {
            None => self.head.limit.and(self.head.resumes_at),
            Some(id) => {
                self.timers.of(id).find(|it| it.purpose == TimerPurpose::Budget).map(|it| it.due)
            }
        }
    }

    /// Pauses the project, unless it is paused already.
    pub(super) fn pause_for(&mut self, limit: Limit, wanted: Wanted) {
        if self.head.limit.is_none() {
            (self.head.limit, self.head.resumes_at) = (Some(limit), self.room_at(None, wanted));
            self.emit(None, EventKind::LimitReached { limit });
        }
    }

    /// When the request fits whole. If it never will, when it fits with its lowest cap.
    fn room_at(&self, agent: Option<&AgentId>, wanted: Wanted) -> Option<Timestamp> {
        let limits = Some(&self.spec.limits).filter(|limits| limits.resume)?;
        let (usd, tokens) = match agent {
            None => (limits.usd, limits.tokens),
            Some(id) => {
                let own = &self.spec.member(id.as_str())?.entry.limits;
                (own.usd, Some(own.tokens))
            }
        };
        let fits = |used: Amount, more: Amount| {
            let sum = used.plus(more);
            (usd <= 0.0 || sum.usd <= usd.into())
                && match tokens {
                    Some(most) => most == 0 || sum.tokens <= most,
                    None => more.unpriced == 0 || sum.unpriced <= Limits::UNPRICED_TOKENS,
                }
        };
        let amounts = match wanted {
            Some((estimate, floor)) => [estimate.cap, floor].map(|cap| estimate.reservation(cap)),
            None => [Amount { usd: Usd(1), tokens: 1, unpriced: 1 }; 2],
        };
        let owner = agent.map(AgentId::base);
        amounts.into_iter().find_map(|more| {
            self.spending.first_time(owner.as_ref(), (self.now, limits.window), |it| fits(it, more))
        })
    }

    pub(super) fn resume_if_due(&mut self) {
        if self.resumes_at(None).is_some_and(|due| due <= self.now) {
            self.resume_project();
        }
    }

    fn resume_project(&mut self) {
        self.head.resumes_at = None;
        if self.head.limit.take().is_some() {
            self.emit(None, EventKind::Resumed);
            self.touched.extend(self.active_agents());
        }
    }

    /// The limits may have changed. With `limits.resume`, held work tries again, which sets its
    /// timer afresh.
    pub(super) fn review_budget_timers(&mut self) {
        self.head.resumes_at = None;
        for id in self.active_agents() {
            self.timers.cancel(&id, |purpose| *purpose == TimerPurpose::Budget);
            if self.spec.limits.resume {
                self.release(&id, |limit| !limit.is_guard());
            }
        }
        if self.spec.limits.resume {
            self.resume_project();
        }
    }
}

impl RunningAgent<'_> {
    pub fn hold_for(&mut self, limit: Limit, wanted: Wanted) {
        self.activation.phase = Phase::Held(limit);
        self.emit(EventKind::LimitReached { limit });
        if limit.is_guard() {
            self.block_if_unattended(limit);
        } else if let Some(due) = self.project.room_at(Some(&self.id), wanted) {
            self.project.set_timer(&self.id, due, TimerPurpose::Budget);
        }
    }
}
