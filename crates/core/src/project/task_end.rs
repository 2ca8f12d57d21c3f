//! How a task ends: by a report, by failing to report, by an error, or from outside.
//!
//! An end starts as a claim: the status that the task is to end with. If there are files to commit
//! or compare, or checks to run, the claim waits for the activation to end. Then the host settles
//! it by doing that work.

use volery_spec::{AgentId, StepFailure, TaskId};

use super::tasks::require;
use super::{Project, Refusal};
use crate::{
    Agent, AgentState, Body, Cancellation, Checks, CommittedChanges, ContentId, Effect, EventKind,
    Findings, Finish, MessageKind, Need, ReportKind, ReviewVerdict, Task, TaskDefinition,
    TaskReport, TaskStatus, ToolOutcome,
};

/// How long a turn may go on after its report. A coding CLI reports its spend only as its turn
/// ends.
const GRACE_MS: u64 = 60_000;
/// After this many completions that were turned down, the task needs another engine or a person.
pub(super) const DEFAULT_TRIES: u32 = 6;

impl Project {
    pub(super) fn report(
        &mut self,
        task: &Task,
        report: &TaskReport,
        is_own: bool,
    ) -> Result<(), Refusal> {
        require(task, "reported on", !task.progress.status.is_final())?;
        let status = match report.kind {
            ReportKind::Completed => Some(TaskStatus::Completed),
            ReportKind::Failed => Some(TaskStatus::Failed),
            ReportKind::Blocked => Some(TaskStatus::Blocked),
            ReportKind::HelpRequested | ReportKind::Other(_) => None,
        };
        if status.is_some() && task.progress.claim.is_some() {
            return Err(Refusal::NotNow("it has been reported already; end your turn".into()));
        }
        if status.is_some() && is_own && !task.progress.unacked.is_empty() {
            return Err(Refusal::NotNow(
                "not reported, because a message is on its way to the task. If it does not arrive \
                 with this, end your turn. Act on it, then report again"
                    .into(),
            ));
        }
        let ends_review = status == Some(TaskStatus::Completed) && task.definition.is_review();
        if ends_review && report.verdict.is_none() {
            return Err(Refusal::Invalid(
                "not reported, because a review ends in a verdict. Report again with `verdict` \
                 (`--verdict` on the command line) set to `approve` or `request_changes`"
                    .into(),
            ));
        }
        if status == Some(TaskStatus::Completed) {
            self.may_complete(task).map_err(|why| Refusal::NotNow(why.into()))?;
        }
        let verdict = report.verdict.filter(|verdict| {
            task.definition.is_review()
                && status.is_some_and(|status| verdict_counts(*verdict, status))
        });
        let (id, team, message) = (task.id.clone(), task.definition.team.clone(), report.message);
        self.emit(
            Some(&task.agent),
            EventKind::TaskReported {
                task: id,
                team,
                report: TaskReport { verdict, ..report.clone() },
            },
        );
        if let Some(status) = status {
            let output = report.payload.filter(|_| task.definition.output_schema.is_some());
            self.update_task(&task.agent, |it| (it.verdict, it.output) = (verdict, output));
            self.claim(task, status, Body::Stored(message), true);
        } else if report.kind == ReportKind::HelpRequested && !self.has_reported(&task.agent) {
            let now = self.now;
            self.update_task(&task.agent, |progress| {
                (progress.need, progress.question) = (Some(Need::Help(message)), Some(message));
                progress.asked_at = Some(now);
            });
            self.tell_overseer(task, MessageKind::HelpRequest, Body::Stored(message));
        }
        Ok(())
    }

    /// Counts a completion that `may_complete` refused as a try. The loop guards miss a task that
    /// words each one anew.
    pub(super) fn reported_early(&mut self, task: &Task) -> Result<(), Refusal> {
        if self.has_reported(&task.agent) || self.may_complete(task).is_ok() {
            return Err(Refusal::Stale);
        }
        let send_backs = task.progress.send_backs + 1;
        self.update_task(&task.agent, |progress| progress.send_backs = send_backs);
        if send_backs >= task.definition.tries.unwrap_or(DEFAULT_TRIES) {
            let live: Vec<&str> = self.at_work_under(task).map(|it| it.id.as_str()).collect();
            let mut why =
                "It was stopped, because it kept reporting completion too early.".to_owned();
            if !live.is_empty() {
                why += &format!(" Still at work below it: {}.", live.join(", "));
            }
            self.block_task(&task.agent, why);
        }
        Ok(())
    }

