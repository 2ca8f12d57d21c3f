//! The one limit on handing work on. Tasks and sub-agents form a tree, whose top is a configured
//! agent, a chat or a task of the user's. `limits.max_depth` bounds its levels, and
//! `limits.max_subagents` all that is started in it.

use volery_spec::{AgentId, Limits, ToolError};

use super::Project;
use super::activation::RunningAgent;
use crate::{Agent, Descent};

impl Project {
    /// Checks that the agent may start one more task or sub-agent. `row` may be checked out.
    pub(super) fn may_branch(&self, id: &AgentId, row: &Agent) -> Result<(), ToolError> {
        let Limits { max_depth, max_subagents, .. } = self.spec.limits;
        let root = self.root_of(id, row);
        let descendants = match self.task_of(&root) {
            Some(task) => task.progress.descendants,
            None => self.agents.get(&root).unwrap_or(row).descendants,
        };
        if row.depth() >= max_depth {
            return Err(format!(
                "tasks and sub-agents may be only {max_depth} deep (limits.max_depth); do the work yourself"
            ).into());
        }
        if max_subagents != 0 && descendants >= max_subagents {
            return Err(format!(
                "{max_subagents} tasks and sub-agents have been started for this work \
                 (limits.max_subagents); do the rest yourself"
            )
            .into());
        }
        Ok(())
    }

    /// The top of the agent's tree, which keeps the count.
    fn root_of(&self, id: &AgentId, row: &Agent) -> AgentId {
        let own = row.ancestors().first().unwrap_or(id);
        match (&row.descent, self.task_of(own)) {
            (Descent { starter: Some(starter), .. }, _) => starter.clone(),
            (Descent { depth: 1.., .. }, Some(task)) => self.top_task(task).agent.clone(),
            _ => own.clone(),
        }
    }

    /// Counts a task that the agent has started or reopened.
    pub(super) fn count_branch(&mut self, id: &AgentId) {
        if let Some(root) = self.agents.get(id).map(|row| self.root_of(id, row)) {
            self.count_at(root);
        }
    }

    fn count_at(&mut self, root: AgentId) {
        if root.task().is_some() {
            self.update_task(&root, |progress| progress.descendants += 1);
        } else if let Some(row) = self.agents.get_mut(&root) {
            row.descendants += 1;
            self.unsaved_agents.insert(root);
        }
    }
}

impl RunningAgent<'_> {
    /// Counts a sub-agent that it starts, unless that would pass a limit.
    pub fn branch(&mut self) -> Result<(), ToolError> {
        self.project.may_branch(&self.id, &self.agent)?;
        match self.project.root_of(&self.id, &self.agent) {
            root if root == self.id && root.task().is_none() => self.agent.descendants += 1,
            root => self.project.count_at(root),
        }
        Ok(())
    }
}
