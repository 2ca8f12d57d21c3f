//! Consent that goes beyond one request: what each approval offers, and what a chat or task keeps.

use volery_spec::{AgentId, GrantScope, Tool};

use super::Project;
use super::activation::RunningAgent;
use crate::{Agent, Approval, CallFacts, Grant, GrantExtent, Role, Subject};

impl Project {
    /// What a person is offered besides allowing it once and denying it, narrowest first. Every
    /// front end shows these.
    pub fn offers(&self, approval: &Approval) -> Vec<GrantExtent> {
        match &approval.subject {
            Subject::Call { kind, .. } if !kind.is_for_whole_tool() && kind.scopes.is_empty() => {
                Vec::new()
            }
            _ => self.extents(approval),
        }
    }

    /// As `offers`, also where the grant would cover no later call.
    pub(super) fn extents(&self, approval: &Approval) -> Vec<GrantExtent> {
        match &approval.subject {
            Subject::Call { agent, .. } => match extent_of(self.top_id(agent)) {
                GrantExtent::Run => Vec::new(),
                own => vec![own],
            },
            Subject::Site { agent, .. } => {
                vec![extent_of(self.top_id(agent)), GrantExtent::Project]
            }
            Subject::Config(_) | Subject::Sender(_) => Vec::new(),
        }
    }

    /// Whether its calls can be allowed for the chat or task that it works for.
    pub fn keeps_grants(&self, agent: &AgentId) -> bool {
        self.top_id(agent).is_instance()
    }

    /// The agent at the top of its tree, which is itself unless it is a sub-agent.
    pub(super) fn top_id<'a>(&'a self, agent: &'a AgentId) -> &'a AgentId {
        self.agents.get(agent).and_then(|row| row.ancestors().first()).unwrap_or(agent)
    }

    /// Keeps the consent to a call for its chat or task. Returns the other open approvals that are
    /// now covered.
    pub(super) fn grant(&mut self, approval: &Approval) -> Vec<Approval> {
        let Subject::Call { agent, kind, .. } = &approval.subject else { return Vec::new() };
        let top = self.top_id(agent).clone();
        if let Some(Agent { role: Role::Chat { grants, .. }, .. }) = self.agents.get_mut(&top) {
            grants.push(kind.clone());
            self.unsaved_agents.insert(top.clone());
        }
        self.update_task(&top, |progress| progress.grants.push(kind.clone()));
        let is_covered = |open: &&Approval| match &open.subject {
            Subject::Call { agent, kind, .. } if open.id != approval.id => {
                *self.top_id(agent) == top && kind.is_covered_by(self.grants_of(&top, None))
            }
            _ => false,
        };
        self.approvals.values().filter(is_covered).cloned().collect()
    }

    /// `checked_out` is the row to read if `top` itself is checked out.
    fn grants_of<'a>(&'a self, top: &AgentId, checked_out: Option<&'a Agent>) -> &'a [Grant] {
        match self.agents.get(top).or(checked_out).map(|row| &row.role) {
            Some(Role::Chat { grants, .. }) => grants,
            _ => self.task_of(top).map_or(&[], |task| &task.progress.grants),
        }
    }
}

/// The piece of work that an agent at the top of its tree stands for.
fn extent_of(top: &AgentId) -> GrantExtent {
    match top {
        _ if top.task().is_some() => GrantExtent::Task,
        _ if top.is_instance() => GrantExtent::Chat,
        _ => GrantExtent::Run,
    }
}

impl Grant {
    /// Whether it covers every call of its tool, because the tool has no command, path or host to
    /// narrow it by.
    pub fn is_for_whole_tool(&self) -> bool {
        self.tool.topic().is_none()
    }

    /// Consent counts only for calls that ask for the same reasons and leave the sandbox in the same way.
    fn is_covered_by(&self, grants: &[Self]) -> bool {
        let writes =
            |it: &Self| matches!(it.tool.builtin(), Some(Tool::FileWrite | Tool::FilePatch));
        let is_alike = |grant: &&Self| {
            (grant.tool == self.tool || writes(grant) && writes(self))
                && (grant.escape, &grant.rule) == (self.escape, &self.rule)
        };
        let alike = || grants.iter().filter(is_alike);
        let has = |scope: &GrantScope| alike().any(|grant| grant.scopes.contains(scope));
        match self.is_for_whole_tool() {
            true => alike().next().is_some(),
            false => !self.scopes.is_empty() && self.scopes.iter().all(has),
        }
    }
}

impl RunningAgent<'_> {
    pub fn top_id(&self) -> &AgentId {
        self.agent.ancestors().first().unwrap_or(&self.id)
    }

    /// Describes a call that needs approval.
    pub fn kind_of(&self, facts: &CallFacts, rule: Option<String>, might_be_denied: bool) -> Grant {
        let keeps_grants = self.project.keeps_grants(self.top_id());
        Grant {
            tool: facts.tool.clone(),
            escape: facts.escape,
            rule,
            might_be_denied,
            scopes: if keeps_grants { facts.scopes(might_be_denied) } else { Vec::new() },
            new_site: facts.new_site(),
        }
    }

    pub fn is_granted(&self, kind: &Grant) -> bool {
        kind.is_covered_by(self.project.grants_of(self.top_id(), Some(&self.agent)))
    }
}
