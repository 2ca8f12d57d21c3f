//! An activation whose engine is a coding CLI. It is one turn, or more if a turn is cut off or ends
//! before it acknowledges a signal. `permission_requests` handles what the CLI asks to do.

use volery_spec::{AdapterProtocol, AgentId, Priority, text};

use super::activation::RunningAgent;
use super::requests::ERROR_CHARS;
use super::{Project, Refusal};
use crate::{
    Agent, AgentState, Cause, Charge, CliSession, CoderEvent, CoderState, ContentId, Effect,
    EventKind, Finish, ModelCandidate, Need, Phase, RequestId, Requester, Role, Signal,
    SignalDelivery, Task, ToolOutcome, TurnEnd, Usage,
};

const MAX_CRASHES: u32 = 3;

impl Project {
    /// `chosen` is the model that the user chose for a chat.
    pub(super) fn coding_for(&self, id: &AgentId, chosen: Option<&String>) -> Option<CoderState> {
        if let Some(Task { definition, .. }) = self.task_of(id) {
            let coding = || {
                CoderState::new(
                    definition.kind.clone(),
                    definition.model.clone(),
                    definition.pane.is_some(),
                )
            };
            return (!definition.kind.is_built_in()).then(coding);
        }
        let entry = self.spec.member(id.as_str())?.entry;
        let model = Some(chosen.unwrap_or(&entry.model).clone()).filter(|model| !model.is_empty());
        Some(CoderState::new(entry.coder()?.clone(), model, false))
    }

    pub fn is_in_turn(&self, id: &AgentId, request: RequestId) -> bool {
        let agent = self.agents.get(id).filter(|agent| agent.last_request == request);
        agent.and_then(Agent::activation).is_some_and(|activation| activation.phase == Phase::Turn)
    }

    pub(super) fn in_turn(
        &mut self,
        id: &AgentId,
        request: RequestId,
    ) -> Result<RunningAgent<'_>, Refusal> {
        if self.is_in_turn(id, request) { self.check_out(id) } else { None }.ok_or(Refusal::Stale)
    }

    /// The agent's turn, if it is in one.
    pub(super) fn turn_of(&self, id: &AgentId) -> Option<(RequestId, &CoderState)> {
        let agent = self.agents.get(id)?;
        let activation = agent.activation().filter(|activation| activation.phase == Phase::Turn)?;
        Some((agent.last_request, activation.coding.as_ref()?))
    }

    /// Whether the end of this host would fail a task.
    pub fn has_fragile_tasks(&self) -> bool {
        let mut turns = self.tasks.open().filter_map(|task| self.turn_of(&task.agent));
        turns.any(|(_, coding)| !self.can_resume(coding))
    }

    pub(super) fn can_resume(&self, coding: &CoderState) -> bool {
        coding.in_pane || self.spec.adapter(&coding.kind).protocol != Some(AdapterProtocol::Command)
    }

    /// Hands urgent signals to a turn. A pane has no end of turn to wait for, so it gets all.
    pub(super) fn steer_coder(&mut self, id: &AgentId) {
        let Some((request, coding)) = self.turn_of(id).filter(|_| !self.has_reported(id)) else {
            return;
        };
        let min_priority = if coding.in_pane { Priority::P3 } else { Priority::P1 };
        let mut route = self.provenance_of(id).route;
        let signals = self.inboxes.take(id, min_priority, usize::MAX, &mut route);
        if !signals.is_empty()
            && let Some(mut running) = self.check_out(id)
        {
            running.agent.route = route;
            running.join(signals);
            running.project.decision.effects.push(Effect::Steer { agent: id.clone(), request });
            running.check_in();
        }
    }

    pub(super) fn cli_session(
        &mut self,
        id: &AgentId,
        cli_session: &CliSession,
    ) -> Result<(), Refusal> {
        let agent = self.agents.get_mut(id).ok_or(Refusal::Stale)?;
        (agent.cli_session, agent.needs_recap) = (Some(cli_session.clone()), false);
        self.unsaved_agents.insert(id.clone());
        Ok(())
    }

    pub(super) fn book_coder(&mut self, Charge { agent, top, model, usage }: Charge) {
        let Some(id) = &agent else { return };
        if let Some(agent) = self.agents.get_mut(id) {
            *agent.usage.entry(model.clone()).or_default() += usage;
            if let AgentState::Running(activation) = &mut agent.state {
                activation.totals.usage += usage;
            }
            self.unsaved_agents.insert(id.clone());
        }
        self.book(id, top, &model, usage);
        self.emit(Some(id), EventKind::CoderSpent { model, usage });
    }

    /// Books spend that a CLI reports, and for which nothing was reserved. Past a limit, turns are
    /// asked to end, though one that already has its answer still gives it.
    pub(super) fn coder_spent(&mut self, id: &AgentId, model: &str, usage: Usage) {
        let top = self.agents.get(id).and_then(|agent| agent.ancestors().first().cloned());
        self.book_coder(Charge { agent: Some(id.clone()), top, model: model.into(), usage });
        self.pause_if_spent();
        let halted = match self.head.limit {
            Some(_) => self.active_agents(),
            None => self.own_limit_spent(id).map(|_| id.clone()).into_iter().collect(),
        };
        for agent in halted {
            let can_halt = |coding: &CoderState| !coding.in_pane && self.can_resume(coding);
            if let Some((request, _)) = self.turn_of(&agent).filter(|(_, it)| can_halt(it)) {
                self.decision.effects.push(Effect::Halt { agent, request });
            }
        }
    }
}

