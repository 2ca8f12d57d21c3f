//! A round of tool calls, and the gate that each call passes: allow-list, cap, policy, approval.
//!
//! Calls run in the order given, except that neighbouring reads and sub-agents run together, and a wait
//! or submission goes last: it is refused if another call went wrong, so that the model sees why.
//! A call that only changes the project's state is carried out right here, so its effect and its
//! result are one commit.

use volery_spec::{AgentId, Priority, Ruling, Tool, ToolError, ToolName, Workspace};

use super::activation::RunningAgent;
use super::deferred::DeferredOp;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Activation, Address, Body, CallFacts, CallId, CallState, CoderState, ContentId, Effect,
    EventKind, Fingerprint, Finish, Grant, Intent, MessageKind, Notify, Phase, Role, Round,
    RoundCall, Signal, Status, Subject, ToolOutcome, UnroutedMessage,
};

impl RoundCall {
    fn is_read_only(&self) -> bool {
        matches!(&self.intent, Intent::Execute(facts) if facts.tool.is_read_only())
    }

    fn runs_beside_others(&self) -> bool {
        self.is_read_only() || matches!(self.intent, Intent::Delegate(_))
    }
}

impl Round {
    pub fn numbered(&self) -> impl Iterator<Item = (CallId, &RoundCall)> {
        self.calls
            .iter()
            .enumerate()
            .map(|(index, call)| (CallId { reply: self.reply, index }, call))
    }

    fn under_way(&self) -> impl Iterator<Item = &RoundCall> {
        self.calls
            .iter()
            .filter(|call| matches!(call.state, CallState::Running | CallState::Delegated(_)))
    }

    /// The call whose turn it is, unless it must wait for those that are under way.
    fn next(&self) -> Option<(CallId, &RoundCall)> {
        let unstarted = |call: &RoundCall| {
            matches!(call.state, CallState::Queued | CallState::Asking(_) | CallState::Cleared)
        };
        let rank = |call: &RoundCall| {
            (
                matches!(call.intent, Intent::Submit { .. }),
                matches!(call.intent, Intent::Wait { .. }),
            )
        };
        let (id, call) = self
            .numbered()
            .filter(|(_, call)| unstarted(call))
            .min_by_key(|(_, call)| rank(call))?;
        // A bad call among sub-agents is refused at once, and holds up none of those after it.
        let is_harmless =
            call.runs_beside_others() || matches!(call.intent, Intent::Invalid { .. });
        self.under_way()
            .all(|other| other.runs_beside_others() && is_harmless)
            .then_some((id, call))
    }

    /// Whether the round is waiting for nothing but a person or a sub-agent.
    fn is_blocked(&self) -> bool {
        self.calls.iter().all(|call| call.state != CallState::Running)
            && match self.next() {
                Some((_, call)) => matches!(call.state, CallState::Asking(_)),
                None => self.under_way().next().is_some(),
            }
    }
}

impl Activation {
    pub fn round(&self) -> Option<&Round> {
        match &self.phase {
            Phase::Round(round) => Some(round),
            _ => None,
        }
    }

    /// Whether the activation is waiting for nothing but a timer, a person or another agent.
    pub fn is_blocked(&self) -> bool {
        matches!(self.phase, Phase::Backoff | Phase::Held(_))
            || self.waits_for_tasks
            || self.round().is_some_and(Round::is_blocked)
            || self.coding.as_ref().is_some_and(CoderState::is_blocked)
    }
}

impl Project {
    /// A call of the agent's open round.
    pub fn call(&self, id: &AgentId, call: CallId) -> Option<&RoundCall> {
        let round = self.agents.get(id)?.activation()?.round()?;
        round.calls.get(call.index).filter(|_| round.reply == call.reply)
    }

    pub(super) fn is_running(&self, id: &AgentId, call: CallId) -> bool {
        self.call(id, call).is_some_and(|call| call.state == CallState::Running)
    }

    pub(super) fn awaiting_tool(
        &mut self,
        id: &AgentId,
        call: CallId,
    ) -> Result<RunningAgent<'_>, Refusal> {
        if self.is_running(id, call) { self.check_out(id) } else { None }.ok_or(Refusal::Stale)
    }
}

