//! Copies of a run. A fork begins as after a crash, and does nothing until a person sets it to work.

use super::Project;
use crate::{EventKind, Fork, Input, Locations, Need, TaskOp, ToolOutcome};

impl Project {
    pub(super) fn forked(&mut self, fork: &Fork) {
        let event = EventKind::Forked { parent: fork.parent.clone(), event: fork.at };
        self.host_ended(event, &ToolOutcome::Unknown);
        self.pause();
        (self.head.is_dormant, self.head.is_off_platforms) = (true, !fork.keeps_platforms);
        self.head.is_config_suspect = fork.is_config_suspect || self.proposal().is_some();
        self.head.declined.take_if(|_| !fork.is_config_suspect);
        self.head.platforms.values_mut().for_each(|platform| platform.fault = None);

        // Resuming a CLI's session would add to the original's conversation, so the fork starts new
        // ones.
        for id in self.agent_ids() {
            let had_pane = self.task_of(&id).is_some_and(|task| {
                task.definition.pane.is_some() && task.progress.started_at.is_some()
            });
            if let Some(agent) = self.agents.get_mut(&id)
                && (agent.cli_session.take().is_some() || had_pane)
            {
                agent.needs_recap = true;
                self.unsaved_agents.insert(id);
            }
        }

        // The branches that work lands on are the original's.
        self.head.queue.batch = None;
        self.stop_landing("This is a fork, and its original may land on the same branch.");
        let plain =
            self.teams().filter(|team| team.backlog.is_none() && team.settings.branch.is_some());
        for team in plain.map(|team| team.id.clone()).collect::<Vec<_>>() {
            self.update_team(&team, |team| team.settings.branch = None);
        }

        self.relocate(&fork.locations);
        for agent in self.tasks().map(|task| task.agent.clone()).collect::<Vec<_>>() {
            self.update_task(&agent, |progress| {
                if matches!(progress.need, Some(Need::Dialog(_))) {
                    progress.need = progress.question.map(Need::Help);
                }
                progress.conversation.iter_mut().for_each(|it| it.cli_session = None);
                // The timeout starts again when the task's engine does, however much later that is.
                (progress.deadline, progress.time_left_ms) = (None, None);
            });
        }
    }

    pub(super) fn relocate(&mut self, locations: &Locations) {
        for (owner, tree) in &locations.worktrees {
            self.put_worktree(owner, tree.clone());
        }
        for id in locations.panes.keys().chain(locations.task_folders.keys()) {
            self.redefine(id, |definition| {
                locations.panes.get(id).iter().for_each(|pane| definition.pane.clone_from(pane));
                locations
                    .task_folders
                    .get(id)
                    .iter()
                    .for_each(|cwd| definition.cwd.clone_from(cwd));
            });
        }
        for (id, cwd) in &locations.team_folders {
            self.update_team(id, |team| team.settings.cwd.clone_from(cwd));
        }
    }

    /// Ends a fork's wait, if a person has asked for work with this input.
    pub(super) fn wake_fork(&mut self, input: &Input) {
        let asks_for_work = matches!(
            input,
            Input::Run { .. }
                | Input::RunUnattended { .. }
                | Input::Start
                | Input::RequestChanges(_)
                | Input::Converse(_)
                | Input::ResumeChat(_)
                | Input::Compact(_)
                | Input::Task {
                    by: None,
                    op: TaskOp::Submit { .. }
                        | TaskOp::Steer { .. }
                        | TaskOp::Continue { .. }
                        | TaskOp::RunBacklog(_)
                        | TaskOp::Resume
                }
        );
        if asks_for_work && std::mem::take(&mut self.head.is_dormant) && self.head.hosted {
            self.settle_again();
        }
    }
}
