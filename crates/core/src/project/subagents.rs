//! Sub-agents: a call that a fresh instance of another agent answers.
//!
//! The parent's call stays open, and holds no slot, until the child ends. Both are ordinary open
//! activations, so a crash resumes them. Cancelling the parent dismisses its whole tree.

use volery_spec::{AgentId, Member, Priority, Spec, Tool, ToolError, ToolName};

use super::Project;
use super::activation::RunningAgent;
use super::deferred::DeferredOp;
use crate::{
    Agent, CallId, Cancellation, Cause, Delegation, EventKind, InheritedContext, Role,
    SubagentOrigin, ToolOutcome,
};

impl Agent {
    /// An agent's own tools do not bind its sub-agents and tasks; its `subagent_tools` do.
    pub fn may_use(&self, id: &AgentId, tool: &ToolName, spec: &Spec) -> bool {
        let suits_its_role = match (&self.role, tool.builtin()) {
            (_, Some(Tool::McpSearch)) => {
                return spec.member(id.as_str()).is_some_and(|it| spec.lets_search(it.entry));
            }
            (Role::Chat { .. }, Some(Tool::Submit))
            | (Role::Sub(_) | Role::Task, Some(Tool::Submit | Tool::Send | Tool::Wait)) => false,
            (Role::Sub(_) | Role::Task | Role::Chat { opened_by: Some(_), .. }, Some(tool))
                if tool.is_for_agenda() =>
            {
                false
            }
            (Role::Task, None) if tool.is_for_tasks() => return true,
            (Role::Sub(_), None) if tool.is_for_tasks() => false,
            (_, Some(Tool::Task)) => self.depth() < spec.limits.max_depth,
            _ => true,
        };
        let lets = |ancestor: &AgentId| {
            let ceiling = spec
                .member(ancestor.as_str())
                .and_then(|member| member.entry.subagent_tools.as_ref());
            ceiling.is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(tool)))
        };
        // A file that nobody listed must not give a right that its parent lacks.
        let lineage = self.ancestors().iter().chain([id]).filter_map(|id| spec.member(id.as_str()));
        let is_inherited = |(parent, child): (Member<'_>, Member<'_>)| {
            !child.entry.discovered
                || parent.entry.subagents.contains(&child.id)
                || spec.grants(parent.entry, tool.clone())
        };
        suits_its_role
            && lineage.clone().zip(lineage.skip(1)).all(is_inherited)
            && spec.member(id.as_str()).is_some_and(|member| match self.role {
                Role::Task => spec.grants_to_own_loop(member.entry, tool.clone()),
                _ => spec.grants(member.entry, tool.clone()),
            })
            && self.descent.starter.iter().chain(self.ancestors()).all(lets)
    }
}

impl Project {
    /// The agent at the top of its tree, which is itself unless it is a sub-agent.
    pub(super) fn top_of<'a>(&'a self, agent: &'a Agent) -> Option<&'a Agent> {
        agent.ancestors().first().map_or(Some(agent), |top| self.agents.get(top))
    }

    /// The sub-agents at work below a chat or a configured agent, at any depth.
    pub fn subagents_of<'a>(&'a self, top: &'a AgentId) -> impl Iterator<Item = &'a AgentId> {
        let below =
            self.agents.iter().filter(move |(_, agent)| agent.ancestors().first() == Some(top));
        below.map(|(id, _)| id)
    }

    /// Ends a sub-agent, whether or not it has begun.
    pub(super) fn dismiss(&mut self, id: &AgentId) {
        let Some(Role::Sub(lineage)) = self.agents.get(id).map(|agent| agent.role.clone()) else {
            return;
        };
        if let Some(running) = self.check_out(id) {
            return running.cancel(Cancellation::Dismissed);
        }
        for signal in self.inboxes.clear(id) {
            self.emit(Some(id), EventKind::SignalWithdrawn { signal: signal.id });
        }
        self.deferred.extend(lineage.report(ToolOutcome::NotStarted));
        self.remove_agent(id);
    }
}

impl SubagentOrigin {
    fn report(&self, outcome: ToolOutcome) -> Option<DeferredOp> {
        Some(DeferredOp::Report {
            parent: self.ancestors.last()?.clone(),
            call: self.call,
            outcome,
        })
    }
}

impl RunningAgent<'_> {
    /// Starts a sub-agent, and returns its number.
    pub fn delegate(&mut self, call: CallId, to: Delegation) -> Result<u64, ToolError> {
        let spec = self.project.spec.clone();
        let own = spec.member(self.id.as_str()).ok_or("you are no longer in the configuration")?;
        let is_allowed = match to.tool {
            Tool::Task => spec.subagents_of(own.entry).any(|id| *id == to.agent),
            _ => to.agent == own.id || spec.descends_from(&to.agent, own.entry),
        };
        if !is_allowed || spec.member(to.agent.as_str()).is_none() {
            return Err(format!("`{}` is not one of your sub-agents", to.agent).into());
        }
        let ancestors: Vec<AgentId> =
            self.agent.ancestors().iter().chain([&self.id]).cloned().collect();
        self.branch()?;

        let inherits = spec.member(to.agent.as_str()).is_some_and(|it| it.entry.inherit_model);
        let model = to.model.or_else(|| inherits.then(|| self.activation.model().into()));
        let child = self.project.new_instance(
            &to.agent,
            Role::Sub(Box::new(SubagentOrigin { ancestors, call, model })),
        );
        if let Some(row) = self.project.agents.get_mut(&child) {
            row.descent = self.agent.descent.clone();
        }
        self.emit(EventKind::SubagentStarted { call, child: child.clone() });
        let context = to
            .with_context
            .then(|| InheritedContext { agent: self.id.clone(), digest: self.agent.digest });
        self.project.signal(
            &child,
            Priority::P1,
            Cause::Objective { body: to.objective, context },
            self.agent.provenance(),
        );
        Ok(self.project.head.last_ids.instance)
    }

    /// Tells the call or the task that this instance works for, if any.
    pub fn report_to_parent(&mut self, outcome: ToolOutcome) {
        let deferred = &mut self.project.deferred;
        let is_told = |op: &DeferredOp| matches!(op, DeferredOp::TaskActivationEnded { agent, .. } if *agent == self.id);
        match &self.agent.role {
            Role::Sub(lineage) => deferred.extend(lineage.report(outcome)),
            Role::Task if !deferred.iter().any(is_told) => deferred
                .push_back(DeferredOp::TaskActivationEnded { agent: self.id.clone(), outcome }),
            _ => {}
        }
    }
}
