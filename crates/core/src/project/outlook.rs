//! Whether the configured agents will get anywhere if they are left alone. Of the tasks, only those
//! count that they or a schedule started.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::Tool;

use super::{AgentGroup, Project};
use crate::{Agent, Approval, Nudge, NudgeKind, Status, TimerPurpose};

/// After this many no-effect or plan nudges in a row, another is not worth waiting for.
pub(super) const HOPEFUL_NUDGES: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    NotStarted,
    Working,
    /// It is waiting for a retry, a nudge, a schedule or room in the budget. Monitors alone do not count.
    Waiting,
    /// It cannot go on until an approval is answered. The approvals of chats do not count.
    NeedsApproval,
    /// A budget or a loop guard holds the work.
    Limited,
    /// All work has ended, and some agent has failed.
    Failed,
    /// The agent team went quiet without its report, nudges have no effect on it, or its report was
    /// turned down too often.
    Stalled,
    /// Every agent is quiet, and none has the tool to submit a report.
    Quiet,
    Reported,
    Paused,
    Stopped,
}

impl Project {
    pub fn outlook(&self) -> Outlook {
        let is_ours = |agent| self.group_of(agent) != AgentGroup::Tasks;
        let is_held = |group| self.run_states.anyone_is_held(group);
        let purposes =
            || self.timers.all().filter(|timer| is_ours(&timer.agent)).map(|timer| &timer.purpose);
        let holds_us_up = |open: &Approval| {
            match open.agent() {
                Some(agent) => {
                    self.group_of(agent) == AgentGroup::Configured
                        || self.task_of(self.top_id(agent)).is_some_and(|task| task.is_of_run())
                }
                // A changed configuration can wait for the morning, since the pinned one applies.
                None => open.unknown_sender().is_none() && self.head.unattended.is_none(),
            }
        };
        let is_out_of_budget = self.head.limit.is_some() && self.run_states.at_work == 0;
        let coordinator = || self.agents.get(&self.spec.communication.coordinator_agent);
        let is_in_wait = || {
            let members = self.agents.iter().filter(|(id, _)| !id.is_instance());
            let of_tasks = self.tasks_of_run().filter_map(|task| self.agents.get(&task.agent));
            let rows = members.map(|(_, row)| row).chain(of_tasks);
            rows.filter_map(Agent::activation).any(|open| open.waits_for_tasks)
        };
        match self.head.status {
            Status::Initialized => Outlook::NotStarted,
            Status::Submitted | Status::Completed => Outlook::Reported,
            Status::Stopped => Outlook::Stopped,
            Status::Running if self.head.paused => Outlook::Paused,
            Status::Running if self.head.report_checks.claim.is_some() => Outlook::Working,
            Status::Running if self.head.report_checks.blocked_by.is_some() => Outlook::Stalled,
            Status::Running if is_out_of_budget && self.resumes_at(None).is_none() => {
                Outlook::Limited
            }
            Status::Running if is_out_of_budget && self.run_states.anyone_has_work() => {
                Outlook::Waiting
            }
            Status::Running if self.run_states.anyone_has_work() => Outlook::Working,
            Status::Running if self.tasks_of_run().any(|task| self.gets_on(task)) => {
                Outlook::Working
            }
            Status::Running if self.due_questions().any(|(_, task)| task.is_of_run()) => {
                Outlook::Waiting
            }
            Status::Running if purposes().any(TimerPurpose::is_worth_waiting_for) => {
                Outlook::Waiting
            }
            Status::Running if self.awaits_schedule() => Outlook::Waiting,
            Status::Running if self.approvals().any(holds_us_up) => Outlook::NeedsApproval,
            Status::Running if is_held(AgentGroup::Configured) || is_held(AgentGroup::Chats) => {
                Outlook::Limited
            }
            Status::Running if self.tasks_of_run().any(|task| self.is_held(task)) => {
                Outlook::Limited
            }
            // What it waits for is over, so its call is about to return.
            Status::Running if is_in_wait() => Outlook::Working,
            Status::Running if !self.head.begun => Outlook::NotStarted,
            Status::Running if self.run_states.failed().next().is_some() => Outlook::Failed,
            Status::Running if purposes().any(TimerPurpose::is_hopeless) => Outlook::Stalled,
            Status::Running if self.tasks_of_run().next().is_some() => Outlook::Stalled,
            Status::Running if self.spec.anyone_holds(Tool::Submit) => Outlook::Stalled,
            Status::Running if coordinator().is_some_and(|it| it.ran_out_of_steps) => {
                Outlook::Stalled
            }
            Status::Running => Outlook::Quiet,
        }
    }
}

impl TimerPurpose {
    pub(super) fn is_hopeless(&self) -> bool {
        matches!(self, Self::Nudge(Nudge { kind: NudgeKind::NoEffect | NudgeKind::Plan, attempt }) if *attempt > HOPEFUL_NUDGES)
    }

    pub fn is_worth_waiting_for(&self) -> bool {
        !self.is_hopeless() && !matches!(self, Self::Monitor { .. })
    }
}
