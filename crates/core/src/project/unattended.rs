//! Refuses what waits for a person when nobody is there: at once in unattended work, and otherwise
//! after `permissions.answer_within`.
//!
//! Approvals are refused as such, whatever asked for them. Two kinds stay open, because no work
//! waits for them: a changed configuration, and a stranger on a chat platform.

use volery_spec::AgentId;

use super::activation::RunningAgent;
use super::approvals::Decider;
use super::deferred::DeferredOp;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Approval, Asked, Body, CallId, Effect, Limit, MessageKind, PermissionState, Phase,
    RefusedRequest, RefusedRequests, Subject, Task, TaskStatus, Timestamp, ToolOutcome,
    UnattendedRun, UnroutedMessage, Verdict,
};

/// A task that asks again after this many unanswered questions is blocked.
const MOST_QUESTIONS: u64 = 3;

impl Project {
    pub(super) fn run_as(
        &mut self,
        message: Option<&UnroutedMessage>,
        unattended: Option<UnattendedRun>,
    ) -> Result<(), Refusal> {
        self.run(message)?;
        self.head.unattended = unattended;
        if message.is_some() {
            self.head.refused = RefusedRequests::default();
        }
        Ok(())
    }

    /// When the approval is refused, if it is still open by then.
    pub fn refuses_at(&self, approval: &Approval) -> Option<Timestamp> {
        self.refusal_time(self.is_unattended(approval), approval.asked_at)
            .filter(|_| approval.agent().is_some())
    }

    fn is_unattended(&self, approval: &Approval) -> bool {
        let Some(top) = approval.agent().map(|agent| self.top_id(agent)) else { return false };
        let is_answered = self.head.unattended.is_some_and(|run| run.yes && approval.is_routine());
        match self.task_of(top) {
            Some(task) if !task.is_of_run() => task.definition.unattended,
            Some(task) => self.is_task_unattended(task) && !is_answered,
            None if top.is_instance() => false,
            None => self.head.unattended.is_some() && !is_answered,
        }
    }

    /// A run can become unattended after it has started the task.
    fn is_task_unattended(&self, task: &Task) -> bool {
        task.definition.unattended || task.is_of_run() && self.head.unattended.is_some()
    }

    fn refusal_time(&self, is_unattended: bool, asked_at: Timestamp) -> Option<Timestamp> {
        match is_unattended {
            true => Some(asked_at),
            false => self.spec.permissions.patience().map(|span| asked_at.plus(span.0)),
        }
    }

    /// Work that is paused, or that has no host, keeps its approvals for the person who resumes it.
    fn due_approvals(&self) -> impl Iterator<Item = (Timestamp, &Approval)> {
        self.approvals.values().filter_map(|open| {
            let (due, id) = (self.refuses_at(open)?, open.agent()?);
            let can_go_on =
                self.is_live(self.group_of(id)) && !self.is_parked(self.agents.get(id)?);
            can_go_on.then_some((due, open))
        })
    }

    /// Whoever oversees the asker gets its turn to answer first. A pane is left alone, since
    /// its question may only be its silence.
    pub(super) fn due_questions(&self) -> impl Iterator<Item = (Timestamp, &Task)> {
        let may_answer = |it: &Task| it.progress.status.is_live() && self.is_in_mid_turn(&it.agent);
        let starter_may_answer = move |id: &AgentId| {
            let is_awake = self.agents.get(id).is_some_and(|row| !self.is_parked(row));
            is_awake && self.may_start(self.group_of(id)) && self.is_in_mid_turn(id)
        };
        self.tasks.asking().filter_map(move |task| {
            let due = self.refusal_time(self.is_task_unattended(task), task.progress.asked_at?)?;
            let is_ours = self.is_live(AgentGroup::Tasks) && task.definition.pane.is_none();
            let may_be_answered = match self.overseer(task) {
                Some(overseer) => may_answer(overseer),
                None => task.starting_agent().is_some_and(starter_may_answer),
            };
            (is_ours && !may_be_answered).then_some((due, task))
        })
    }

    pub(super) fn next_refusal(&self) -> Option<Timestamp> {
        let approvals = self.due_approvals().map(|(due, _)| due);
        approvals.chain(self.due_questions().map(|(due, _)| due)).min()
    }

