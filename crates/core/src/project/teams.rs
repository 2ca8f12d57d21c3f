//! Task teams: who may join and write on the blackboard, and what must hold before a coordinator
//! completes.

use volery_spec::{Position, TaskId, TeamId, ToolError};

use super::{Project, Refusal};
use crate::{EventKind, Task, TaskDefinition, TaskReport, TaskStatus, Team, TeamSettings};

impl Task {
    pub(super) fn holds(&self, position: Position) -> bool {
        self.definition.position == Some(position)
    }
}

impl Project {
    pub fn known_team(&self, id: &TeamId) -> Result<&Team, Refusal> {
        self.team(id.as_str()).ok_or_else(|| Refusal::UnknownTeam(id.clone()))
    }

    /// An agent reaches its own team, and those that it created.
    fn reachable_team(&self, by: Option<&Task>, id: &TeamId) -> Result<&Team, Refusal> {
        let team = self.known_team(id)?;
        let is_own = |asker: &Task| {
            asker.definition.team.as_ref() == Some(id) || team.parent.as_ref() == Some(&asker.id)
        };
        match by.is_none_or(is_own) {
            true => Ok(team),
            false => Err(Refusal::Forbidden(format!("{id} is not your team"))),
        }
    }

    pub(super) fn create_team(
        &mut self,
        by: Option<&Task>,
        id: &TeamId,
        settings: &TeamSettings,
    ) -> Result<(), Refusal> {
        by.map(|asker| self.may_delegate(&asker.agent)).transpose()?;
        self.head.last_ids.instance += 1;
        self.tasks.put_team(Team {
            id: id.clone(),
            number: self.head.last_ids.instance,
            parent: by.map(|asker| asker.id.clone()),
            settings: settings.clone(),
            created_at: self.now,
            started_at: None,
            completed_at: None,
            backlog: None,
        });
        self.emit(None, EventKind::TeamCreated { team: id.clone() });
        Ok(())
    }

    pub(super) fn may_join(
        &self,
        by: Option<&Task>,
        id: &TeamId,
        position: Option<Position>,
    ) -> Result<(), Refusal> {
        self.reachable_team(by, id)?;
        let is_member = by.is_some_and(|asker| asker.definition.team.as_ref() == Some(id));
        match self.coordinator_of(id).filter(|task| !task.progress.status.is_final()) {
            Some(other) if position == Some(Position::Coordinator) => {
                Err(Refusal::NotNow(format!("{id} has a coordinator already: {}", other.id)))
            }
            // The member and its new coordinator would each control the other, and each wait for
            // the other.
            None if is_member && position == Some(Position::Coordinator) => {
                Err(Refusal::Forbidden("you may not give your own team a coordinator".into()))
            }
            _ => Ok(()),
        }
    }

    /// The team's latest coordinator.
    pub fn coordinator_of(&self, team: &TeamId) -> Option<&Task> {
        self.members_of(team).into_iter().rfind(|task| task.holds(Position::Coordinator))
    }

    /// Adds an entry to the blackboard. An agent's entry is always attributed to its own task,
    /// whichever task it names.
    pub(super) fn note(
        &mut self,
        by: Option<&Task>,
        team: &TeamId,
        (task, position): (Option<&TaskId>, Option<Position>),
        report: &TaskReport,
    ) -> Result<(), Refusal> {
        self.reachable_team(by, team)?;
        let author = by.map(Ok).or_else(|| task.map(|id| self.known_task(id))).transpose()?;
        let position = author.map_or(position, |author| author.definition.position);
        let (agent, task) = author.map(|author| (author.agent.clone(), author.id.clone())).unzip();
        self.emit(
            agent.as_ref(),
            EventKind::TeamNoted { team: team.clone(), task, position, report: report.clone() },
        );
        Ok(())
    }

    pub(super) fn forget_team(&mut self, by: Option<&Task>, id: &TeamId) -> Result<(), Refusal> {
        self.reachable_team(by, id)?;
        if !self.members_of(id).is_empty() {
            return Err(Refusal::NotNow(format!("{id} still has tasks; clean those up first")));
        }
        self.tasks.remove_team(id);
        self.emit(None, EventKind::TeamForgotten { team: id.clone() });
        Ok(())
    }

