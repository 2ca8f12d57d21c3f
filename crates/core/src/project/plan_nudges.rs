//! Keeps a plan's owner at work while items are open.
//!
//! A nudge counts once it is delivered. Until then, any change to the plan withdraws it.

use volery_spec::{AgentId, Priority, Tool};

use super::Project;
use super::outlook::HOPEFUL_NUDGES;
use crate::{AgentState, Cause, Nudge, NudgeKind, Party, Plan, Signal, Status, TimerPurpose};

const MIN_BACKOFF_MS: u64 = 60_000;
const MAX_BACKOFF_MS: u64 = 86_400_000;

fn is_plan_nudge(purpose: &TimerPurpose) -> bool {
    matches!(purpose, TimerPurpose::Nudge(Nudge { kind: NudgeKind::Plan, .. }))
}

impl Plan {
    /// The time between nudges. It grows while they lead to no progress, since each costs money.
    fn pause_ms(&self) -> u64 {
        let Some(beyond) = self.idle_nudges.checked_sub(HOPEFUL_NUDGES) else {
            return self.cooldown_ms;
        };
        let backoff = self.cooldown_ms.max(MIN_BACKOFF_MS).saturating_mul(2 << beyond.min(20));
        backoff.min(MAX_BACKOFF_MS).max(self.cooldown_ms)
    }
}

impl Project {
    /// The plan, if its owner is to be nudged whenever it is quiet.
    pub(super) fn plan_to_nudge(&self) -> Option<&Plan> {
        let is_in_use = || {
            [Tool::PlanCreate, Tool::PlanUpdate, Tool::PlanItem, Tool::PlanClose]
                .into_iter()
                .any(|tool| self.spec.anyone_holds(tool))
        };
        self.plan().filter(|plan| {
            plan.headline().open > 0
                && (plan.max_nudges == 0 || plan.nudges < plan.max_nudges)
                && self.spec.member(plan.owner.as_str()).is_some()
                && (plan.created_by == Party::User || is_in_use())
        })
    }

    /// Keeps the timer open exactly while the owner has nothing else to wake for.
    pub(super) fn watch_plan(&mut self) {
        let Some(plan) = self.plan() else { return };
        let owner = plan.owner.clone();
        let is_wanted = self.head.status == Status::Running
            && self.agents.get(&owner).is_some_and(|agent| agent.state == AgentState::Quiet)
            && self.inboxes.of(&owner).next().is_none()
            && !self.awaits_processes(&owner)
            && !self.awaits_tasks(&owner)
            && self.plan_to_nudge().is_some();
        if !is_wanted {
            self.timers.cancel(&owner, is_plan_nudge);
        } else if !self.timers.of(&owner).any(|timer| is_plan_nudge(&timer.purpose)) {
            let cooled = plan.last_nudge.map_or(self.now, |last| last.plus(plan.pause_ms()));
            let attempt = plan.idle_nudges.saturating_add(1);
            let purpose = TimerPurpose::Nudge(Nudge { kind: NudgeKind::Plan, attempt });
            self.set_timer(&owner, cooled.max(self.next_paced_turn()).max(self.now), purpose);
        }
    }

    pub(super) fn nudge_plan_owner(&mut self, nudge: Nudge) {
        let Some(plan) = self.plan().cloned().map(Box::new) else { return };
        let owner = plan.owner.clone();
        self.signal(&owner, Priority::P2, Cause::Plan { nudge, plan }, self.provenance_of(&owner));
    }

    pub(super) fn withdraw_plan_nudge(&mut self) {
        let Some(owner) = self.plan().map(|plan| plan.owner.clone()) else { return };
        self.timers.cancel(&owner, is_plan_nudge);
        self.withdraw_signals(&owner, |cause| matches!(cause, Cause::Plan { .. }));
    }

    /// Counts a nudge that is being delivered. A message to the owner resets the count of idle
    /// nudges.
    pub(super) fn count_plan_nudges(&mut self, agent: &AgentId, signals: &[Signal]) {
        for signal in signals {
            match signal.cause {
                Cause::Message { requester: Some(_), .. } => self.note_plan_progress(agent),
                Cause::Plan { nudge, .. } if let Some(mut plan) = self.plan().cloned() => {
                    self.take_paced_turn();
                    plan.nudges += 1;
                    (plan.idle_nudges, plan.last_nudge) = (nudge.attempt, Some(self.now));
                    self.agenda.plans.put(plan.id, plan);
                }
                _ => {}
            }
        }
    }

    /// Resets the count of idle nudges. One item may take many activations, so any progress by the
    /// owner counts.
    pub(super) fn note_plan_progress(&mut self, agent: &AgentId) {
        if let Some(plan) = self.plan().filter(|it| it.owner == *agent && it.idle_nudges > 0) {
            self.agenda.plans.put(plan.id, Plan { idle_nudges: 0, ..plan.clone() });
        }
    }
}