    /// Refuses one approval or question whose time is up. Returns whether there was one.
    pub(super) fn refuse_next(&mut self) -> bool {
        let now = self.now;
        let approval = self.due_approvals().find(|(due, _)| *due <= now).map(|(_, it)| it.clone());
        if let Some(approval) = approval {
            self.refuse_approval(approval);
            return true;
        }
        let task = self.due_questions().find(|(due, _)| *due <= now).map(|(_, it)| it.clone());
        task.map(|task| self.refuse_question(&task)).is_some()
    }

    fn why_unanswered(&self, is_unattended: bool) -> String {
        match self.spec.permissions.patience().filter(|_| !is_unattended) {
            Some(span) => format!("nobody answered within {span}"),
            None => "this work is unattended, so nobody can answer".into(),
        }
    }

    fn refuse_approval(&mut self, approval: Approval) {
        match &approval.subject {
            Subject::Call { agent, call, .. } => self.note_refusal(agent, Asked::Call(*call)),
            Subject::Site { agent, site } => self.note_refusal(agent, Asked::Site(site.clone())),
            Subject::Config(_) | Subject::Sender(_) => {}
        }
        let reason = format!(
            "it needs approval, and {}. Do not try it again. Find a way that needs no approval, or \
             go on without it and say so in your result",
            self.why_unanswered(self.is_unattended(&approval))
        );
        self.settle(approval, &Verdict::Deny { reason: Some(reason) }, Decider::Nobody);
    }

    fn refuse_question(&mut self, task: &Task) {
        let Some(question) = task.progress.question else { return };
        self.note_refusal(&task.agent, Asked::Question(question));
        self.update_task(&task.agent, |progress| {
            (progress.need, progress.question) = (None, None);
            progress.unanswered_questions += 1;
        });
        if task.progress.unanswered_questions >= MOST_QUESTIONS {
            return self.claim(task, TaskStatus::Blocked, Body::Stored(question), false);
        }
        let text = format!(
            "Your question gets no answer: {}. Decide for yourself, and say in your result what \
             you assumed. If no choice is safe, report `blocked` with your question.",
            self.why_unanswered(self.is_task_unattended(task))
        );
        self.send_to_task(task, MessageKind::Monitor, Body::Text(text));
    }

    /// Lists it in the results of the task and of all that stand above it.
    fn note_refusal(&mut self, agent: &AgentId, what: Asked) {
        let (request, top) =
            (RefusedRequest { agent: agent.clone(), what }, &self.top_id(agent).clone());
        if !top.is_instance() || self.task_of(top).is_some_and(Task::is_of_run) {
            self.head.refused.add(request.clone());
        }
        let tasks = self.task_of(top).into_iter();
        let tasks = tasks.flat_map(|task| self.lineage(task).chain([task]));
        for owner in tasks.map(|task| task.agent.clone()).collect::<Vec<_>>() {
            self.update_task(&owner, |progress| progress.refused.add(request.clone()));
        }
    }
}

impl RunningAgent<'_> {
    pub fn refuse_call(&mut self, call: CallId, reason: String) {
        self.activation.guards.refusals += 1;
        let Some(coding) = &self.activation.coding else {
            return self.close(call, ToolOutcome::Refused(format!("not run: {reason}.")));
        };
        // The guards are checked only between a CLI's turns.
        let is_enough = self.activation.guards.refusals >= Limit::MOST_REFUSALS;
        if is_enough && !coding.in_pane && self.activation.phase == Phase::Turn {
            let (agent, request) = (self.id.clone(), self.agent.last_request);
            self.project.decision.effects.push(Effect::Halt { agent, request });
        }
        self.set_permission(call, PermissionState::Denied(format!("Denied: {reason}.")));
    }

    /// A loop guard waits for a person. In an unattended task that would also hold up the tasks
    /// above it, which are told of a blocked task and can act.
    pub fn block_if_unattended(&mut self, guard: Limit) {
        let agent = self.top_id().clone();
        if self.project.task_of(&agent).is_none_or(|task| !self.project.is_task_unattended(task)) {
            return;
        }
        let what = match guard {
            Limit::RefusedCalls => "kept making calls that need approval",
            Limit::RepeatedCalls => "kept making the same calls (limits.repeated_calls)",
            Limit::MaxIterations => "took all the steps that max_iterations allows",
            _ => "made no progress (limits.hops_without_progress)",
        };
        let why = format!("It was stopped, because it {what}.");
        self.project.deferred.push_back(DeferredOp::BlockTask { agent, why });
    }
}
