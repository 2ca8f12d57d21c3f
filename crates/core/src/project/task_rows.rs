//! The rows of tasks and task teams, indexed so that the cost of a step does not grow with their
//! number.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::{AgentId, TaskId, TeamId};

use super::Project;
use crate::{RowChange, Task, TaskDefinition, TaskProgress, Team, Timestamp};

/// The tasks of each key, by their numbers.
type Groups<K> = BTreeMap<(K, u64), TaskId>;

#[derive(Debug, Default)]
pub(super) struct TaskRows {
    tasks: BTreeMap<TaskId, Task>,
    teams: BTreeMap<TeamId, Team>,
    /// The tasks that are live or being settled, oldest first.
    open: BTreeSet<(u64, TaskId)>,
    /// Those of `open` that have a starter.
    started: BTreeSet<(u64, TaskId)>,
    deadlines: BTreeSet<(Timestamp, TaskId)>,
    /// The tasks whose clock stands still.
    stopped: BTreeSet<TaskId>,
    /// The tasks that have an unanswered question.
    asking: BTreeSet<TaskId>,
    members: Groups<TeamId>,
    children: Groups<TaskId>,
    /// The tasks whose work is on its way to a branch, oldest first.
    landing: BTreeSet<(u64, TaskId)>,
    /// Those of `open` that belong to a team.
    open_members: Groups<TeamId>,
    /// Each backlog's tasks by their names, and by the names that they come after.
    items: BTreeMap<(TeamId, String), TaskId>,
    followers: Groups<(TeamId, String)>,
    backlogs: BTreeSet<TeamId>,
    unsaved_tasks: BTreeSet<TaskId>,
    unsaved_teams: BTreeSet<TeamId>,
}

impl TaskRows {
    pub fn restore(tasks: Vec<Task>, teams: Vec<Team>) -> Self {
        let mut rows = Self::default();
        tasks.into_iter().for_each(|task| rows.put(task));
        teams.into_iter().for_each(|team| rows.put_team(team));
        rows.mark_saved();
        rows
    }

    pub fn put(&mut self, task: Task) {
        let id = task.id.clone();
        if task.progress.is_open() {
            self.open.insert((task.number, id.clone()));
            self.started.extend(task.starter.as_ref().map(|_| (task.number, id.clone())));
            let team = task.definition.team.clone();
            self.open_members.extend(team.map(|team| ((team, task.number), id.clone())));
        }
        self.landing.extend(task.progress.is_on_its_way().then(|| (task.number, id.clone())));
        if let Some((team, entry)) =
            task.definition.team.as_ref().zip(task.definition.item.as_ref())
        {
            self.items.insert((team.clone(), entry.name.clone()), id.clone());
            let key = |name: &String| ((team.clone(), name.clone()), task.number);
            self.followers.extend(entry.after.iter().map(|name| (key(name), id.clone())));
        }
        self.deadlines.extend(task.progress.deadline.map(|due| (due, id.clone())));
        self.stopped.extend(task.progress.time_left_ms.map(|_| id.clone()));
        self.asking.extend(task.progress.question.map(|_| id.clone()));
        self.members
            .extend(task.definition.team.clone().map(|team| ((team, task.number), id.clone())));
        self.children.extend(task.parent.clone().map(|parent| ((parent, task.number), id.clone())));
        self.unsaved_tasks.insert(id.clone());
        self.tasks.insert(id, task);
    }

    pub fn remove(&mut self, id: &str) -> Option<Task> {
        let task = self.tasks.remove(id)?;
        self.open.remove(&(task.number, task.id.clone()));
        self.started.remove(&(task.number, task.id.clone()));
        self.stopped.remove(id);
        self.asking.remove(id);
        if let Some(due) = task.progress.deadline {
            self.deadlines.remove(&(due, task.id.clone()));
        }
        if let Some(team) = task.definition.team.clone() {
            if let Some(entry) = &task.definition.item {
                self.items.remove(&(team.clone(), entry.name.clone()));
                for name in &entry.after {
                    self.followers.remove(&((team.clone(), name.clone()), task.number));
                }
            }
            self.open_members.remove(&(team.clone(), task.number));
            self.members.remove(&(team, task.number));
        }
        self.landing.remove(&(task.number, task.id.clone()));
        if let Some(parent) = task.parent.clone() {
            self.children.remove(&(parent, task.number));
        }
        self.unsaved_tasks.insert(task.id.clone());
        Some(task)
    }

    pub fn put_team(&mut self, team: Team) {
        self.unsaved_teams.insert(team.id.clone());
        self.backlogs.extend(team.backlog.as_ref().map(|_| team.id.clone()));
        self.teams.insert(team.id.clone(), team);
    }

