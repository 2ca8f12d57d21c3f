//! Sorts a project's tasks by what they ask of a person. It reads no task's text, so every page can
//! afford it.

use std::collections::HashMap;

use volery_core::{LandingStage, Project, Task, TaskStatus, Team};
use volery_project::{Error, NeedKind, NeedView, View};
use volery_spec::TaskId;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TaskGroup {
    /// It waits for an answer, or has failed.
    NeedsYou,
    /// Its agent is at work, or its work is being reviewed or merged.
    AtWork,
    Queued,
    Ended,
}

pub struct Workload<'a> {
    project: &'a Project,
    needs: HashMap<&'a TaskId, NeedView>,
}

impl<'a> Workload<'a> {
    pub fn read(view: &View, project: &'a Project) -> Result<Self, Error> {
        let (blockers, mut needs) = (view.blockers()?, HashMap::new());
        for task in project.tasks().filter(|task| !task.progress.status.is_final()) {
            needs.extend(view.need(task, &blockers)?.map(|need| (&task.id, need)));
        }
        Ok(Self { project, needs })
    }

    /// The answer that the task waits for. One that its backlog holds up waits for none of its own.
    pub fn need(&self, task: &Task) -> Option<&NeedView> {
        self.needs.get(&task.id).filter(|need| need.kind != NeedKind::Backlog)
    }

    pub fn stuck(&self) -> impl Iterator<Item = (&'a Task, &NeedView)> {
        self.project.tasks().filter_map(|task| Some((task, self.need(task)?)))
    }

    /// The tasks that have not ended, without those that their backlog holds up.
    pub fn under_way(&self) -> impl Iterator<Item = &'a Task> {
        self.project.tasks().filter(|task| {
            let is_held_up = self.needs.contains_key(&task.id) && self.need(task).is_none();
            task.progress.status.is_live() && !is_held_up
        })
    }

    pub fn backlog_of(&self, task: &Task) -> Option<&'a Team> {
        let team = self.project.team(task.definition.team.as_ref()?.as_str());
        team.filter(|team| team.backlog.is_some())
    }

    /// Whether it ended badly, and is the user's to deal with. A part that a task handed out is that
    /// task's, and a backlog answers for its reviews and for the tasks that it has replaced.
    pub fn has_failed(&self, task: &Task) -> bool {
        let Task { definition, progress, .. } = task;
        let is_users = match self.backlog_of(task) {
            Some(_) => definition.item.is_some(),
            None => task.parent.is_none(),
        };
        let is_merged = progress.tree.as_ref().is_some_and(|tree| tree.merged_into.is_some());
        let is_refused =
            progress.landing().is_some_and(|it| matches!(it.stage, LandingStage::Refused(_)));
        match progress.status {
            TaskStatus::Failed | TaskStatus::TimedOut => is_users && !is_merged,
            TaskStatus::Completed => is_users && is_refused,
            TaskStatus::Blocked => definition.item.is_some(),
            TaskStatus::Queued | TaskStatus::Running | TaskStatus::Cancelled => false,
        }
    }

    pub fn group(&self, task: &Task) -> TaskGroup {
        match task.progress.status {
            _ if self.need(task).is_some() || self.has_failed(task) => TaskGroup::NeedsYou,
            TaskStatus::Queued => TaskGroup::Queued,
            _ if task.progress.is_open() || task.progress.is_landing() => TaskGroup::AtWork,
            _ => TaskGroup::Ended,
        }
    }

    pub fn in_group(&self, group: TaskGroup) -> impl Iterator<Item = &'a Task> {
        self.project.tasks().filter(move |task| self.group(task) == group)
    }
}
