//! A task's deadline. This is its timeout, or once it has reported, the end of the grace period for
//! its turn.
//!
//! The timeout counts only the time in which the task is at work. Its clock stands still while it
//! waits for a person, a limit, a provider or a host.

use volery_spec::AgentId;

use super::Project;
use crate::{
    Agent, CallState, Cancellation, EventKind, Intent, Need, Phase, Task, TaskStatus, Timestamp,
};

impl Project {
    /// Starts the timeout when the task's engine begins, or begins again after the task was
    /// blocked.
    pub(super) fn start_clock(&mut self, agent: &AgentId) {
        if self.has_reported(agent) {
            return;
        }
        let is_off = |Task { definition, progress, .. }: &&Task| {
            let has_clock = progress.deadline.is_some() || progress.time_left_ms.is_some();
            !has_clock && definition.timeout_ms.is_some()
        };
        let task =
            self.task_of(agent).filter(|task| task.progress.started_at.is_none() || is_off(task));
        let Some(Task { id: task, definition, progress, .. }) = task.cloned() else { return };
        let now = self.now;
        self.update_task(agent, |progress| {
            progress.started_at.get_or_insert(now);
            progress.deadline = definition.timeout_ms.map(|timeout| now.plus(timeout));
        });
        if progress.started_at.is_none() {
            definition.team.iter().for_each(|team| self.start_team(team));
            self.emit(Some(agent), EventKind::TaskStarted { task, team: definition.team });
        }
    }

    /// Stops the clocks of the tasks that have come to wait, and starts those of the others.
    pub(super) fn sync_clocks(&mut self) {
        let is_wrong = |task: &&Task| {
            !self.has_reported(&task.agent)
                && task.progress.deadline.is_some() != self.is_at_work(task)
        };
        for mut task in self.tasks.timed().filter(is_wrong).cloned().collect::<Vec<_>>() {
            let (progress, now) = (&mut task.progress, self.now);
            (progress.deadline, progress.time_left_ms) = (
                progress.time_left_ms.map(|left| now.plus(left)),
                progress.deadline.map(|due| due.since(now)),
            );
            self.tasks.remove(task.id.as_str());
            self.tasks.put(task);
        }
    }

    /// Gives the tasks back the time since a dead host's last input. A pane has worked on meanwhile.
    pub(super) fn discount_downtime(&mut self, last_seen: Timestamp) {
        let downtime = self.now.since(last_seen);
        let stopped = self.tasks.timed().filter(|task| task.definition.pane.is_none());
        for agent in stopped.map(|task| task.agent.clone()).collect::<Vec<_>>() {
            self.update_task(&agent, |progress| {
                progress.deadline = progress.deadline.map(|due| due.plus(downtime))
            });
        }
    }

    /// A task that waits for other tasks is at work for as long as one of those is.
    fn is_at_work(&self, task: &Task) -> bool {
        if self.is_busy(&task.agent) || self.head.hosted && self.awaits_processes(&task.agent) {
            return true;
        }
        let activation = self.agents.get(&task.agent).and_then(Agent::activation);
        let is_in_wait = activation.is_some_and(|open| open.waits_for_tasks);
        let is_idle = activation.is_none_or(|open| {
            open.coding.as_ref().is_some_and(|coding| coding.in_pane && coding.is_waiting)
        });
        if !self.head.hosted || !is_idle && !is_in_wait {
            return false;
        }
        if task.progress.question.is_some() && is_idle {
            // No person is told of a question that an agent is to answer, and leaves unanswered.
            return self.overseer(task).is_some_and(|it| {
                let is_stuck = it.progress.need.is_some() || !it.progress.status.is_live();
                !is_stuck && !self.is_in_mid_turn(&it.agent)
            });
        }
        let mut below = self.at_work_under(task).peekable();
        match below.peek() {
            Some(_) => below.any(|other| self.is_at_work(other)),
            None => is_in_wait || task.progress.is_settling,
        }
    }

    /// Whether the agent, or one of its sub-agents, is working just now.
    fn is_busy(&self, id: &AgentId) -> bool {
        let Some(open) = self.agents.get(id).and_then(Agent::activation) else { return false };
        let need = self.task_of(id).and_then(|task| task.progress.need);
        let is_held_up = self.waits_for_site(id, open)
            || matches!(open.phase, Phase::Queued { .. })
            || self.waits_for_room(id)
            || matches!(need, Some(Need::Dialog(_)))
            || open.coding.as_ref().is_some_and(|coding| coding.is_waiting);
        // A pane works on with no slot, and with no host.
        let is_pane = open.coding.as_ref().is_some_and(|coding| coding.in_pane);
        let mut calls = open.round().into_iter().flat_map(|round| &round.calls);
        !is_held_up && (open.has_slot || is_pane && !open.is_blocked())
            || calls.any(|call| match (call.state, &call.intent) {
                (CallState::Delegated(number), Intent::Delegate(to)) => {
                    self.is_busy(&to.agent.instance(number))
                }
                _ => false,
            })
    }

    pub(super) fn enforce_deadlines(&mut self) {
        while let Some((_, task)) = self.tasks.first_deadline().filter(|(due, _)| *due <= self.now)
        {
            let task = task.clone();
            self.update_task(&task.agent, |progress| progress.deadline = None);
            if !self.has_reported(&task.agent) {
                let timeout = volery_spec::Span(task.definition.timeout_ms.unwrap_or_default());
                self.end_task(
                    &task,
                    TaskStatus::TimedOut,
                    format!("It timed out after {timeout}."),
                );
            } else if let Some(running) = self.check_out(&task.agent) {
                running.cancel(Cancellation::TaskEnded);
            }
        }
    }
}