impl RunningAgent<'_> {
    pub fn tool_finished(
        mut self,
        call: CallId,
        outcome: ToolOutcome,
        output: Fingerprint,
        exit_code: Option<i32>,
    ) {
        self.close_with(call, outcome, Some(output), exit_code);
        self.expire_sites();
        self.activation.waits_for_tasks = false;
        self.advance();
    }

    pub fn tool_unavailable(mut self, call: CallId, error: String) {
        self.close(call, ToolOutcome::Refused(error.clone()));
        self.abort();
        self.cancel_round();
        self.fail(error);
    }

    /// Starts every call that may start. Once all are closed, returns the reason to end, if any.
    pub fn advance_round(&mut self) -> Option<Finish> {
        while let Some((id, call)) = self.activation.round()?.next() {
            let intent = call.intent.clone();
            match call.state {
                _ if (self.project.head.status != Status::Running
                    || self.project.head.report_checks.holds_team())
                    && self.group() == AgentGroup::Configured =>
                {
                    self.close(id, ToolOutcome::NotStarted)
                }
                CallState::Queued => self.gate(id, &intent),
                CallState::Cleared => self.carry_out(id, intent),
                _ => return None,
            }
        }
        let Round { finish, fingerprint, .. } =
            *self.activation.round().filter(|round| round.under_way().next().is_none())?;
        self.activation.guards.count_round(fingerprint);
        self.activation.phase = Phase::Ready;
        // An agent that owes the user or a peer an answer is held instead, by a guard.
        let may_end = !self.answers_with_text() || matches!(self.agent.role, Role::Sub(_));
        let is_spent = may_end
            && self.max_iterations().is_some_and(|max| self.activation.guards.rounds >= max);
        finish.or(is_spent.then_some(Finish::MaxIterations))
    }

    fn gate(&mut self, id: CallId, intent: &Intent) {
        self.activation.totals.tool_calls += 1;
        let passed = self.permitted(intent).and_then(|(tool, asks)| {
            self.within_cap(id, &tool)?;
            self.may_end(&tool)?;
            Ok(asks)
        });
        match passed {
            Err(reason) => self.close(id, ToolOutcome::Refused(reason.into())),
            Ok(Some(kind)) if !self.is_granted(&kind) => {
                let approval =
                    self.project.ask(Subject::Call { agent: self.id.clone(), call: id, kind });
                self.set_state(id, CallState::Asking(approval));
            }
            Ok(_) => self.set_state(id, CallState::Cleared),
        }
    }

    /// Checks the call against the allow-list and the permission rules. Returns its tool, and a
    /// `Grant` if it needs approval.
    pub fn permitted(&self, intent: &Intent) -> Result<(ToolName, Option<Grant>), ToolError> {
        let facts = match (intent, intent.tool()) {
            (Intent::Invalid { reason }, _) => return Err(reason.clone().into()),
            (Intent::Send(UnroutedMessage { to, .. }), _)
                if let Err(why) = self.project.keep_within_chat(&self.agent, to.as_deref()) =>
            {
                return Err(why);
            }
            (Intent::Execute(facts), _) => facts,
            (_, None) => return Err("the call names no tool".into()),
            (_, Some(tool)) => &CallFacts::new(tool, Workspace::Private),
        };
        self.project.intent_fits_mode(&self.agent, intent)?;
        let tool = facts.tool.clone();
        // A task must be able to report, whatever the rules say.
        let is_exempt = tool.is_for_tasks() && self.agent.role == Role::Task;
        let ruling = if is_exempt { Ruling::Run } else { self.judge(facts) };
        match ruling {
            Ruling::Deny(reason) => Err(reason.into()),
            _ if !self.agent.may_use(&self.id, &tool, &self.project.spec) => {
                Err("you may not use this tool".into())
            }
            Ruling::Ask { rule, might_be_denied } => {
                Ok((tool, Some(self.kind_of(facts, rule, might_be_denied))))
            }
            Ruling::Run => Ok((tool, None)),
        }
    }

    /// An agent may not wait or submit before it has seen a failed call of this round, nor submit
    /// before it has read an urgent message from the user.
    pub fn may_end(&self, tool: &ToolName) -> Result<(), ToolError> {
        let from_user = |signal: &Signal| {
            signal.cause.users_message().is_some() && signal.route.fits(&self.agent.route)
        };
        match tool.builtin() {
            Some(Tool::Wait | Tool::Submit) if self.activation.round().is_some_and(|round| round.has_failed_call) => {
                Err("not done, because another call of this reply did not succeed. Deal with that, then call again".into())
            }
            Some(Tool::Submit) if self.project.inboxes.up_to(&self.id, Priority::P1).any(from_user) => {
                Err("not submitted, because the user has just sent you a message. Read it, then submit again".into())
            }
            _ => Ok(()),
        }
    }

    /// Past `max_tool_calls`, the model gets one more reply, in which it may wait or submit.
    fn within_cap(&mut self, id: CallId, tool: &ToolName) -> Result<(), ToolError> {
        let calls = self.activation.totals.tool_calls;
        let cap = self.project.spec.backend.runner.max_tool_calls;
        let Some(cap) = cap.filter(|cap| {
            calls > *cap && !matches!(tool.builtin(), Some(Tool::Wait | Tool::Submit))
        }) else {
            return Ok(());
        };
        let before_round = calls.saturating_sub(id.index as u32 + 1);
        if before_round > cap {
            self.finish_with(Finish::MaxToolCalls);
        }
        Err(format!(
            "this activation has used its {cap} tool calls (max_tool_calls); finish without more"
        )
        .into())
    }

    fn carry_out(&mut self, id: CallId, intent: Intent) {
        // The configuration may have changed while the call waited for its approval.
        if let Err(reason) = self.permitted(&intent) {
            return self.close(id, ToolOutcome::Refused(reason.into()));
        }
        let done = match intent {
            Intent::Execute(facts) => {
                if facts.tool.writes() {
                    self.note_action();
                }
                self.set_state(id, CallState::Running);
                self.emit(EventKind::ToolCalled { call: id, tool: facts.tool.clone() });
                self.project.decision.effects.push(Effect::RunTool {
                    agent: self.id.clone(),
                    call: id,
                    facts,
                });
                return;
            }
            Intent::Delegate(delegation) => {
                return match self.delegate(id, delegation) {
                    Ok(number) => self.set_state(id, CallState::Delegated(number)),
                    Err(reason) => self.close(id, ToolOutcome::Refused(reason.into())),
                };
            }
            // No other agent is told yet, so this does not count as a useful effect.
            Intent::Agenda(op) => {
                let outcome = match self.agenda_op(&op) {
                    Ok(answer) => ToolOutcome::Agenda(answer),
                    Err(refusal) => ToolOutcome::Refused(refusal.to_string()),
                };
                return self.close(id, outcome);
            }
            Intent::Send(message) => self.send(&message),
            Intent::Wait { notify } => self.wait(notify),
            Intent::Submit { report } => {
                self.finish_with(Finish::Submitted);
                Ok(self.project.claim_report(&self.id, report))
            }
            Intent::Invalid { .. } => return,
        };
        self.activation.useful |= done.is_ok();
        self.close(id, done.unwrap_or_else(|refusal| ToolOutcome::Refused(refusal.to_string())));
    }

    pub fn send(&mut self, message: &UnroutedMessage) -> Result<ToolOutcome, Refusal> {
        let from = self.party();
        let to = self.project.address(&from, message)?;
        Ok(ToolOutcome::Sent(self.post(
            to,
            message.priority,
            MessageKind::Message,
            Body::Stored(message.body),
        )))
    }

    pub fn wait(&mut self, notify: Option<Notify>) -> Result<ToolOutcome, Refusal> {
        if let Some(Notify { to, reason }) = notify
            && self.project.keep_within_chat(&self.agent, to.as_deref()).is_ok()
        {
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
        Ok(ToolOutcome::Waiting)
    }

    /// Closes running calls. A read-only one is left to run again.
    pub fn suspend_round(&mut self, outcome: &ToolOutcome) {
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
            match (call.state, &call.intent) {
                (CallState::Asking(approval), _) => {
                    self.project.close_approval(approval, EventKind::ApprovalWithdrawn { approval })
                }
                (CallState::Delegated(number), Intent::Delegate(to)) => {
                    self.project.deferred.push_back(DeferredOp::Dismiss(to.agent.instance(number)));
                }
                _ => {}
            }
            match call.state {
                CallState::Closed => {}
                CallState::Running | CallState::Delegated(_) => {
                    self.close(id, ToolOutcome::Interrupted)
                }
                CallState::Queued | CallState::Asking(_) | CallState::Cleared => {
                    self.close(id, ToolOutcome::NotStarted)
                }
            }
        }
    }

    fn calls(&self) -> Vec<(CallId, RoundCall)> {
        let Some(round) = self.activation.round() else { return Vec::new() };
        round.numbered().map(|(id, call)| (id, call.clone())).collect()
    }

    pub fn close(&mut self, id: CallId, outcome: ToolOutcome) {
        self.close_with(id, outcome, None, None);
    }

    /// `output` is the fingerprint of the call's output, if it ran.
    fn close_with(
        &mut self,
        id: CallId,
        outcome: ToolOutcome,
        output: Option<Fingerprint>,
        exit_code: Option<i32>,
    ) {
        if let Phase::Round(round) = &mut self.activation.phase
            && let Some(call) = round.calls.get_mut(id.index)
        {
            call.state = CallState::Closed;
            // The call ended unobserved, so it may have changed the configuration's files.
            let is_unseen = matches!(outcome, ToolOutcome::Interrupted | ToolOutcome::Unknown);
            self.project.head.is_config_suspect |=
                is_unseen && call.may_touch_config(&self.id, &self.project.spec);
            let both = call.fingerprint.with(output.unwrap_or_default());
            // The fingerprints are summed, because parallel reads finish in any order.
            round.fingerprint.0 = round.fingerprint.0.wrapping_add(both.0);
            round.has_failed_call |= !outcome.is_success();
            if output.is_some() {
                self.note_result(both);
            }
        }
        self.emit(EventKind::ToolCompleted { call: id, outcome, exit_code });
    }

    fn set_state(&mut self, id: CallId, state: CallState) {
        if let Some(call) = self.call_mut(id) {
            call.state = state;
        }
    }

    pub fn allow(&mut self, id: CallId, shown: Option<ContentId>) {
        if let Some(call) = self.call_mut(id) {
            (call.state, call.shown) = (CallState::Cleared, shown);
        }
    }

    fn call_mut(&mut self, id: CallId) -> Option<&mut RoundCall> {
        let Phase::Round(round) = &mut self.activation.phase else { return None };
        round.calls.get_mut(id.index)
    }

    fn finish_with(&mut self, finish: Finish) {
        if let Phase::Round(round) = &mut self.activation.phase {
            round.finish = Some(finish);
        }
    }
}