    /// A pane never reports the end of a turn. So one that is idle, with nothing to wait for, is
    /// taken to be asking for help.
    pub(super) fn pane_is_idle(&mut self, agent: &AgentId, screen: Option<ContentId>) {
        let Some(task) = self.task_of(agent).cloned() else { return };
        match screen {
            Some(_)
                if task.progress.need.is_some() || self.at_work_under(&task).next().is_some() => {}
            Some(message) => {
                let kind = ReportKind::HelpRequested;
                let report = TaskReport { kind, message, payload: None, verdict: None };
                let _ = self.report(&task, &report, true);
            }
            None => self.update_task(agent, |progress| {
                progress.question = None;
                progress.need.take_if(|need| matches!(need, Need::Help(_)));
            }),
        }
    }

    /// Whether the agent's task has reported its end or has ended, so that the agent has nothing
    /// more to do.
    pub(super) fn has_reported(&self, agent: &AgentId) -> bool {
        let progress = self.task_of(agent).map(|task| &task.progress);
        progress.is_some_and(|progress| progress.claim.is_some() || !progress.status.is_live())
    }

    pub(super) fn claim(
        &mut self,
        task: &Task,
        status: TaskStatus,
        summary: Body,
        is_reported: bool,
    ) {
        self.end_processes_of(&task.agent);
        // A pane never says that its turn is over.
        if task.definition.pane.is_some()
            && let Some(mut running) = self.check_out(&task.agent)
        {
            running.abort();
            running.complete(Finish::Reported);
        }
        let is_active = self.agents.get(&task.agent).and_then(Agent::activation).is_some();
        let grace = is_active.then(|| self.now.plus(GRACE_MS));
        self.update_task(&task.agent, |progress| {
            (progress.claim, progress.summary) = (Some(status), Some(summary));
            (progress.is_reported, progress.deadline) = (is_reported, grace);
            progress.time_left_ms = None;
            (progress.need, progress.question, progress.unreported) = (None, None, None);
            // A blocked task must be running again, or it could not be sent back.
            if progress.status == TaskStatus::Blocked {
                (progress.status, progress.ended_at) = (TaskStatus::Running, None);
            }
        });
        let has_files = task.progress.tree.is_some()
            || task.definition.has_baseline && task.progress.started_at.is_some();
        let TaskDefinition { output_schema, fallbacks, .. } = &task.definition;
        // Another engine can take over only once this one's turn has ended.
        let must_wait = has_files || output_schema.is_some() || !fallbacks.is_empty();
        if !must_wait && self.checks_due(&task.id).is_empty() {
            self.finish(&task.id, status);
        } else if !is_active {
            self.settle_task(&task.agent);
        }
    }

    /// Stops a task that cannot go on just now. It keeps its conversation, so that whoever oversees
    /// it can steer it on.
    pub(super) fn block_task(&mut self, agent: &AgentId, why: String) {
        let task = self.task_of(agent).filter(|_| !self.has_reported(agent));
        let Some(task) = task.cloned() else { return };
        if let Some(running) = self.check_out(agent) {
            running.cancel(Cancellation::TaskEnded);
        }
        self.claim(&task, TaskStatus::Blocked, Body::Text(why), false);
    }

    /// Decides what follows when an activation of a task has ended.
    pub(super) fn task_activation_ended(&mut self, agent: &AgentId, outcome: ToolOutcome) {
        let Some(task) = self.task_of(agent).cloned() else { return };
        let progress = &task.progress;
        if self.has_reported(agent) {
            self.update_task(agent, |progress| progress.deadline = None);
            if progress.claim.is_some() && !progress.is_settling {
                self.settle_task(agent);
            }
            return self.retire(agent);
        }
        let has_failed = self
            .agents
            .get(agent)
            .is_some_and(|row| matches!(row.state, AgentState::Failed { .. }));
        let goes_on = self.inbox(agent).next().is_some()
            || progress.need.is_some()
            || self.at_work_under(&task).any(|other| !self.waits_for_blocked_task(other));
        let goes_on = goes_on || !has_failed && self.await_processes(agent);
        let can_be_reminded = !self.runs_a_command(&task);
        match outcome {
            ToolOutcome::Unanswered(error) if has_failed => {
                self.claim(&task, TaskStatus::Failed, Body::Text(error), false)
            }
            _ if goes_on => self.update_task(agent, |progress| progress.unreported = None),
            ToolOutcome::Done(final_text) if can_be_reminded => {
                self.remind(&task, Some(final_text))
            }
            ToolOutcome::Unanswered(_) if can_be_reminded => self.remind(&task, None),
            ToolOutcome::Done(final_text) => match self.may_complete(&task) {
                Ok(()) => self.claim(&task, TaskStatus::Completed, Body::Stored(final_text), false),
                Err(why) => self.send_back(&task, Body::Text(why.into())),
            },
            _ => {
                let why = "It ended its turn with no report and no result.".into();
                self.claim(&task, TaskStatus::Failed, Body::Text(why), false);
            }
        }
    }

