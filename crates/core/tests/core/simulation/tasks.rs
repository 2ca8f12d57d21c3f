//! What people and agents ask of tasks and teams, and how worktrees and checks turn out.

use volery_core::*;
use volery_spec::{Position, TaskId, TaskPriority};

use super::host::{Host, owner};
use crate::harness::TEXT;
use crate::task_harness::*;

impl Host {
    pub fn task_op(&mut self) -> Input {
        let rng = &mut self.world.rng;
        let at_work = self.in_flight.iter().filter(|it| !matches!(it, Effect::Settle { .. }));
        let askers: Vec<TaskId> = at_work
            .filter_map(|effect| Some(owner(&self.project, effect).task()?.into()))
            .collect();
        let by = rng.choice(askers).filter(|_| rng.u8(..3) > 0);
        let tasks: Vec<&Task> = self.project.tasks().collect();
        let number = self.project.head().last_ids.instance;
        let target = rng.choice(tasks.iter().rev().take(5).collect::<Vec<_>>());
        let op = match (rng.u8(..40), target.map(|task| task.id.clone())) {
            (roll, _) if roll == 0 || self.project.teams().next().is_none() => {
                let settings = TeamSettings {
                    strategy: rng.bool().then(|| "plan".into()),
                    checks: vec!["test".into(); rng.usize(..3)],
                    requires_reviewer: rng.u8(..4) == 0,
                    ..TeamSettings::default()
                };
                let id = format!("tm_{number}").as_str().into();
                TaskOp::CreateTeam { id, settings: Box::new(settings) }
            }
            (1..8, Some(task)) => steer(task.as_str()),
            (8, Some(task)) => TaskOp::Cancel(task),
            (9..11, Some(task)) => TaskOp::Forget(task),
            (11..21, Some(task)) => {
                let kinds = ["completed", "completed", "failed", "blocked", "help_requested"];
                let task = by.as_ref().unwrap_or(&task).as_str();
                match rng.u8(..8) {
                    0 => review(task, ReviewVerdict::RequestChanges),
                    1..3 => review(task, ReviewVerdict::Approve),
                    _ => report(task, rng.choice(kinds).unwrap()),
                }
            }
            (21..24, _) => TaskOp::Waiting(rng.bool()),
            (24, _) => TaskOp::Resume,
            (25, Some(task)) => {
                return Input::Interrupt(self.project.known_task(&task).unwrap().agent.clone());
            }
            _ => {
                let teams: Vec<&Team> = self.project.teams().collect();
                let team = rng.choice(teams).filter(|_| rng.u8(..4) > 0).map(|it| it.id.clone());
                let positions = [Position::Coordinator, Position::Worker, Position::Reviewer];
                let position = team.as_ref().map(|team| match self.project.coordinator_of(team) {
                    None => Position::Coordinator,
                    Some(_) => positions[rng.usize(..3)],
                });
                let sources =
                    tasks.iter().filter(|task| task.definition.worktree && rng.u8(..4) == 0);
                let from: Vec<TaskId> = sources.map(|task| task.id.clone()).collect();
                let engine = [built_in(), cli(), cli(), pane()][rng.usize(..4)].clone();
                let definition = TaskDefinition {
                    role: rng.bool().then(|| "a".into()),
                    worktree: !from.is_empty() || rng.bool(),
                    from,
                    has_baseline: rng.u8(..4) == 0,
                    may_delegate: position == Some(Position::Coordinator) || rng.u8(..4) == 0,
                    unattended: engine.pane.is_none() && number.is_multiple_of(3),
                    team,
                    position,
                    priority: rng.choice([TaskPriority::High, TaskPriority::Low]).unwrap(),
                    timeout_ms: (rng.u8(..3) == 0).then(|| rng.u64(1..10_000)),
                    ..engine
                };
                submit(&format!("t_{number:03}"), definition)
            }
        };
        Input::Task { by, op }
    }

    pub fn groundwork(&mut self, effect: Effect, is_tame: bool) -> Input {
        let rng = &mut self.world.rng;
        let outcome = if is_tame || rng.u8(..8) > 0 { Ok(()) } else { Err("git failed".into()) };
        match effect {
            Effect::Prepare { agent, activation } => {
                let has_tree = self.project.task_of(&agent).is_none_or(|it| it.definition.worktree);
                let tree = outcome.map(|()| has_tree.then(Worktree::default));
                Input::Prepared { agent, activation, tree }
            }
            Effect::Settle { task, settlement } => {
                let tree =
                    self.project.task(task.as_str()).and_then(|it| it.progress.tree.as_ref());
                let commit = CommittedChanges { commit: settlement.to_string(), files: TEXT };
                let changes = tree.map(|_| outcome.map(|()| commit));
                let are_due = !self.project.checks_due(&task).is_empty();
                let checks = (are_due && !matches!(changes, Some(Err(_))))
                    .then(|| Checks { passed: is_tame || rng.u8(..3) == 0, output: TEXT });
                settled(task, settlement, changes, checks)
            }
            _ => unreachable!("it has no result"),
        }
    }
}