    pub(super) fn update_team(&mut self, id: &TeamId, change: impl FnOnce(&mut Team)) {
        if let Some(mut team) = self.tasks.remove_team(id) {
            change(&mut team);
            self.tasks.put_team(team);
        }
    }

    pub(super) fn start_team(&mut self, id: &TeamId) {
        if self.team(id.as_str()).is_some_and(|team| team.started_at.is_none()) {
            let now = self.now;
            self.update_team(id, |team| team.started_at = Some(now));
            self.emit(None, EventKind::TeamStarted { team: id.clone() });
        }
    }

    /// A strategy's team is complete when its coordinator is; any other, when all its tasks have ended.
    pub(super) fn complete_team_if_done(&mut self, id: &TeamId) {
        let Some(team) = self.team(id.as_str()).filter(|team| team.completed_at.is_none()) else {
            return;
        };
        let is_done = match team.settings.strategy {
            _ if team.backlog.is_some() => false,
            Some(_) => self
                .coordinator_of(id)
                .is_some_and(|task| task.progress.status == TaskStatus::Completed),
            None => self.members_of(id).iter().all(|task| task.progress.status.is_final()),
        };
        if is_done {
            let now = self.now;
            self.update_team(id, |team| team.completed_at = Some(now));
            self.emit(None, EventKind::TeamCompleted { team: id.clone() });
        }
    }

    /// The settings of the team that the task coordinates.
    pub fn settings_led_by(&self, task: &Task) -> Option<&TeamSettings> {
        let team = task.definition.team.as_ref().filter(|_| task.holds(Position::Coordinator))?;
        Some(&self.team(team.as_str())?.settings)
    }

    /// All the checks that the task's work must pass.
    pub fn checks_of(&self, task: &Task) -> Vec<String> {
        let TaskDefinition { checks, own_checks, team, item, .. } = &task.definition;
        let team = team.as_ref().and_then(|id| self.team(id.as_str()));
        let answers_for_team = item.is_some() || task.holds(Position::Coordinator);
        let shared =
            team.filter(|_| answers_for_team).into_iter().flat_map(|it| &it.settings.checks);
        let mut all: Vec<String> = shared.chain(checks).cloned().collect();
        all.extend(own_checks.iter().filter(|it| !all.contains(it)).cloned().collect::<Vec<_>>());
        all
    }

    /// The checks that the task's claim to be complete waits for.
    pub fn checks_due(&self, id: &TaskId) -> Vec<String> {
        let task = self
            .task(id.as_str())
            .filter(|task| task.progress.claim == Some(TaskStatus::Completed));
        task.map(|task| self.checks_of(task)).unwrap_or_default()
    }

    pub(super) fn is_being_checked(&self, task: &Task) -> bool {
        task.progress.is_settling && !self.checks_due(&task.id).is_empty()
    }

    /// Whether its team's checks or review are still to cover its work.
    pub(super) fn awaits_checks_or_review(&self, task: &Task) -> bool {
        let team = task.definition.team.as_ref().and_then(|id| self.team(id.as_str()));
        team.is_some_and(|Team { settings, completed_at, .. }| {
            completed_at.is_none() && (settings.requires_reviewer || !settings.checks.is_empty())
        })
    }

    pub(super) fn may_skip_checks(&self, task: &Task) -> bool {
        self.settings_led_by(task).is_some_and(|settings| settings.may_skip_checks)
    }

    /// Checks that the task may complete. The error tells the agent what it must do first.
    pub(super) fn may_complete(&self, task: &Task) -> Result<(), ToolError> {
        let live: Vec<&str> = self.at_work_under(task).map(|other| other.id.as_str()).collect();
        if !live.is_empty() {
            return Err(format!(
                "not complete, because {} of yours has not ended. Wait or cancel, then report again",
                live.join(", ")
            ).into());
        }
        Ok(self.approving_review(task).map(drop).map_err(|lack| {
            format!(
                "not complete, because {lack}. Submit a task with position `reviewer` once the work \
                 is done, and report again when its verdict is `approve`. If that cannot be had, \
                 report `failed` or `blocked`"
            )
        })?)
    }
}
