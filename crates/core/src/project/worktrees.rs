//! When an agent's worktree is made and committed. The driver does both.

use volery_spec::{AgentId, Workspace};

use super::activation::Work;
use super::{Effect, Project, Refusal};
use crate::*;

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

    pub(super) fn is_preparing(&self, agent: &AgentId, id: ActivationId) -> bool {
        let activation = self.agents.get(agent).and_then(Agent::activation);
        activation.is_some_and(|open| open.id == id && open.phase == Phase::Preparing)
    }

    pub(super) fn preparing(
        &mut self,
        agent: &AgentId,
        id: ActivationId,
    ) -> Result<Work<'_>, Refusal> {
        if self.is_preparing(agent, id) { self.check_out(agent) } else { None }
            .ok_or(Refusal::Stale)
    }
}

impl Work<'_> {
    pub fn needs_worktree(&self) -> bool {
        let member = || self.project.spec.member(self.id.as_str());
        match self.project.task_of(&self.id) {
            Some(task) => task.order.worktree && task.progress.tree.is_none(),
            None => {
                !self.activation.is_prepared
                    && member().is_some_and(|member| member.entry.workspace == Workspace::Worktree)
            }
        }
    }

    pub fn prepare_worktree(&mut self) {
        self.activation.phase = Phase::Preparing;
        let effect = Effect::Prepare { agent: self.id.clone(), activation: self.activation.id };
        self.project.decision.effects.push(effect);
    }

    pub fn prepared(mut self, tree: &Result<Worktree, String>) {
        let tree = match tree {
            Ok(tree) => tree,
            Err(error) => return self.fail(error.clone()),
        };
        if self.project.worktree_of(&self.id).is_none_or(|known| known.base != tree.base) {
            self.project.put_worktree(&self.id, tree.clone());
            self.emit(EventKind::WorktreeCreated { branch: tree.branch.clone() });
        }
        (self.activation.is_prepared, self.activation.phase) = (true, Phase::Ready);
        self.advance();
    }

    /// A task's is committed when it is settled.
    pub fn commit_worktree(&mut self) {
        if self.activation.is_prepared && self.agent.role != Role::Task {
            // What this activation added is not in the checkout.
            if let Some(tree) = self.project.head.worktrees.get_mut(&self.id.base()) {
                tree.merged_into = None;
            }
            self.project.decision.effects.push(Effect::Commit { agent: self.id.base() });
        }
    }
}
