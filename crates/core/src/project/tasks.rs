//! The operations on tasks, and who may ask for them. `task_end` covers how a task ends.

use volery_spec::{AgentId, NO_ROLE, Priority, TaskId, TaskPriority};

use super::{AgentGroup, Project, Refusal};
use crate::{
    Address, Agent, Body, CallState, Cancellation, Cause, ContentId, EventKind, LandingStage,
    Limit, MessageId, MessageKind, Need, Outlook, Party, Phase, Role, Signal, Task, TaskDefinition,
    TaskOp, TaskProgress, TaskStatus,
};

impl Project {
    pub(super) fn task_op(&mut self, by: Option<&TaskId>, op: &TaskOp) -> Result<(), Refusal> {
        let by = by.map(|id| self.known_task(id).cloned()).transpose()?;
        let by = by.as_ref();
        if let Some(asker) = by.filter(|asker| asker.progress.status.is_final()) {
            let status = asker.progress.status;
            return Err(Refusal::NotNow(format!("your task has ended as {status}")));
        }
        let agent = by.map(|asker| &asker.agent);
        match op {
            TaskOp::Submit { id, definition } => self.submit_task(agent, id, definition),
            TaskOp::Steer { task, body, is_handoff } => {
                self.steer_task(agent, &self.controlled(by, task)?, *body, *is_handoff)
            }
            TaskOp::Continue { task, body } => {
                self.continue_task(agent, &self.controlled(by, task)?, *body)
            }
            TaskOp::Cancel(task) => self.cancel_if_live(&self.controlled(by, task)?),
            TaskOp::ReportedEarly => self.reported_early(by.ok_or(Refusal::Stale)?),
            TaskOp::Report { task, .. } if by.is_some_and(|asker| asker.id != *task) => {
                Err(Refusal::Forbidden("you may report only on your own task".into()))
            }
            TaskOp::Report { task, report } => {
                self.report(&self.known_task(task)?.clone(), report, by.is_some())
            }
            TaskOp::Forget(task) => self.forget_task(by, &self.controlled(by, task)?),
            TaskOp::CreateTeam { id, settings } => self.create_team(by, id, settings),
            TaskOp::Note { team, task, position, report } => {
                self.note(by, team, (task.as_ref(), *position), report)
            }
            TaskOp::ForgetTeam(team) => self.forget_team(by, team),
            TaskOp::Waiting(waits) => self.wait_for_tasks(agent.ok_or(Refusal::Stale)?, *waits),
            TaskOp::Merge { .. }
            | TaskOp::Merged { .. }
            | TaskOp::RunBacklog(_)
            | TaskOp::ReviewNotStarted { .. }
            | TaskOp::Scheduled { .. }
            | TaskOp::Resume
                if by.is_some() =>
            {
                Err(Refusal::Forbidden("only the user may do that".into()))
            }
            TaskOp::Merge { owners, team, runs_checks, checked_out } => {
                self.merge_into_checkout(owners, team.as_ref(), *runs_checks, checked_out)
            }
            TaskOp::Scheduled { schedule, task } => self.start_scheduled_task(*schedule, task),
            TaskOp::RunBacklog(run) => self.run_backlog(run),
            TaskOp::ReviewNotStarted { task, why } => self.review_not_started(task, why),
            TaskOp::Merged { owner, into } => self.merged(owner, into),
            TaskOp::Resume => {
                if self.lift_limits(self.active_on(AgentGroup::Tasks)) {
                    self.emit(None, EventKind::Resumed);
                }
                Ok(())
            }
        }
    }

    pub(super) fn cancel_if_live(&mut self, task: &Task) -> Result<(), Refusal> {
        if !self.withdraw_landing(&task.agent, "It was cancelled.") {
            require(task, "cancelled", !task.progress.status.is_final())?;
            self.cancel_task(task);
        }
        Ok(())
    }

    pub(super) fn wait_for_tasks(&mut self, agent: &AgentId, waits: bool) -> Result<(), Refusal> {
        let mut running = self.check_out(agent).ok_or(Refusal::Stale)?;
        // The flag is set only during a call or a turn, because only their end is sure to clear it.
        let mut calls = running.activation.round().into_iter().flat_map(|round| &round.calls);
        let is_in_call = calls.any(|call| call.state == CallState::Running);
        running.activation.waits_for_tasks =
            waits && (is_in_call || running.activation.phase == Phase::Turn);
        running.check_in();
        Ok(())
    }

    pub fn known_task(&self, id: &TaskId) -> Result<&Task, Refusal> {
        self.task(id.as_str()).ok_or_else(|| Refusal::UnknownTask(id.clone()))
    }

