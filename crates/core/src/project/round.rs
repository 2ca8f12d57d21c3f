//! A round of tool calls, and the gate that each call passes: allow-list, cap, policy, approval.
//!
//! Calls run in the order given, except that neighbouring read-only calls run together, and a wait
//! or submission goes last: it is refused if another call went wrong, so that the model sees why.
//! A call that only changes the project's state is carried out right here, so its effect and its
//! result are one commit.

use volery_spec::{AgentId, Priority, Tool, Workspace, text};

use super::activation::Work;
use super::{Effect, Project, Refusal};
use crate::*;

const REASON_BYTES: usize = 4_000;

impl Call {
    fn is_read_only(&self) -> bool {
        self.intent.tool().is_some_and(Tool::is_read_only)
    }
}

impl Round {
    pub fn numbered(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.calls
            .iter()
            .enumerate()
            .map(|(index, call)| (CallId { reply: self.reply, index }, call))
    }

    fn running(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.state == CallState::Running)
    }

    /// The call whose turn it is, unless it must wait for those that are running.
    fn next(&self) -> Option<(CallId, &Call)> {
        let unstarted = |call: &Call| !matches!(call.state, CallState::Running | CallState::Closed);
        let calls = self.numbered().filter(|(_, call)| unstarted(call));
        let (id, call) = calls.min_by_key(|(_, call)| {
            (call.intent.tool() == Some(Tool::Submit), call.intent.tool() == Some(Tool::Wait))
        })?;
        self.running()
            .all(|other| other.is_read_only() && call.is_read_only())
            .then_some((id, call))
    }
}

impl Activation {
    pub fn round(&self) -> Option<&Round> {
        match &self.phase {
            Phase::Round(round) => Some(round),
            _ => None,
        }
    }

    /// Whether only a timer or a person can move it.
    pub fn is_blocked(&self) -> bool {
        let only_asks = |round: &Round| {
            round.running().next().is_none()
                && round.calls.iter().any(|call| matches!(call.state, CallState::Asking(_)))
        };
        matches!(self.phase, Phase::Backoff | Phase::Held(_)) || self.round().is_some_and(only_asks)
    }
}

impl Project {
    pub(super) fn is_running(&self, id: &AgentId, call: CallId) -> bool {
        let round = self.agents.get(id).and_then(Agent::activation).and_then(Activation::round);
        let call = round
            .filter(|round| round.reply == call.reply)
            .and_then(|round| round.calls.get(call.index));
        call.is_some_and(|call| call.state == CallState::Running)
    }

    pub(super) fn awaiting_tool(
        &mut self,
        id: &AgentId,
        call: CallId,
    ) -> Result<Work<'_>, Refusal> {
        if self.is_running(id, call) { self.check_out(id) } else { None }.ok_or(Refusal::Stale)
    }

    pub(super) fn answer(&mut self, id: ApprovalId, verdict: &Verdict) -> Result<(), Refusal> {
        let Approval { agent, call, escape, .. } =
            self.approvals.get(&id).cloned().ok_or(Refusal::NotOpen(id))?;
        if *verdict == Verdict::AllowUnseen && escape.is_some() {
            return Err(Refusal::NeedsPerson(id));
        }
        let mut work = self.check_out(&agent).ok_or(Refusal::NotOpen(id))?;
        work.close_approval(
            id,
            EventKind::ApprovalAnswered { approval: id, verdict: verdict.clone() },
        );
        match verdict {
            Verdict::Allow | Verdict::AllowUnseen => work.set_state(call, CallState::Cleared),
            Verdict::Deny { reason } => {
                let reason =
                    reason.as_deref().map(|reason| text::head(reason, REASON_BYTES).into());
                work.close(call, Outcome::Denied(reason));
            }
        }
        work.advance();
        Ok(())
    }
}

