//! What people and agents ask of tasks, and who may. `task_end` has how a task ends.

use volery_spec::{AgentId, NO_ROLE, Position, Priority, TaskId, TaskPriority};

use super::{Effect, Project, Refusal, Side};
use crate::*;

/// How many levels of tasks agents may submit below one of the user's.
const MOST_LEVELS: usize = 3;

impl Project {
    pub(super) fn task_op(&mut self, by: Option<&TaskId>, op: &TaskOp) -> Result<(), Refusal> {
        let by = by.map(|id| self.known_task(id).cloned()).transpose()?;
        let by = by.as_ref();
        if let Some(asker) = by.filter(|asker| asker.progress.status.is_final()) {
            let status = asker.progress.status;
            return Err(Refusal::NotNow(format!("your task has ended as {status}")));
        }
        match op {
            TaskOp::Submit { id, order } => self.submit_task(by, id, order),
            TaskOp::Steer { task, body, is_handoff } => {
                self.steer_task(by, &self.controlled(by, task)?, *body, *is_handoff)
            }
            TaskOp::Cancel(task) => {
                let task = self.controlled(by, task)?;
                require(&task, "cancelled", !task.progress.status.is_final())?;
                self.cancel_task(&task);
                Ok(())
            }
            TaskOp::Report { task, .. } if by.is_some_and(|asker| asker.id != *task) => {
                Err(Refusal::Forbidden("you may report only on your own task".into()))
            }
            TaskOp::Report { task, report } => self.report(&self.known_task(task)?.clone(), report),
            TaskOp::Forget(task) => self.forget_task(&self.controlled(by, task)?),
            TaskOp::CreateTeam { id, charter } => self.create_team(by, id, charter),
            TaskOp::Note { team, task, position, report } => {
                self.note(by, team, (task.as_ref(), *position), report)
            }
            TaskOp::ForgetTeam(team) => self.forget_team(by, team),
            TaskOp::Waiting(waits) => {
                let mut work =
                    by.and_then(|asker| self.check_out(&asker.agent)).ok_or(Refusal::Stale)?;
                work.activation.waits_for_tasks =
                    *waits && matches!(work.activation.phase, Phase::Turn | Phase::Round(_));
                work.check_in();
                Ok(())
            }
            TaskOp::Merged { .. } | TaskOp::Resume if by.is_some() => {
                Err(Refusal::Forbidden("only the user may do that".into()))
            }
            TaskOp::Merged { owner, into } => self.merged(owner, into),
            TaskOp::Resume => {
                if self.lift_limits(self.active_on(Side::Tasks)) {
                    self.emit(None, EventKind::Resumed);
                }
                Ok(())
            }
        }
    }

    pub fn known_task(&self, id: &TaskId) -> Result<&Task, Refusal> {
        self.task(id.as_str()).ok_or_else(|| Refusal::UnknownTask(id.clone()))
    }