    pub(super) fn submit_task(
        &mut self,
        by: Option<&AgentId>,
        id: &TaskId,
        definition: &TaskDefinition,
    ) -> Result<(), Refusal> {
        by.map(|asker| self.may_delegate(asker)).transpose()?;
        if let Some(team) = &definition.team {
            self.may_join(by.and_then(|asker| self.task_of(asker)), team, definition.position)?;
        }
        if self.task(id.as_str()).is_some() {
            return Err(Refusal::Invalid(format!("{id} exists already")));
        }
        let new = self.new_task(by, id, definition);
        for source in &definition.from {
            let task = self.known_task(source)?;
            if !task.definition.worktree {
                return Err(Refusal::Invalid(format!("{source} has no worktree to start from")));
            }
            let status = task.progress.status;
            if status.is_final() && status != TaskStatus::Completed {
                return Err(Refusal::NotNow(format!(
                    "{source} is {status}, and a task starts only from completed work. To build on \
                     it anyway, the user can take it in with `volery task merge {source}`"
                )));
            }
            if self.would_wait_for(task, &new) {
                return Err(Refusal::Invalid(format!("{source} cannot end before this task does")));
            }
        }
        self.add_task(by, id, definition);
        let author = definition.reviews.as_ref().and_then(|id| self.task(id.as_str()));
        if let Some(author) = author.map(|task| task.agent.clone()) {
            self.update_landing(&author, |it| it.stage = LandingStage::InReview(Some(id.clone())));
        }
        Ok(())
    }

    fn new_task(&self, by: Option<&AgentId>, id: &TaskId, definition: &TaskDefinition) -> Task {
        Task {
            id: id.clone(),
            number: self.head.last_ids.instance + 1,
            agent: definition.role.clone().unwrap_or(NO_ROLE.into()).for_task(id),
            parent: by.and_then(AgentId::task).map(Into::into),
            starter: by.and_then(|asker| self.starter_for(asker)),
            definition: definition.clone(),
            created_at: self.now,
            progress: TaskProgress::default(),
        }
    }

    pub(super) fn add_task(
        &mut self,
        by: Option<&AgentId>,
        id: &TaskId,
        definition: &TaskDefinition,
    ) {
        let new = self.new_task(by, id, definition);
        let (agent, descent) = (new.agent.clone(), new.descent());
        self.head.last_ids.instance = new.number;
        self.tasks.put(new);
        by.into_iter().for_each(|asker| self.count_branch(asker));
        self.put_agent(
            agent.clone(),
            Agent { role: Role::Task, descent, since: self.now, ..Agent::default() },
        );
        let (task, team, objective) = (id.clone(), definition.team.clone(), definition.objective);
        self.emit(Some(&agent), EventKind::TaskSubmitted { task, team, objective });
        // The objective is P0 so that it comes before any steering. The task's own priority sets
        // its position in the queue.
        let route = by.map(|asker| self.provenance_of(asker).route).unwrap_or_default();
        let objective = Cause::Objective { body: definition.brief, context: None };
        self.signal(&agent, Priority::P0, objective, route.into());
    }

    /// The task's priority in the queue for a slot, or `None` while it must not wake.
    pub(super) fn urgency(&self, task: &Task) -> Option<Priority> {
        let progress = &task.progress;
        let is_free =
            progress.status.is_live() && progress.claim.is_none() && !progress.is_settling;
        let is_ready = self.awaited_by(task).next().is_none() && !self.is_held_by_backlog(task);
        // Work that is close to landing goes first, so that a budget which runs out has bought
        // something.
        let is_nearly_done = progress.is_on_its_way() || task.definition.reviews.is_some();
        (is_free && is_ready).then_some(match task.definition.priority {
            _ if is_nearly_done => Priority::P1,
            TaskPriority::High => Priority::P1,
            TaskPriority::Normal => Priority::P2,
            TaskPriority::Low => Priority::P3,
        })
    }

