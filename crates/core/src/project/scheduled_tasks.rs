//! Schedules that start a task. The core fires them, and the host then defines the task.

use volery_spec::{StepFailure, TaskId};

use super::{Project, Refusal};
use crate::{ContentId, EventKind, Schedule, ScheduleId, ScheduledTask, Starter, TaskDefinition};

impl Project {
    /// Returns whether the firing counts. It is skipped while the last task has not ended, so that
    /// tasks do not pile up.
    pub(super) fn fire_task(&mut self, id: ScheduleId, scheduled: &mut ScheduledTask) -> bool {
        let last = scheduled.last.as_ref().and_then(|task| self.task(task.as_str()));
        let Some(last) = last.filter(|task| !task.progress.status.is_final()) else {
            scheduled.is_due = true;
            return true;
        };
        let text = format!(
            "Schedule {id} starts no task this time, because its last one, {}, is {}.",
            last.id, last.progress.status
        );
        self.emit(None, EventKind::Notice { text });
        false
    }

    /// The schedules whose task the host must define, each with its request.
    pub fn needs_scheduled_task(&self) -> impl Iterator<Item = (ScheduleId, ContentId)> {
        self.schedules().filter_map(|schedule| {
            Some((schedule.id, schedule.task.as_ref().filter(|it| it.is_due)?.request))
        })
    }

    pub(super) fn start_scheduled_task(
        &mut self,
        id: ScheduleId,
        task: &Result<(TaskId, Box<TaskDefinition>), StepFailure>,
    ) -> Result<(), Refusal> {
        let schedule = self.agenda.schedules.get(id).cloned().ok_or(Refusal::Stale)?;
        let mut scheduled = schedule.task.clone().filter(|it| it.is_due).ok_or(Refusal::Stale)?;
        scheduled.is_due = false;
        match task {
            Ok((task, definition)) => {
                self.add_task(None, task, definition);
                if let Some(mut row) = self.tasks.remove(task.as_str()) {
                    row.starter = Some(Starter::Schedule(id));
                    self.tasks.put(row);
                }
                scheduled.last = Some(task.clone());
            }
            Err(why) => {
                let text = format!("Schedule {id} could not start its task: {why}");
                self.emit(None, EventKind::Notice { text });
            }
        }
        self.agenda.schedules.put(id, Schedule { task: Some(scheduled), ..schedule });
        Ok(())
    }
}
