//! A task that goes on after an end: with its own conversation, or on its next engine.

use std::mem::take;

use volery_spec::{AgentId, Priority};

use super::tasks::require;
use super::{Project, Refusal};
use crate::{
    Agent, AgentState, Attempt, Body, Cause, ContentId, EventKind, Fallback, FollowUp, Role, Route,
    Takeover, Task, TaskStatus,
};

/// Earlier attempts and messages are left out of a takeover.
const MOST_ATTEMPTS: usize = 8;
const MOST_STEERING: usize = 32;

impl Project {
    /// Gives a message to a task, whether or not it has ended.
    pub(super) fn continue_task(
        &mut self,
        by: Option<&AgentId>,
        task: &Task,
        body: ContentId,
    ) -> Result<(), Refusal> {
        if task.progress.status.is_final() {
            require(task, "continued", !task.progress.is_settling)?;
            if task.progress.is_landing() {
                let why = format!("{} is being reviewed or merged; wait for that", task.id);
                return Err(Refusal::NotNow(why));
            }
            if let Some(team) = &task.definition.team {
                self.may_join(
                    by.and_then(|asker| self.task_of(asker)),
                    team,
                    task.definition.position,
                )?;
            }
            // Reopening costs as much as starting, so it counts the same.
            if let Some(asker) = by {
                self.may_delegate(asker)?;
                self.count_branch(asker);
            }
            self.reopen(task);
            self.update_task(&task.agent, |progress| progress.send_backs = 0);
            self.follow_up_landed_item(task, body);
        }
        self.steer_task(by, &self.known_task(&task.id)?.clone(), body, false)
    }

    /// A landed item's work is on the branch as another commit, so more work must start from there.
    fn follow_up_landed_item(&mut self, task: &Task, request: ContentId) {
        let tip = self.backlog_of(task).and_then(|backlog| backlog.tip.clone());
        let Some(tip) = tip.filter(|_| task.has_landed_in_backlog()) else { return };
        self.update_task(&task.agent, |progress| {
            let Some(tree) = &mut progress.tree else { return };
            let since = tree.changes.as_ref().map_or(&tree.base, |it| &it.commit).clone();
            (tree.landing, tree.pending_merge) = (None, Some(tip));
            (progress.follow_up, progress.attempts) = (Some(FollowUp { request, since }), vec![]);
        });
    }

    /// Makes a task that has ended live again. The caller gives it a reason to wake.
    pub(super) fn reopen(&mut self, task: &Task) {
        let Task { id, agent, definition, progress, .. } = task;
        if !self.agents.contains_key(agent) {
            let mut row = progress.conversation.as_deref().cloned().unwrap_or_default();
            let is_cli = !definition.kind.is_built_in();
            row.needs_recap = is_cli && row.cli_session.is_none() && progress.started_at.is_some();
            for signal in take(&mut row.unacked) {
                self.signal(agent, signal.priority, signal.cause, signal.route.into());
            }
            let (role, descent, since) = (Role::Task, task.descent(), self.now);
            self.put_agent(agent.clone(), Agent { role, descent, since, ..row });
        }
        // Nobody may be there to see the pane again.
        self.close_pane(definition);
        self.redefine(id, |definition| definition.pane = None);
        let restarted = definition.timeout_ms.map(|timeout| self.now.plus(timeout));
        let is_active = self.agents.get(agent).and_then(Agent::activation).is_some();
        self.update_task(agent, |progress| {
            progress.status = if is_active { TaskStatus::Running } else { TaskStatus::Queued };
            progress.deadline = restarted.filter(|_| is_active);
            (progress.ended_at, progress.verdict, progress.conversation) = (None, None, None);
            (progress.summary, progress.is_reported, progress.output) = (None, false, None);
            progress.must_prepare = progress.tree.is_some();
        });
        let (task, team) = (id.clone(), definition.team.clone());
        self.emit(Some(agent), EventKind::TaskReopened { task, team });
    }

    /// Removes the instance of a task that has ended for good, once it is quiet. What a later
    /// `reopen` needs of it stays in the task's row.
    pub(super) fn retire(&mut self, agent: &AgentId) {
        let is_final = self.task_of(agent).is_some_and(|task| task.progress.status.is_final());
        let row = self.agents.get(agent).filter(|row| is_final && row.activation().is_none());
        let Some(row) = row.cloned() else { return };
        let mut unread = self.inboxes.clear(agent);
        for signal in &unread {
            self.emit(Some(agent), EventKind::SignalWithdrawn { signal: signal.id });
        }
        unread.retain(|it| matches!(it.cause, Cause::Objective { .. } | Cause::Takeover(_)));
        let kept = Agent {
            last_request: row.last_request,
            last_process: row.last_process,
            replies: row.replies,
            usage: row.usage,
            context: row.context,
            digest: row.digest,
            cli_session: row.cli_session,
            unacked: unread,
            ..Agent::default()
        };
        self.update_task(agent, |progress| progress.conversation = Some(Box::new(kept)));
        self.remove_agent(agent);
    }

    pub(super) fn note_attempt(&mut self, task: &Task, report: Option<Body>, outcome: Body) {
        let attempt = Attempt { engine: task.definition.engine(), report, outcome };
        self.update_task(&task.agent, |progress| {
            push_bounded(&mut progress.attempts, attempt, MOST_ATTEMPTS)
        });
    }

    pub(super) fn note_steering(&mut self, task: &Task, message: crate::MessageId) {
        if !task.definition.fallbacks.is_empty() {
            self.update_task(&task.agent, |progress| {
                push_bounded(&mut progress.steering, message, MOST_STEERING)
            });
        }
    }

    /// Hands the task, with its files, to its next engine. Returns whether it has one. The caller
    /// has noted the last attempt.
    pub(super) fn take_over(&mut self, task: &Task) -> bool {
        let Some(next) = task.definition.fallbacks.first().cloned() else { return false };
        let Some(row) = self.agents.get(&task.agent).cloned() else { return false };
        let Fallback { kind, model, options, bypass, brief } = next;
        self.redefine(&task.id, |it| {
            it.fallbacks.remove(0);
            (it.kind, it.model, it.options, it.bypass, it.brief) =
                (kind, model, options, bypass, brief);
        });
        let Agent { descent, last_request, last_process, usage, .. } = row;
        let (role, state, since) = (Role::Task, AgentState::Quiet, self.now);
        let fresh = Agent {
            role,
            descent,
            state,
            since,
            last_request,
            last_process,
            usage,
            ..Agent::default()
        };
        self.put_agent(task.agent.clone(), fresh);
        // The takeover repeats the steering, and tells of all else that was on its way.
        for signal in self.inboxes.clear(&task.agent) {
            self.emit(Some(&task.agent), EventKind::SignalWithdrawn { signal: signal.id });
        }
        self.update_task(&task.agent, |progress| {
            (progress.claim, progress.summary, progress.is_reported) = (None, None, false);
            (progress.send_backs, progress.unreported, progress.unanswered_questions) =
                (0, None, 0);
            (progress.deadline, progress.time_left_ms, progress.verdict) = (None, None, None);
            progress.unacked.clear();
        });
        let Some(Task { id, definition, progress, .. }) = self.task(task.id.as_str()).cloned()
        else {
            return false;
        };
        let (team, engine) = (definition.team.clone(), definition.engine());
        self.emit(Some(&task.agent), EventKind::TaskTakenOver { task: id, team, engine });
        let takeover = Takeover { brief, steering: progress.steering, attempts: progress.attempts };
        let cause = Cause::Takeover(Box::new(takeover));
        self.signal(&task.agent, Priority::P0, cause, Route::default().into());
        true
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}
