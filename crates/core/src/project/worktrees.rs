//! When an agent's worktree is made and committed. The host does both.

use volery_spec::{AgentId, Position, StepFailure, Workspace};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{ActivationId, Agent, Effect, EventKind, Phase, Role, Task, TaskStatus, Worktree};

impl Project {
    /// The worktree of a task's instance, or the one that a configured agent shares with its instances.
    pub fn worktree_of(&self, agent: &AgentId) -> Option<&Worktree> {
        match agent.task() {
            Some(task) => self.task(task)?.progress.tree.as_ref(),
            None => self.head.worktrees.get(&agent.base()),
        }
    }

    pub(super) fn put_worktree(&mut self, agent: &AgentId, tree: Worktree) {
        match agent.task() {
            Some(_) => self.update_task(agent, |progress| progress.tree = Some(tree)),
            None => drop(self.head.worktrees.insert(agent.base(), tree)),
        }
    }

    pub(super) fn merged(&mut self, owner: &AgentId, into: &str) -> Result<(), Refusal> {
        let tree = self.worktree_of(owner).cloned().ok_or(Refusal::Stale)?;
        self.put_worktree(owner, Worktree { merged_into: Some(into.into()), ..tree });
        self.emit(Some(owner), EventKind::WorktreeMerged { into: into.into() });
        Ok(())
    }

    /// Returns why a task cannot start from the tasks that it has waited for. A reviewer or a
    /// finisher can start if at least one of them completed.
    pub(super) fn lost_source(&self, agent: &AgentId) -> Option<String> {
        let definition = &self.task_of(agent).filter(|it| it.progress.tree.is_none())?.definition;
        let sources = definition.from.iter().filter_map(|id| self.task(id.as_str()));
        let (completed, lost): (Vec<_>, Vec<_>) =
            sources.partition(|source| source.progress.status == TaskStatus::Completed);
        let takes_any =
            matches!(definition.position, Some(Position::Reviewer | Position::Finisher));
        let lost = lost.first().filter(|_| !takes_any || completed.is_empty())?;
        Some(format!("it was to start from {}, which is {}", lost.id, lost.progress.status))
    }

    pub(super) fn is_preparing(&self, agent: &AgentId, id: ActivationId) -> bool {
        let activation = self.agents.get(agent).and_then(Agent::activation);
        activation.is_some_and(|open| open.id == id && open.phase == Phase::Preparing)
    }

    pub(super) fn preparing(
        &mut self,
        agent: &AgentId,
        id: ActivationId,
    ) -> Result<RunningAgent<'_>, Refusal> {
        if self.is_preparing(agent, id) { self.check_out(agent) } else { None }
            .ok_or(Refusal::Stale)
    }
}

impl RunningAgent<'_> {
    pub fn needs_preparing(&self) -> bool {
        let member = || self.project.spec.member(self.id.as_str());
        match self.project.task_of(&self.id) {
            Some(Task { definition, progress, .. }) if definition.worktree => {
                progress.tree.is_none() || progress.must_prepare
            }
            Some(Task { definition, progress, .. }) => {
                definition.has_baseline
                    && progress.started_at.is_none()
                    && !self.activation.is_prepared
            }
            None => {
                let needs_work = match member().map(|member| member.entry.workspace) {
                    Some(Workspace::Worktree) => true,
                    Some(Workspace::Private) => !self.project.spec.backend.setup.is_empty(),
                    Some(Workspace::Project) | None => false,
                };
                needs_work && !self.activation.is_prepared
                    || self.project.must_prepare_report_checks(&self.id)
            }
        }
    }

    pub fn prepare(&mut self) {
        self.activation.phase = Phase::Preparing;
        let effect = Effect::Prepare { agent: self.id.clone(), activation: self.activation.id };
        self.project.decision.effects.push(effect);
    }

    pub fn prepared(mut self, tree: &Result<Option<Worktree>, StepFailure>) {
        let tree = match tree {
            Ok(tree) => tree,
            Err(error) => return self.fail(error.to_string()),
        };
        self.project.head.report_checks.is_prepared |=
            self.project.must_prepare_report_checks(&self.id);
        let known = self.project.worktree_of(&self.id).cloned();
        match (tree, known) {
            (Some(tree), Some(known)) if self.agent.role == Role::Task => {
                let Worktree { changes, merged_into, landing, .. } = known;
                let again = Worktree { changes, merged_into, landing, ..tree.clone() };
                self.project.put_worktree(&self.id, again);
                self.project.update_task(&self.id, |progress| progress.must_prepare = false);
            }
            (Some(tree), known) if known.as_ref().is_none_or(|it| it.base != tree.base) => {
                self.project.put_worktree(&self.id, tree.clone());
                self.emit(EventKind::WorktreeCreated { branch: tree.branch.clone() });
            }
            _ => {}
        }
        (self.activation.is_prepared, self.activation.phase) = (true, Phase::Ready);
        self.advance();
    }

    /// Commits a configured agent's worktree. A task's worktree is committed when the task is
    /// settled.
    pub fn commit_worktree(&mut self) {
        if self.activation.is_prepared && self.agent.role != Role::Task {
            // What this activation added has not been merged yet.
            if let Some(tree) = self.project.head.worktrees.get_mut(&self.id.base()) {
                tree.merged_into = None;
            }
            self.project.decision.effects.push(Effect::Commit { agent: self.id.base() });
        }
    }
}