    /// The task that submitted it, and so on upwards.
    fn lineage<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let parent = |task: &&'a Task| self.task(task.parent.as_ref()?.as_str());
        std::iter::successors(Some(task), parent).skip(1)
    }

    /// An agent is over the tasks below its own, and a coordinator over the rest of its team.
    pub fn is_over(&self, asker: &Task, task: &Task) -> bool {
        let leads = asker.order.position == Some(Position::Coordinator)
            && asker.order.team == task.order.team
            && task.order.position != Some(Position::Coordinator);
        leads || self.lineage(task).any(|above| above.id == asker.id)
    }

    fn controlled(&self, by: Option<&Task>, id: &TaskId) -> Result<Task, Refusal> {
        match (by, self.known_task(id)?) {
            (Some(asker), task) if !self.is_over(asker, task) => Err(Refusal::Forbidden(format!(
                "{id} is neither a task that you submitted nor one that you coordinate"
            ))),
            (_, task) => Ok(task.clone()),
        }
    }

    pub(super) fn may_delegate(&self, asker: &Task) -> Result<(), Refusal> {
        let most = self.spec.limits.max_subagents as usize;
        let top = self.lineage(asker).last().unwrap_or(asker);
        let below = || self.tasks().filter(|task| self.lineage(task).any(|it| it.id == top.id));
        Err(Refusal::Forbidden(if !asker.order.may_delegate {
            "only a coordinator may start tasks; do the work yourself, or ask for help".into()
        } else if self.lineage(asker).count() >= MOST_LEVELS {
            format!("tasks may be only {MOST_LEVELS} deep; do the work yourself")
        } else if most != 0 && below().count() >= most {
            format!("{most} tasks have been started for this work (limits.max_subagents)")
        } else {
            return Ok(());
        }))
    }

    fn submit_task(
        &mut self,
        by: Option<&Task>,
        id: &TaskId,
        order: &Order,
    ) -> Result<(), Refusal> {
        by.map(|asker| self.may_delegate(asker)).transpose()?;
        if let Some(team) = &order.team {
            self.may_join(by, team, order.position)?;
        }
        for source in &order.from {
            let task = self.known_task(source)?;
            if !task.order.worktree {
                return Err(Refusal::Invalid(format!("{source} has no worktree to start from")));
            }
            if by.is_some_and(|asker| asker.id == task.id || self.is_over(task, asker)) {
                return Err(Refusal::Invalid(format!("{source} cannot end before this task does")));
            }
        }
        if self.task(id.as_str()).is_some() {
            return Err(Refusal::Invalid(format!("{id} exists already")));
        }
        self.head.last_ids.instance += 1;
        let agent = order.role.clone().unwrap_or(NO_ROLE.into()).for_task(id);
        self.tasks.put(Task {
            id: id.clone(),
            number: self.head.last_ids.instance,
            agent: agent.clone(),
            parent: by.map(|asker| asker.id.clone()),
            order: order.clone(),
            created_at: self.now,
            progress: Progress::default(),
        });
        self.put_agent(
            agent.clone(),
            Agent { role: Role::Task, since: self.now, ..Agent::default() },
        );
        let (task, team, objective) = (id.clone(), order.team.clone(), order.objective);
        self.emit(Some(&agent), EventKind::TaskSubmitted { task, team, objective });
        // So that it comes before any steering. The task's own priority sets its place in the queue.
        self.signal(&agent, Priority::P0, Cause::Objective { body: order.brief, context: None }, 0);
        Ok(())
    }

    /// Its place in the queue for a slot, or `None` while it must not wake.
    pub(super) fn urgency(&self, task: &Task) -> Option<Priority> {
        let progress = &task.progress;
        let is_free =
            progress.status.is_live() && progress.claim.is_none() && !progress.is_settling;
        (is_free && self.awaited_by(task).next().is_none()).then_some(match task.order.priority {
            TaskPriority::High => Priority::P1,
            TaskPriority::Normal => Priority::P2,
            TaskPriority::Low => Priority::P3,
        })
    }

    /// The tasks whose commits a queued task still waits for.
    pub fn awaited_by<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let sources = task.order.from.iter().filter_map(|id| self.task(id.as_str()));
        sources.filter(|source| {
            task.progress.status == TaskStatus::Queued
                && (source.progress.status.is_live() || source.progress.is_settling)
        })
    }

    /// The task's engine has begun, or begun again after it was blocked.
    pub(super) fn start_clock(&mut self, agent: &AgentId) {
        let is_off =
            |task: &&Task| task.progress.deadline.is_none() && task.order.timeout_ms.is_some();
        let task =
            self.task_of(agent).filter(|task| task.progress.started_at.is_none() || is_off(task));
        let Some(Task { id: task, order, progress, .. }) = task.cloned() else { return };
        let now = self.now;
        self.update_task(agent, |progress| {
            progress.started_at.get_or_insert(now);
            progress.deadline = order.timeout_ms.map(|timeout| now.plus(timeout));
        });
        if progress.started_at.is_none() {
            order.team.iter().for_each(|team| self.start_team(team));
            self.emit(Some(agent), EventKind::TaskStarted { task, team: order.team });
        }
    }

    fn steer_task(
        &mut self,
        by: Option<&Task>,
        task: &Task,
        body: ContentId,
        is_handoff: bool,
    ) -> Result<(), Refusal> {
        require(task, "steered", !task.progress.status.is_final())?;
        if task.progress.claim.is_some() {
            return Err(Refusal::NotNow(format!(
                "{} has reported, and its work is being checked",
                task.id
            )));
        }
        let from = by.map_or(Party::User, |asker| Party::Agent(asker.agent.clone()));
        if by.is_none() {
            self.release(&task.agent, Limit::is_guard);
        }
        let to = Address::Agent(task.agent.clone());
        let message =
            self.post(from, to, Priority::P1, MessageKind::Message, Body::Stored(body), 0);
        let restarted = task.order.timeout_ms.map(|timeout| self.now.plus(timeout));
        self.update_task(&task.agent, |progress| {
            if progress.status == TaskStatus::Blocked {
                // A turn that is still winding down is past the point that starts the clock.
                progress.deadline = progress.deadline.and(restarted);
                (progress.status, progress.ended_at, progress.summary) =
                    (TaskStatus::Running, None, None);
                progress.send_backs = 0;
            }
            progress.need.take_if(|need| matches!(need, Need::Help(_)));
            progress.unheard.push(message);
        });
        let (agent, task, team) = (&task.agent, task.id.clone(), task.order.team.clone());
        self.emit(Some(agent), EventKind::TaskSteered { task, team, message, is_handoff });
        Ok(())
    }

    pub(super) fn note_heard<'a>(
        &mut self,
        agent: &AgentId,
        signals: impl Iterator<Item = &'a Signal>,
    ) {
        let messages: Vec<MessageId> =
            signals.filter_map(|signal| signal.cause.message()).collect();
        if !messages.is_empty() {
            self.update_task(agent, |progress| {
                progress.unheard.retain(|id| !messages.contains(id))
            });
        }
    }

    fn forget_task(&mut self, task: &Task) -> Result<(), Refusal> {
        require(task, "removed", task.progress.status.is_final() && !task.progress.is_settling)?;
        let is_needed =
            |other: &&Task| other.progress.tree.is_none() && other.order.from.contains(&task.id);
        if let Some(other) = self.tasks.open().find(is_needed) {
            return Err(Refusal::NotNow(format!("{} is yet to start from {}", other.id, task.id)));
        }
        if let Some(work) = self.check_out(&task.agent) {
            work.cancel(Cancellation::TaskEnded);
        }
        self.remove_agent(&task.agent);
        self.tasks.remove(task.id.as_str());
        self.decision.effects.extend(task.order.pane.clone().map(Effect::ClosePane));
        self.emit(Some(&task.agent), EventKind::TaskForgotten { task: task.id.clone() });
        Ok(())
    }

    /// Whether a host that nobody watches has a reason to stay.
    pub fn needs_host(&self) -> bool {
        self.has_tasks_under_way()
            || self.is_live(Side::Configured)
                && matches!(self.outlook(), Outlook::Working | Outlook::Waiting)
    }

    /// A task that only waits for an answer, with no timeout, is not.
    pub fn has_tasks_under_way(&self) -> bool {
        self.tasks.first_deadline().is_some()
            || self
                .tasks
                .open()
                .any(|task| task.progress.is_settling || self.is_in_mid_turn(&task.agent))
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