impl Work<'_> {
    pub fn tool_finished(mut self, call: CallId, outcome: Outcome, output: Fingerprint) {
        self.close_with(call, outcome, Some(output));
        self.advance();
    }

    /// Starts every call that may start. Once all are closed, returns the reason to end, if any.
    pub fn advance_round(&mut self) -> Option<Finish> {
        while let Some((id, call)) = self.activation.round()?.next() {
            let intent = call.intent.clone();
            match call.state {
                _ if self.project.head.status != Status::Running => {
                    self.close(id, Outcome::NotStarted)
                }
                CallState::Queued => self.gate(id, &intent),
                CallState::Cleared => self.carry_out(id, intent),
                CallState::Asking(_) | CallState::Running | CallState::Closed => return None,
            }
        }
        let Round { finish, fingerprint, .. } =
            *self.activation.round().filter(|round| round.running().next().is_none())?;
        self.activation.guards.count_round(fingerprint);
        self.activation.phase = Phase::Ready;
        let most = self.project.spec.backend.runner.max_iterations;
        finish.or(most
            .filter(|most| self.activation.tally.replies >= *most)
            .map(|_| Finish::MaxIterations))
    }

    fn gate(&mut self, id: CallId, intent: &Intent) {
        self.activation.tally.tool_calls += 1;
        let tool = match self
            .permitted(intent)
            .and_then(|tool| self.within_cap(id, tool))
            .and_then(|tool| self.may_end(tool))
        {
            Ok(tool) => tool,
            Err(reason) => return self.close(id, Outcome::Refused(reason)),
        };
        let (workspace, escape) = match intent {
            Intent::Act(act) => (act.workspace, act.escape),
            _ => (Workspace::Private, None),
        };
        if escape.is_none() && !self.project.spec.permissions.asks(tool, workspace) {
            return self.set_state(id, CallState::Cleared);
        }
        let project = &mut *self.project;
        let approval_id = project.head.last_ids.approval.issue();
        let approval = Approval {
            id: approval_id,
            agent: self.id.clone(),
            call: id,
            tool,
            escape,
            asked_at: project.now,
        };
        project.unsaved_approvals.insert(approval_id);
        project.approvals.insert(approval_id, approval.clone());
        self.emit(EventKind::ApprovalRequested(approval));
        self.set_state(id, CallState::Asking(approval_id));
    }

    fn permitted(&self, intent: &Intent) -> Result<Tool, String> {
        let spec = &self.project.spec;
        let granted = |tool: &Tool| {
            spec.member(self.id.as_str()).is_some_and(|member| spec.grants(member.entry, *tool))
        };
        match (intent, intent.tool()) {
            (Intent::Invalid { reason }, _) => Err(reason.clone()),
            (_, Some(tool)) if spec.permissions.denies(tool) => {
                Err(format!("{tool} is denied by this project's policy"))
            }
            (_, tool) => tool.filter(granted).ok_or_else(|| "you may not use this tool".into()),
        }
    }

    /// An agent does not go quiet on a result or an urgent word from the user that it has not seen.
    fn may_end(&self, tool: Tool) -> Result<Tool, String> {
        let from_user = |signal: &Signal| signal.cause.users_message().is_some();
        match tool {
            Tool::Wait | Tool::Submit if self.activation.round().is_some_and(|round| round.has_setback) => {
                Err("not done, because another call of this reply did not succeed. Deal with that, then call again".into())
            }
            Tool::Submit if self.project.inboxes.up_to(&self.id, Priority::P1).any(from_user) => {
                Err("not submitted, because the user has just sent you a message. Read it, then submit again".into())
            }
            _ => Ok(tool),
        }
    }

    /// Past `max_tool_calls`, the model gets one more reply, in which it may wait or submit.
    fn within_cap(&mut self, id: CallId, tool: Tool) -> Result<Tool, String> {
        let calls = self.activation.tally.tool_calls;
        let cap = self.project.spec.backend.runner.max_tool_calls;
        let Some(cap) =
            cap.filter(|cap| calls > *cap && !matches!(tool, Tool::Wait | Tool::Submit))
        else {
            return Ok(tool);
        };
        let before_round = calls.saturating_sub(id.index as u32 + 1);
        if before_round > cap {
            self.finish_with(Finish::MaxToolCalls);
        }
        Err(format!(
            "this activation has used its {cap} tool calls (max_tool_calls); finish without more"
        ))
    }

    fn carry_out(&mut self, id: CallId, intent: Intent) {
        // The configuration may have changed while the call waited for its approval.
        if let Err(reason) = self.permitted(&intent) {
            return self.close(id, Outcome::Refused(reason));
        }
        let done = match intent {
            Intent::Act(act) => {
                self.set_state(id, CallState::Running);
                self.emit(EventKind::ToolCalled { call: id, tool: act.tool });
                self.project.decision.effects.push(Effect::RunTool {
                    agent: self.id.clone(),
                    call: id,
                    act,
                });
                return;
            }
            Intent::Send(draft) => self.send(&draft),
            Intent::Wait { notify } => self.wait(notify),
            Intent::Submit { report } => {
                self.project.submit(&self.id, report);
                self.finish_with(Finish::Submitted);
                Ok(Outcome::Submitted)
            }
            Intent::Invalid { .. } => return,
        };
        self.activation.useful |= done.is_ok();
        self.close(id, done.unwrap_or_else(|refusal| Outcome::Refused(refusal.to_string())));
    }

    fn send(&mut self, draft: &Draft) -> Result<Outcome, Refusal> {
        let from = self.party();
        let to = self.project.address(&from, draft)?;
        Ok(Outcome::Sent(self.post(
            to,
            draft.priority,
            MessageKind::Message,
            Body::Stored(draft.body),
        )))
    }

    fn wait(&mut self, notify: Option<Notify>) -> Result<Outcome, Refusal> {
        if let Some(Notify { to, reason }) = notify {
            let from = self.party();
            let to = self.project.recipient(&from, to.as_deref())?;
            if to != Address::Agent(self.id.clone()) {
                let priority = Priority::P2.max(self.project.most_urgent(&from));
                let body =
                    reason.map_or_else(|| Body::Text("No reason was given.".into()), Body::Stored);
                self.post(to, priority, MessageKind::Waiting, body);
            }
        }
        self.finish_with(Finish::Waiting);
        Ok(Outcome::Waiting)
    }

    /// Settles running calls. A read-only one is left to run again.
    pub fn suspend_round(&mut self, outcome: &Outcome) {
        for (id, call) in self.calls() {
            match call.state {
                CallState::Running if call.is_read_only() => self.set_state(id, CallState::Cleared),
                CallState::Running => self.close(id, outcome.clone()),
                _ => {}
            }
        }
    }

    /// Closes every open call, each with what is true of it.
    pub fn cancel_round(&mut self) {
        for (id, call) in self.calls() {
            if let CallState::Asking(approval) = call.state {
                self.close_approval(approval, EventKind::ApprovalWithdrawn { approval });
            }
            match call.state {
                CallState::Closed => {}
                CallState::Running => self.close(id, Outcome::Interrupted),
                CallState::Queued | CallState::Asking(_) | CallState::Cleared => {
                    self.close(id, Outcome::NotStarted)
                }
            }
        }
    }

    fn calls(&self) -> Vec<(CallId, Call)> {
        let Some(round) = self.activation.round() else { return Vec::new() };
        round.numbered().map(|(id, call)| (id, call.clone())).collect()
    }

    fn close_approval(&mut self, id: ApprovalId, how: EventKind) {
        self.project.approvals.remove(&id);
        self.project.unsaved_approvals.insert(id);
        self.emit(how);
    }

    fn close(&mut self, id: CallId, outcome: Outcome) {
        self.close_with(id, outcome, None);
    }

    /// `output` is that of a call which ran.
    fn close_with(&mut self, id: CallId, outcome: Outcome, output: Option<Fingerprint>) {
        if let Phase::Round(round) = &mut self.activation.phase
            && let Some(call) = round.calls.get_mut(id.index)
        {
            call.state = CallState::Closed;
            let both = call.fingerprint.with(output.unwrap_or_default());
            // A sum, because reads finish in any order.
            round.fingerprint.0 = round.fingerprint.0.wrapping_add(both.0);
            round.has_setback |= !outcome.is_success();
            if output.is_some() {
                self.note_result(both);
            }
        }
        self.emit(EventKind::ToolCompleted { call: id, outcome });
    }

    fn set_state(&mut self, id: CallId, state: CallState) {
        if let Phase::Round(round) = &mut self.activation.phase
            && let Some(call) = round.calls.get_mut(id.index)
        {
            call.state = state;
        }
    }

    fn finish_with(&mut self, finish: Finish) {
        if let Phase::Round(round) = &mut self.activation.phase {
            round.finish = Some(finish);
        }
    }
}