    pub fn remove_team(&mut self, id: &TeamId) -> Option<Team> {
        self.unsaved_teams.insert(id.clone());
        self.backlogs.remove(id);
        self.teams.remove(id)
    }

    pub fn open(&self) -> impl Iterator<Item = &Task> {
        self.open.iter().filter_map(|(_, id)| self.tasks.get(id))
    }

    pub fn started(&self) -> impl Iterator<Item = &Task> {
        self.started.iter().filter_map(|(_, id)| self.tasks.get(id))
    }

    pub fn open_in(&self, team: &TeamId) -> impl Iterator<Item = &Task> {
        self.group(&self.open_members, team.clone())
    }

    pub fn landing(&self) -> impl Iterator<Item = &Task> {
        self.landing.iter().filter_map(|(_, id)| self.tasks.get(id))
    }

    pub fn backlogs(&self) -> impl Iterator<Item = &Team> {
        self.backlogs.iter().filter_map(|id| self.teams.get(id))
    }

    pub fn item(&self, team: &TeamId, name: &str) -> Option<&Task> {
        self.tasks.get(self.items.get(&(team.clone(), name.into()))?)
    }

    pub fn followers(&self, team: &TeamId, name: &str) -> impl Iterator<Item = &Task> {
        self.group(&self.followers, (team.clone(), name.into()))
    }

    /// The tasks that have a clock, whether it runs or stands still.
    pub fn timed(&self) -> impl Iterator<Item = &Task> {
        let ids = self.deadlines.iter().map(|(_, id)| id).chain(&self.stopped);
        ids.filter_map(|id| self.tasks.get(id))
    }

    pub fn asking(&self) -> impl Iterator<Item = &Task> {
        self.asking.iter().filter_map(|id| self.tasks.get(id))
    }

    fn group<'a, K: Ord + Clone>(
        &'a self,
        groups: &'a Groups<K>,
        key: K,
    ) -> impl Iterator<Item = &'a Task> {
        let ids = groups.range((key.clone(), 0)..=(key, u64::MAX));
        ids.filter_map(|(_, id)| self.tasks.get(id))
    }

    pub fn children_of(&self, parent: &TaskId) -> Vec<&Task> {
        self.group(&self.children, parent.clone()).collect()
    }

    pub fn first_deadline(&self) -> Option<(Timestamp, &Task)> {
        self.deadlines.first().and_then(|(due, id)| Some((*due, self.tasks.get(id)?)))
    }

    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        let tasks = self.unsaved_tasks.iter().map(|id| RowChange::Task(id, self.tasks.get(id)));
        tasks.chain(self.unsaved_teams.iter().map(|id| RowChange::Team(id, self.teams.get(id))))
    }

    pub fn mark_saved(&mut self) {
        self.unsaved_tasks.clear();
        self.unsaved_teams.clear();
    }
}

impl Project {
    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.tasks.get(id)
    }

    /// The task that this instance does.
    pub fn task_of(&self, agent: &AgentId) -> Option<&Task> {
        self.task(agent.task()?)
    }

    /// Ordered by id.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.tasks.values()
    }

    pub fn team(&self, id: &str) -> Option<&Team> {
        self.tasks.teams.get(id)
    }

    /// Ordered by id.
    pub fn teams(&self) -> impl Iterator<Item = &Team> {
        self.tasks.teams.values()
    }

    /// Oldest first.
    pub fn members_of(&self, team: &TeamId) -> Vec<&Task> {
        self.tasks.group(&self.tasks.members, team.clone()).collect()
    }

    /// The task that does this item of a backlog.
    pub fn backlog_item(&self, team: &TeamId, name: &str) -> Option<&Task> {
        self.tasks.item(team, name)
    }

    pub(super) fn redefine(&mut self, id: &TaskId, change: impl FnOnce(&mut TaskDefinition)) {
        let Some(mut task) = self.tasks.remove(id.as_str()) else { return };
        change(&mut task.definition);
        self.touched.insert(task.agent.clone());
        self.tasks.put(task);
    }

    /// Does nothing for an agent that does no task.
    pub(super) fn update_task(&mut self, agent: &AgentId, change: impl FnOnce(&mut TaskProgress)) {
        let Some(mut task) = agent.task().and_then(|id| self.tasks.remove(id)) else { return };
        let held_up = task.progress.holds_up_followers();
        change(&mut task.progress);
        if task.definition.worktree && task.progress.holds_up_followers() != held_up {
            let followers =
                self.tasks.open().filter(|other| other.definition.from.contains(&task.id));
            self.touched.extend(followers.map(|other| other.agent.clone()));
        }
        self.touched.insert(agent.clone());
        self.tasks.put(task);
    }
}
