//! A task's deadline. This is its timeout, or once it has reported, the end of the grace period for
//! its turn.

use volery_spec::AgentId;

use super::Project;
use crate::{Cancellation, EventKind, Task, TaskStatus};

impl Project {
    /// Starts the timeout when the task's engine begins, or begins again after the task was
    /// blocked.
    pub(super) fn start_clock(&mut self, agent: &AgentId) {
        if self.has_reported(agent) {
            return;
        }
        let is_off =
            |task: &&Task| task.progress.deadline.is_none() && task.definition.timeout_ms.is_some();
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