    /// `task` is the row as it stood with the claim that is turned down.
    pub(super) fn send_back(&mut self, task: &Task, why: Body) {
        self.note_attempt(task, task.progress.summary.clone(), why.clone());
        self.update_task(&task.agent, |progress| {
            (progress.claim, progress.summary, progress.is_reported) = (None, None, false);
            (progress.send_backs, progress.output) = (progress.send_backs + 1, None);
        });
        let tries = task.definition.tries.unwrap_or(DEFAULT_TRIES);
        if task.progress.send_backs + 1 < tries {
            self.send_to_task(task, MessageKind::SentBack, why);
        } else if !self.take_over(task) {
            self.update_task(&task.agent, |progress| {
                (progress.summary, progress.deadline) = (Some(why), None)
            });
            self.finish(&task.id, TaskStatus::Blocked);
        }
    }

    /// Ends the task as it has claimed, unless it has given up and another engine can try.
    fn conclude(&mut self, task: &Task, status: TaskStatus) {
        let has_given_up = matches!(status, TaskStatus::Failed | TaskStatus::Blocked)
            && task.progress.started_at.is_some()
            && task.progress.verdict.is_none();
        if has_given_up && !task.definition.fallbacks.is_empty() {
            let why = task.progress.summary.clone().unwrap_or(Body::Text(status.to_string()));
            self.note_attempt(task, None, why);
            if self.take_over(task) {
                return;
            }
        }
        self.finish(&task.id, status);
    }

    fn settle_task(&mut self, agent: &AgentId) {
        self.update_task(agent, |progress| {
            progress.settlements += 1;
            progress.is_settling = true;
        });
        let task = self.task_of(agent).filter(|_| self.head.hosted);
        let effect = task.map(|task| Effect::Settle {
            task: task.id.clone(),
            settlement: task.progress.settlements,
        });
        self.decision.effects.extend(effect);
    }

    /// Takes up what the last host left unsettled.
    pub(super) fn settle_again(&mut self) {
        let unsettled =
            self.tasks.open().filter(|task| task.progress.is_settling && !self.head.is_dormant);
        for agent in unsettled.map(|task| task.agent.clone()).collect::<Vec<_>>() {
            self.settle_task(&agent);
        }
    }

    pub(super) fn is_settling(&self, id: &TaskId, settlement: u32) -> bool {
        let progress = self.task(id.as_str()).map(|task| &task.progress);
        progress.is_some_and(|progress| progress.is_settling && progress.settlements == settlement)
    }

    pub(super) fn settled(
        &mut self,
        id: &TaskId,
        settlement: u32,
        changes: Option<&Result<CommittedChanges, StepFailure>>,
        checks: Option<Checks>,
        findings: Findings,
    ) -> Result<(), Refusal> {
        let task = self.task(id.as_str()).filter(|_| self.is_settling(id, settlement));
        let task = task.cloned().ok_or(Refusal::Stale)?;
        self.update_task(&task.agent, |progress| {
            progress.is_settling = false;
            (progress.checks, progress.tests) = (checks.or(progress.checks), findings.tests);
            if let (Some(tree), Some(Ok(changes))) = (&mut progress.tree, changes) {
                let old = tree.changes.replace(changes.clone());
                tree.merged_into.take_if(|_| old.is_none_or(|old| old.commit != changes.commit));
                if let Some(landing) = &mut tree.landing {
                    landing.is_approved &= findings.only_resolved;
                }
            }
            progress.output = findings.output;
        });
        if let Some(checks) = checks {
            let team = task.definition.team.clone();
            self.emit(Some(&task.agent), EventKind::TaskChecked { task: id.clone(), team, checks });
        }
        let failed = checks.filter(|checks| !checks.passed && !self.may_skip_checks(&task));
        match (task.progress.claim, changes, findings.objection.or(failed.map(|it| it.output))) {
            (claim, Some(Err(error)), _) => {
                let text =
                    format!("The work of {id} is in its worktree, but was not committed: {error}");
                self.emit(Some(&task.agent), EventKind::Notice { text: text.clone() });
                if claim == Some(TaskStatus::Completed) {
                    self.update_task(&task.agent, |progress| {
                        (progress.summary, progress.is_reported) = (Some(Body::Text(text)), false);
                    });
                    self.finish(id, TaskStatus::Blocked);
                } else if let Some(status) = claim {
                    self.finish(id, status);
                }
            }
            (Some(_), _, Some(why)) => self.send_back(&task, Body::Stored(why)),
            (Some(status), ..) => self.conclude(&task, status),
            (None, ..) => {}
        }
        Ok(())
    }