impl RunningAgent<'_> {
    fn join(&mut self, signals: Vec<Signal>) {
        self.receive(&signals);
        self.emit(EventKind::SignalsJoined { activation: self.activation.id, signals });
    }

    pub fn start_turn(mut self) {
        let Some(coding) = &self.activation.coding else { return self.check_in() };
        let (kind, in_pane, is_cut_off) = (coding.kind.clone(), coding.in_pane, coding.is_cut_off);
        if is_cut_off && !self.project.can_resume(coding) {
            return self.fail(format!(
                "`{kind}` was cut off, and may have done all, part or none of its work. It cannot be resumed, and was not run again"
            ));
        }
        if coding.is_blocked() {
            return self.check_in();
        }
        if self.project.has_asked_for_site(&self.id) {
            self.activation.has_slot = false;
            return self.check_in();
        }
        self.project.pause_if_spent();
        if self.project.head.limit.is_some() {
            self.activation.has_slot = false;
            return self.check_in();
        }
        if std::mem::take(&mut self.activation.takes_all_mail) {
            let signals = self.take_signals(Priority::P3, usize::MAX);
            if !signals.is_empty() {
                self.join(signals);
            }
        }
        if self.hold_if_curtailed() {
            return self.check_in();
        }
        if let Some(limit) = self.project.own_limit_spent(&self.id).or_else(|| self.check_guards())
        {
            self.hold(limit);
            return self.check_in();
        }
        self.agent.cli_session.take_if(|cli_session| cli_session.kind != kind);
        let resumes = self.agent.cli_session.is_some();
        if is_cut_off && !resumes && !in_pane {
            self.set_acked(|_| true, false);
        }
        let request = self.agent.last_request.issue();
        self.activation.phase = Phase::Turn;
        self.emit(EventKind::CoderStarted { engine: self.activation.model().into(), resumes });
        self.project.decision.effects.push(Effect::StartTurn { agent: self.id.clone(), request });
        self.check_in();
    }

    /// Marks the chosen signals as acknowledged or not, and returns those that changed.
    fn set_acked(&mut self, is_meant: impl Fn(&Signal) -> bool, is_acked: bool) -> Vec<Signal> {
        let all = self.activation.coding.iter_mut().flat_map(|coding| &mut coding.deliveries);
        let changed =
            all.filter(|delivery| delivery.is_acked != is_acked && is_meant(&delivery.signal));
        changed
            .map(|delivery| {
                delivery.is_acked = is_acked;
                delivery.signal.clone()
            })
            .collect()
    }

    /// Notes whether the CLI waits, which stops its task's clock, and whether it has been served.
    fn note_waiting(&mut self, event: &CoderEvent) {
        let has_cause = |task: &Task| {
            task.progress.question.is_some() || self.project.at_work_under(task).next().is_some()
        };
        let is_waiting = match event {
            CoderEvent::Retrying => true,
            CoderEvent::Idle(Some(_)) => self.project.task_of(&self.id).is_some_and(has_cause),
            _ => false,
        };
        self.activation.coding.iter_mut().for_each(|coding| coding.is_waiting = is_waiting);
        if let CoderEvent::Output(_) = event {
            self.activation.models.iter_mut().for_each(ModelCandidate::end_wait);
        }
    }

    pub fn handle_coder_event(mut self, event: &CoderEvent) {
        self.note_waiting(event);
        match event {
            CoderEvent::Retrying => {}
            CoderEvent::Spawned => {
                self.activation.coding.iter_mut().for_each(|it| it.awaited_sites.clear());
                // A pane keeps its conversation without a saved session.
                self.agent.needs_recap &= self.activation.coding.iter().all(|it| !it.in_pane);
                self.project.start_clock(&self.id)
            }
            CoderEvent::Acked(ids) => {
                let signals = self.set_acked(|signal| ids.contains(&signal.id), true);
                self.project.note_acked(&self.id, signals.iter());
                self.emit(EventKind::CoderAcked { signals: ids.clone() });
            }
            CoderEvent::NotAcked { signals, why } => {
                let lost = self.set_acked(|signal| signals.contains(&signal.id), true);
                let is_lost = |id: &mut _| lost.iter().any(|it| it.cause.message() == Some(*id));
                self.project.update_task(&self.id, |progress| {
                    progress.undelivered.extend(progress.unacked.extract_if(.., is_lost));
                });
                if let Some(task) = self.id.task().map(Into::into) {
                    self.emit(EventKind::TaskNotAcked { task, why: why.clone() });
                }
            }
            CoderEvent::SessionLost => self.agent.cli_session = None,
            CoderEvent::Output(reply) => self.emit(EventKind::CoderSaid { reply: *reply }),
            CoderEvent::Returned { call, output, failed, progress } => {
                self.activation.totals.tool_calls += 1;
                self.expire_sites();
                self.halt_for_sites();
                self.count_coder_call(*progress);
                if let Some(fingerprint) = progress {
                    self.note_result(*fingerprint);
                    self.note_action();
                }
                let outcome =
                    if *failed { ToolOutcome::Failed(*output) } else { ToolOutcome::Done(*output) };
                self.emit(EventKind::ToolCompleted { call: *call, outcome, exit_code: None });
            }
            CoderEvent::PermissionRequested { call, facts, fingerprint } => {
                self.request_permission(*call, facts, *fingerprint)
            }
            CoderEvent::Idle(screen) => self.project.pane_is_idle(&self.id, *screen),
            CoderEvent::Dialog(screen) => {
                self.project.update_task(&self.id, |progress| {
                    progress.need = screen.map(Need::Dialog).or(progress.question.map(Need::Help));
                });
                if let Some(task) = self.id.task().map(Into::into) {
                    self.emit(EventKind::TaskDialog { task, screen: *screen });
                }
            }
            CoderEvent::Ended { how, touched_config } => {
                self.project.head.is_config_suspect |= touched_config;
                return self.turn_ended(how);
            }
        }
        self.check_in();
    }

    fn turn_ended(mut self, how: &TurnEnd) {
        self.activation.waits_for_tasks = false;
        let Some(coding) = &mut self.activation.coding else { return self.check_in() };
        let is_our_doing = coding.curtailment.is_some() && self.project.can_resume(coding);
        let how = match how {
            TurnEnd::Failed(_) if is_our_doing && !coding.in_pane => &TurnEnd::Interrupted,
            other => other,
        };
        coding.crashes += u32::from(matches!(how, TurnEnd::Crashed(_)));
        let goes_on = coding.unacked().next().is_some();
        let finish = if coding.has_waited { Finish::Waiting } else { Finish::Replied };
        match how {
            TurnEnd::Answered(text) if goes_on => {
                coding.is_cut_off = false;
                text.iter().for_each(|text| self.answer_acked_requesters(*text));
                self.withdraw_permission_requests();
                self.activation.phase = Phase::Ready;
            }
            TurnEnd::Answered(text) => {
                if let Some(text) = text.filter(|_| self.answers_with_text()) {
                    self.answer(text);
                }
                return self.complete(finish);
            }
            TurnEnd::Crashed(error) if coding.crashes <= MAX_CRASHES => {
                self.emit(EventKind::CoderCrashed { error: text::one_line(error, ERROR_CHARS) });
                self.cut_off_turn();
            }
            TurnEnd::Failed(error) | TurnEnd::Crashed(error) => {
                return self.fail(text::one_line(error, ERROR_CHARS));
            }
            TurnEnd::Limited { why, resets_at } => return self.wait_for_provider(why, *resets_at),
            TurnEnd::Interrupted => {
                self.emit(EventKind::CoderHalted);
                self.cut_off_turn();
            }
        }
        self.advance();
    }

    /// Answers only the requesters whose signals the CLI has acknowledged, since the next turn
    /// answers the rest. A task or a sub-agent gives only one result, so it does not answer yet.
    fn answer_acked_requesters(&mut self, text: ContentId) {
        if !self.answers_with_text() || matches!(self.agent.role, Role::Task | Role::Sub(_)) {
            return;
        }
        let has_sent = |requester: &Requester, is_acked: bool| {
            let mut all = self.activation.coding.iter().flat_map(|coding| &coding.deliveries);
            all.any(|delivery| {
                delivery.is_acked == is_acked
                    && delivery.signal.cause.requester().as_ref() == Some(&requester.address)
            })
        };
        let later =
            self.agent.requesters.iter().filter(|it| has_sent(it, false)).cloned().collect();
        self.agent.requesters.retain(|it| has_sent(it, true) || !has_sent(it, false));
        self.answer(text);
        self.agent.requesters = later;
    }

    /// Its process is gone, and the next turn resumes the conversation.
    pub fn cut_off_turn(&mut self) {
        // A call that was running will never be reported, so assume that it changed a file.
        self.note_action();
        self.leave_turn(Phase::Ready);
    }

    pub fn leave_turn(&mut self, next: Phase) {
        self.activation.phase = next;
        if let Some(coding) = &mut self.activation.coding {
            coding.is_cut_off = true;
            coding.permission_requests.iter_mut().for_each(|asked| asked.is_orphan = true);
        }
    }

    /// Saves the unacknowledged signals for the next activation. The CLI keeps the history, so they
    /// would otherwise be lost.
    pub fn keep_unacked(&mut self) {
        let unacked = self.activation.coding.iter().flat_map(CoderState::unacked);
        let worth_keeping = unacked.filter(|signal| {
            !matches!(signal.cause, Cause::Nudge { .. } | Cause::Plan { .. } | Cause::Resume)
        });
        self.agent.unacked.extend(worth_keeping.cloned());
    }

    pub fn restore_unacked(&mut self) {
        let kept = std::mem::take(&mut self.agent.unacked).into_iter();
        if let Some(coding) = &mut self.activation.coding {
            coding.deliveries.extend(kept.map(|signal| SignalDelivery { signal, is_acked: false }));
        }
    }
}