    /// The tasks whose commits a queued task still waits for.
    pub fn awaited_by<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let sources = task.definition.from.iter().filter_map(|id| self.task(id.as_str()));
        let is_to_start = task.progress.status.is_live() && task.progress.tree.is_none();
        sources.filter(move |source| is_to_start && source.progress.holds_up_followers())
    }

    /// Whether it is queued behind a blocked task, and so will not start unless someone acts.
    pub(super) fn waits_for_blocked_task(&self, task: &Task) -> bool {
        self.awaited_by(task)
            .any(|source| !source.progress.is_open() || self.waits_for_blocked_task(source))
    }

    /// Whether the agent is a pane that should give up its slot. A pane never ends its turn, so it
    /// would otherwise keep the slot from the tasks that it is waiting for.
    ///
    /// A pane that shows a dialog does keep its slot. Otherwise every queued task would start, and
    /// stop at the same dialog.
    pub(super) fn is_pane_that_waits(&self, agent: &AgentId) -> bool {
        self.task_of(agent).is_some_and(|Task { definition, progress, .. }| {
            definition.pane.is_some() && (definition.may_delegate || progress.question.is_some())
        })
    }

    pub(super) fn steer_task(
        &mut self,
        by: Option<&AgentId>,
        task: &Task,
        body: ContentId,
        is_handoff: bool,
    ) -> Result<(), Refusal> {
        if task.progress.status.is_final() {
            let Task { id, progress, .. } = task;
            let way =
                if by.is_some() { "`event_type: continue`" } else { "`volery task continue`" };
            return Err(Refusal::NotNow(format!(
                "{id} is {}, so it cannot be steered. {way} reopens it",
                progress.status
            )));
        }
        if task.progress.claim.is_some() {
            return Err(Refusal::NotNow(format!(
                "{} has reported, and its work is being checked",
                task.id
            )));
        }
        let from = by.map_or(Party::User, |asker| Party::Agent(asker.clone()));
        if by.is_none() {
            self.release(&task.agent, Limit::is_guard);
        }
        let to = Address::Agent(task.agent.clone());
        let provenance = by.map(|asker| self.provenance_of(asker)).unwrap_or_default();
        let message =
            self.post(from, to, Priority::P1, MessageKind::Message, Body::Stored(body), provenance);
        let restarted = task.definition.timeout_ms.map(|timeout| self.now.plus(timeout));
        self.update_task(&task.agent, |progress| {
            if progress.status == TaskStatus::Blocked {
                // If its last turn is still running, no new turn will restart the timeout, so that
                // is done here.
                progress.deadline = progress.deadline.and(restarted);
                (progress.status, progress.ended_at) = (TaskStatus::Running, None);
                (progress.summary, progress.is_reported, progress.send_backs) = (None, false, 0);
            }
            (progress.question, progress.unreported) = (None, None);
            progress.unanswered_questions = 0;
            progress.need.take_if(|need| matches!(need, Need::Help(_)));
            progress.unacked.push(message);
        });
        self.note_steering(task, message);
        let (agent, task, team) = (&task.agent, task.id.clone(), task.definition.team.clone());
        self.emit(Some(agent), EventKind::TaskSteered { task, team, message, is_handoff });
        Ok(())
    }

    pub(super) fn note_acked<'a>(
        &mut self,
        agent: &AgentId,
        signals: impl Iterator<Item = &'a Signal>,
    ) {
        let messages: Vec<MessageId> =
            signals.filter_map(|signal| signal.cause.message()).collect();
        if !messages.is_empty() {
            self.update_task(agent, |progress| {
                progress.unacked.retain(|id| !messages.contains(id))
            });
        }
    }

    fn forget_task(&mut self, by: Option<&Task>, task: &Task) -> Result<(), Refusal> {
        require(task, "removed", task.progress.status.is_final() && !task.progress.is_settling)?;
        if task.progress.is_landing() {
            return Err(Refusal::NotNow(format!("{} is being reviewed or merged", task.id)));
        }
        // An agent could otherwise hide work from the checks, the review and the limit on depth.
        if by.is_some()
            && (self.awaits_checks_or_review(task) || !self.unfinished_below(task).is_empty())
        {
            return Err(Refusal::NotNow(format!(
                "{} is part of work that is not complete; leave it for the user to clean up",
                task.id
            )));
        }
        let is_needed = |other: &&Task| {
            other.progress.tree.is_none() && other.definition.from.contains(&task.id)
        };
        if let Some(other) = self.tasks.open().find(is_needed) {
            return Err(Refusal::NotNow(format!("{} is yet to start from {}", other.id, task.id)));
        }
        if let Some(running) = self.check_out(&task.agent) {
            running.cancel(Cancellation::TaskEnded);
        }
        self.retire(&task.agent);
        self.remember_item(task);
        self.tasks.remove(task.id.as_str());
        self.close_pane(&task.definition);
        self.emit(Some(&task.agent), EventKind::TaskForgotten { task: task.id.clone() });
        Ok(())
    }

    /// Whether a host that nobody watches has a reason to stay.
    pub fn needs_host(&self) -> bool {
        self.has_tasks_under_way()
            || self.has_chats_under_way()
            || self.next_refusal().is_some()
            || self.is_live(AgentGroup::Configured)
                && matches!(self.outlook(), Outlook::Working | Outlook::Waiting)
    }

    /// Whether any task needs a host. One that only waits for an answer does not, unless its
    /// question is to be refused.
    pub fn has_tasks_under_way(&self) -> bool {
        if self.head.queue.batch.is_some() || self.head.is_dormant {
            return self.head.queue.batch.is_some();
        }
        self.tasks.first_deadline().is_some()
            || self.due_questions().next().is_some()
            || self.tasks.open().any(|task| self.is_under_way(task))
    }

    pub(super) fn is_under_way(&self, task: &Task) -> bool {
        task.progress.is_settling
            || self.awaits_processes(&task.agent)
            || self.is_in_mid_turn(&task.agent)
                && !self.waits_for_blocked_task(task)
                && !self.is_held_by_backlog(task)
    }
}

pub(super) fn require(task: &Task, what: &str, is_met: bool) -> Result<(), Refusal> {
    let state = match task.progress.status {
        _ if is_met => return Ok(()),
        status if status.is_final() && task.progress.is_settling => "still being committed".into(),
        status => status.to_string(),
    };
    Err(Refusal::NotNow(format!("{} is {state}, so it cannot be {what}", task.id)))
}