    fn finish(&mut self, id: &TaskId, status: TaskStatus) {
        let Some(task) = self.task(id.as_str()).cloned() else { return };
        self.end_processes_of(&task.agent);
        let now = self.now;
        let verdict = task.progress.verdict.filter(|verdict| verdict_counts(*verdict, status));
        let is_blocked = status == TaskStatus::Blocked;
        let missing_review = is_blocked.then(|| self.approving_review(&task).err()).flatten();
        self.update_task(&task.agent, |progress| {
            progress.missing_review = missing_review.map(Into::into);
            (progress.verdict, progress.time_left_ms) = (verdict, None);
            (progress.status, progress.ended_at) = (status, Some(now));
            (progress.claim, progress.need, progress.question) = (None, None, None);
            if status.is_final() {
                progress.undelivered.append(&mut progress.unacked);
            }
        });
        let (team, result) = (task.definition.team.clone(), task.progress.summary.clone());
        let ended = EventKind::TaskEnded { task: id.clone(), team, status, result: result.clone() };
        self.emit(Some(&task.agent), ended);
        let is_done_with = !task.progress.is_reported
            || task.definition.options.cleanup_on_terminal_report == Some(true);
        if status.is_final() && is_done_with {
            self.close_pane(&task.definition);
        }
        self.retire(&task.agent);
        let body = result.unwrap_or(Body::Text(String::new()));
        let verdict = verdict.filter(|_| status == TaskStatus::Completed);
        let kind = verdict.map_or(MessageKind::TaskEnded(status), MessageKind::Reviewed);
        self.tell_overseer(&task, kind, body);
        self.land_after_end(&task, status);
        task.definition.team.iter().for_each(|team| self.complete_team_if_done(team));
    }

    /// A pane in the checkout ran unobserved after its report, so it may have changed the
    /// configuration.
    pub(super) fn close_pane(&mut self, definition: &TaskDefinition) {
        self.head.is_config_suspect |= definition.pane.is_some() && !definition.worktree;
        self.decision.effects.extend(definition.pane.clone().map(Effect::ClosePane));
    }

    /// Ends the task at once. Its worktree is committed afterwards.
    pub(super) fn end_task(&mut self, task: &Task, status: TaskStatus, why: String) {
        // Its checks are killed unobserved, so they may have changed the configuration's files.
        self.head.is_config_suspect |= self.is_being_checked(task);
        match self.check_out(&task.agent) {
            Some(running) => running.cancel(Cancellation::TaskEnded),
            None => self.decision.effects.push(Effect::Abort { agent: task.agent.clone() }),
        }
        self.update_task(&task.agent, |progress| {
            (progress.summary, progress.is_reported) = (Some(Body::Text(why)), false);
            (progress.deadline, progress.is_settling) = (None, false);
        });
        self.finish(&task.id, status);
        if task.progress.tree.is_some() {
            self.settle_task(&task.agent);
        }
    }

    /// Cancels the task, and every task below it, since nobody would be waiting for those.
    pub(super) fn cancel_task(&mut self, task: &Task) {
        let below: Vec<Task> = self.unfinished_below(task).into_iter().cloned().collect();
        for task in [task].into_iter().chain(&below) {
            self.end_task(task, TaskStatus::Cancelled, "It was cancelled.".into());
        }
    }

    /// Cancels every live task, and returns whether there was any.
    pub(super) fn cancel_tasks(&mut self) -> bool {
        let was_landing = self.stop_landing("The project was stopped.");
        let live = self.tasks.open().filter(|task| task.progress.status.is_live());
        let live: Vec<Task> = live.cloned().collect();
        for task in &live {
            self.end_task(task, TaskStatus::Cancelled, "The project was stopped.".into());
        }
        was_landing || !live.is_empty()
    }
}

/// Whether a verdict counts. An approval needs a review that completed, but an objection counts
/// however the review ends.
fn verdict_counts(verdict: ReviewVerdict, status: TaskStatus) -> bool {
    status == TaskStatus::Completed || verdict == ReviewVerdict::RequestChanges
}
