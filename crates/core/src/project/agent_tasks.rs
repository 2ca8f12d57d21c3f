//! The tasks of configured agents and chats: what those may ask, and what they are told.

use volery_spec::{AgentId, Ruling, TaskId, TaskTool, ToolName, Workspace};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{
    Address, Agent, CallFacts, CallState, Cause, Intent, MessageId, Party, Phase, Starter, Task,
    TaskOp,
};

impl Project {
    pub(super) fn agent_task_op(&mut self, agent: &AgentId, op: &TaskOp) -> Result<(), Refusal> {
        let by = Some(agent);
        match op {
            TaskOp::Submit { id, definition } if definition.team.is_none() => {
                self.may_call(agent, TaskTool::Submit)?;
                definition.from.iter().try_for_each(|it| self.started_by(agent, it).map(drop))?;
                self.submit_task(by, id, definition)
            }
            TaskOp::Steer { task, body, is_handoff } => {
                self.may_call(agent, TaskTool::SteerTask)?;
                self.steer_task(by, &self.started_by(agent, task)?, *body, *is_handoff)?;
                self.renew_starter(agent, task);
                Ok(())
            }
            TaskOp::Continue { task, body } => {
                self.may_call(agent, TaskTool::SteerTask)?;
                self.continue_task(by, &self.started_by(agent, task)?, *body)?;
                self.renew_starter(agent, task);
                Ok(())
            }
            TaskOp::Cancel(task) => {
                self.may_call(agent, TaskTool::Cancel)?;
                self.cancel_if_live(&self.started_by(agent, task)?)
            }
            TaskOp::Waiting(waits) => self.wait_for_tasks(agent, *waits),
            _ => Err(Refusal::Forbidden("only the user may do that".into())),
        }
    }

    /// A call on the built-in loop has passed the gate. A coding CLI's comes straight here.
    fn may_call(&self, id: &AgentId, tool: TaskTool) -> Result<(), Refusal> {
        let row = self.agents.get(id).ok_or(Refusal::Stale)?;
        let (open, name) = (row.activation().ok_or(Refusal::Stale)?, ToolName::from(tool));
        let mut calls = open.round().into_iter().flat_map(|round| &round.calls);
        let is_cleared = calls.any(|call| {
            call.state == CallState::Running
                && matches!(&call.intent, Intent::Execute(facts) if facts.tool == name)
        });
        if is_cleared {
            return Ok(());
        }
        if open.phase != Phase::Turn || !row.may_use(id, &name, &self.spec) {
            return Err(Refusal::Forbidden("you may not use this tool".into()));
        }
        self.fits_mode(row, &name).map_err(|why| Refusal::Forbidden(why.into()))?;
        match self.spec.judge(&CallFacts::new(name.clone(), Workspace::Private)) {
            Ruling::Run => Ok(()),
            Ruling::Deny(reason) => Err(Refusal::Forbidden(reason)),
            Ruling::Ask { .. } => Err(Refusal::Forbidden(format!(
                "`{name}` needs approval in this project, and a coding CLI's call of it cannot wait for that"
            ))),
        }
    }

    fn started_by(&self, agent: &AgentId, id: &TaskId) -> Result<Task, Refusal> {
        match self.known_task(id)? {
            task if task.starting_agent() == Some(agent) => Ok(task.clone()),
            _ => Err(Refusal::Forbidden(format!("{id} is not a task that you started"))),
        }
    }

    /// The starter of a task that this agent or task starts now.
    pub(super) fn starter_for(&self, id: &AgentId) -> Option<Starter> {
        if let Some(parent) = self.task_of(id) {
            return parent.starter.clone();
        }
        let Agent { requesters, route, .. } = self.agents.get(id)?;
        let requester = requesters.iter().rfind(|it| RunningAgent::is_for(route, it));
        let requester = requester.map(|it| it.address.clone());
        Some(Starter::Agent { id: id.clone(), route: route.clone(), requester })
    }

    /// The task's end goes to whoever last asked for something of it.
    fn renew_starter(&mut self, agent: &AgentId, id: &TaskId) {
        if let Some(starter @ Starter::Agent { requester: Some(_), .. }) = self.starter_for(agent)
            && let Some(task) = self.tasks.remove(id.as_str())
        {
            self.tasks.put(Task { starter: Some(starter), ..task });
        }
    }

    /// The cause of a message from a task to the agent that started it.
    pub(super) fn task_news(
        &self,
        message: MessageId,
        from: &Party,
        to: &Address,
    ) -> Option<Cause> {
        match (self.task_of(from.agent()?)?.starter.as_ref()?, to) {
            (Starter::Agent { id, requester, .. }, Address::Agent(to)) if id == to => {
                Some(Cause::TaskNews { message, requester: requester.clone() })
            }
            _ => None,
        }
    }

    /// The open tasks below a configured agent or a chat.
    pub fn tasks_below<'a>(&'a self, agent: &'a AgentId) -> impl Iterator<Item = &'a Task> {
        self.tasks.started().filter(move |task| task.starting_agent() == Some(agent))
    }

    /// Whether one of its tasks will wake it, so that it needs no nudge.
    pub(super) fn awaits_tasks(&self, agent: &AgentId) -> bool {
        self.tasks_below(agent).any(|task| self.is_under_way(task))
    }

    /// The open tasks that `volery run` stays for.
    pub(super) fn tasks_of_run(&self) -> impl Iterator<Item = &Task> {
        self.tasks.started().filter(|task| task.is_of_run())
    }

    /// Whether the task gets on with no help from a person or from its starter.
    pub fn gets_on(&self, task: &Task) -> bool {
        let asks = self.approvals().filter_map(|it| it.agent());
        let open = self.agents.get(&task.agent).and_then(Agent::activation);
        self.is_under_way(task)
            && !open.is_some_and(|open| open.waits_for_tasks)
            && !self.is_held(task)
            && asks.map(|id| self.top_id(id)).all(|top| *top != task.agent)
    }

    /// Whether a limit holds the task, or one of its sub-agents.
    pub(super) fn is_held(&self, task: &Task) -> bool {
        let tree = self.subagents_of(&task.agent).chain([&task.agent]);
        let mut activations = tree.filter_map(|id| self.agents.get(id)?.activation());
        activations.any(|open| matches!(open.phase, Phase::Held(_)))
    }
}
