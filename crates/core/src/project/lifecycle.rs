//! The project's status, its configuration and its host.

use std::sync::Arc;

use volery_spec::{AgentId, Priority, Spec};

use super::{AgentGroup, Outlook, Project, Refusal};
use crate::{
    Agent, Cancellation, Cause, EventKind, Head, Party, ProcessEnd, RefusedRequests, Route, Status,
    ToolOutcome, UnroutedMessage,
};

impl Project {
    pub(super) fn configure(&mut self, spec: &Arc<Spec>) {
        let old = std::mem::replace(&mut self.spec, Arc::clone(spec));
        self.stop_processes(|_, id| !old.confines_like(spec) || spec.member(id.as_str()).is_none());
        self.withdraw_proposal();
        self.head.declined = None;
        if old.backend.runner.models != spec.backend.runner.models {
            self.forget_models();
        }
        if old.checks != spec.checks {
            self.renew_report_baseline();
        }
        self.emit(None, EventKind::Configured);
        self.warn_of_moved_team_chat(&old);
        self.withdraw_plan_nudge();
        self.review_schedules();
        self.review_budget_timers();
        self.answer_listed_sites();
        for member in spec.members() {
            if !self.agents.contains_key(&member.id) {
                self.put_agent(member.id, Agent { since: self.now, ..Agent::default() });
            }
        }
        // A removed agent keeps its row and its inbox, and goes on from there if it comes back.
        for id in self.agent_ids() {
            if spec.member(id.as_str()).is_some() {
                self.withdraw_disabled_nudges(&id);
                self.sync_monitors(&id);
            } else if let Some(running) = self.check_out(&id) {
                running.cancel(Cancellation::Removed);
            } else {
                self.dismiss(&id);
                self.timers.cancel(&id, |_| true);
            }
            self.touched.insert(id);
        }
    }

    /// Forgets what was learnt about models, because a name may now stand for a different model.
    fn forget_models(&mut self) {
        self.head.rate_limited_until.clear();
        self.head.windows.clear();
        self.head.stated_rates.clear();
        self.head.guessed_windows.clear();
        for id in self.active_agents().into_iter().filter(|_| !self.head.hosted).collect::<Vec<_>>()
        {
            if let Some(mut running) = self.check_out(&id) {
                if running.activation.coding.is_none() {
                    running.activation.models.clear();
                }
                running.adopt_models();
            }
        }
    }

    pub(super) fn run(&mut self, message: Option<&UnroutedMessage>) -> Result<(), Refusal> {
        if message.is_none() && self.can_only_resume() {
            self.set_running();
            return Ok(());
        }
        if self.spec.agents.is_empty() && message.is_none() && self.has_agenda() {
            // Only schedules that start tasks work without agents.
            self.set_running();
            return Ok(());
        }
        if self.spec.agents.is_empty() {
            return Err(Refusal::NoAgents);
        }
        let addressed = message
            .map(|message| self.address(&Party::User, message).map(|to| (to, message)))
            .transpose()?;
        let is_new = !self.head.begun;
        if addressed.is_none() {
            if self.outlook() == Outlook::Reported {
                if self.lift_limits(self.active_agents()) {
                    self.emit(None, EventKind::Resumed);
                }
                return Ok(());
            }
            if is_new
                && self.spec.task.is_none()
                && self.run_states.all_quiet()
                && !self.has_agenda()
            {
                return Err(Refusal::NothingToDo);
            }
        }

        self.set_running();
        self.head.begun = true;
        let was_stalled = self.outlook() == Outlook::Stalled;
        let coordinator = self.spec.communication.coordinator_agent.clone();
        for id in self.run_states.failed().cloned().collect::<Vec<_>>() {
            self.signal(&id, Priority::P2, Cause::Resume, self.provenance_of(&id).route.into());
        }
        match addressed {
            Some((to, message)) => self.post_from_user(to, message),
            None if is_new && self.spec.task.is_some() => {
                self.signal(&coordinator, Priority::P2, Cause::Task, Route::Unprompted.into())
            }
            None if was_stalled => self.unstall(&coordinator),
            None => {}
        }
        Ok(())
    }

    /// Whether the agent team has no work to begin, but there is a stop, a pause or a limit to
    /// undo.
    fn can_only_resume(&self) -> bool {
        let Head { begun, paused, status, .. } = self.head;
        let has_work = begun || self.spec.task.is_some() || self.has_agenda();
        !has_work && (status == Status::Stopped || paused || self.is_limited())
    }

    pub(super) fn start(&mut self) -> Result<(), Refusal> {
        self.require("start", &[Status::Initialized, Status::Stopped, Status::Running])?;
        self.set_running();
        Ok(())
    }

    pub(super) fn stop(&mut self) -> Result<(), Refusal> {
        let had_others = self.cancel_tasks() | self.stop_chats() | self.stop_processes(|_, _| true);
        if had_others {
            // The end of its tasks must not wake a chat.
            self.park_chats();
        }
        match self.head.status {
            Status::Running | Status::Stopped => {}
            _ if had_others => return Ok(()),
            status => {
                let why = format!(
                    "there is nothing to stop: the project is {status}, and no task or chat is at work"
                );
                return Err(Refusal::NotNow(why));
            }
        }
        self.set_status(Status::Stopped);
        self.cancel_all(AgentGroup::Configured, Cancellation::Stopped);
        Ok(())
    }

    pub(super) fn pause(&mut self) {
        if self.head.status == Status::Running && !self.head.paused {
            self.head.paused = true;
            self.emit(None, EventKind::Paused);
            self.stop_team_processes();
            self.suspend(self.active_on(AgentGroup::Configured), &ToolOutcome::Interrupted);
        }
    }

    pub(super) fn approve(&mut self) -> Result<(), Refusal> {
        self.require("approve", &[Status::Submitted])?;
        self.set_status(Status::Completed);
        self.renew_report_baseline();
        self.tell_of_unread_posts();
        Ok(())
    }

    pub(super) fn request_changes(
        &mut self,
        from: Party,
        message: &UnroutedMessage,
        route: Route,
    ) -> Result<(), Refusal> {
        self.require("request changes", &[Status::Submitted])?;
        let to = self.address(&Party::User, message)?;
        self.set_running();
        self.head.refused = RefusedRequests::default();
        self.post_from_person(from, to, message, route);
        Ok(())
    }

    pub(super) fn send_as(
        &mut self,
        from: Party,
        message: &UnroutedMessage,
        route: Route,
    ) -> Result<(), Refusal> {
        self.may_send()?;
        let to = self.address(&Party::User, message)?;
        self.post_from_person(from, to, message, route);
        Ok(())
    }

    /// Nothing would ever read a message to a completed project.
    pub(super) fn may_send(&self) -> Result<(), Refusal> {
        self.require(
            "send",
            &[Status::Initialized, Status::Running, Status::Submitted, Status::Stopped],
        )
    }

    pub(super) fn host_started(&mut self, only_tasks: bool) {
        (self.head.hosted, self.head.only_tasks) = (true, only_tasks);
        self.settle_again();
        self.ask_for_merge_step();
        self.forfeit_reservations(|_| true);
        self.write_off_calls();
        self.head.guessed_windows.clear();
        self.emit(None, EventKind::HostStarted);
        self.resume_platform_chats();
        for id in self.active_agents() {
            if let Some(running) = self.check_out(&id) {
                running.adopt_models();
            }
        }
    }

    pub(super) fn host_ended(&mut self, how: EventKind, running_calls: &ToolOutcome) {
        self.head.hosted = false;
        let is_lost = how == EventKind::HostLost;
        let end =
            if how == EventKind::HostStopped { ProcessEnd::Stopped } else { ProcessEnd::Lost };
        self.emit(None, how);
        self.forget_processes(&end);
        if is_lost {
            self.write_off_calls();
        }
        for id in self.active_agents().into_iter().filter(|_| is_lost) {
            if let Some(running) = self.check_out(&id) {
                running.write_off_request();
            }
        }
        self.head.is_config_suspect |= self.tasks.open().any(|task| self.is_being_checked(task));
        self.suspend(self.active_agents(), running_calls);
        self.park_chats();
    }

    fn require(&self, action: &str, allowed: &[Status]) -> Result<(), Refusal> {
        match self.head.status {
            status if allowed.contains(&status) => Ok(()),
            status => Err(Refusal::WrongStatus { action: action.into(), status }),
        }
    }

    pub(super) fn set_running(&mut self) {
        let is_first_start = self.head.status == Status::Initialized;
        // A server also starts a project that is running, to take it over from a background host.
        if self.head.status != Status::Running || self.head.paused {
            self.head.unattended = None;
        }
        self.set_status(Status::Running);
        self.head.only_tasks = false;
        self.unblock_report();
        self.resume_platform_chats();
        if is_first_start {
            // A monitor should not count the time between `init` and the first start as quiet time.
            for id in self.agent_ids() {
                let agent = self.agents.remove(&id).unwrap_or_default();
                self.put_agent(id.clone(), Agent { since: self.now, ..agent });
                self.sync_monitors(&id);
            }
        }
        let was_limited = self.lift_limits(self.active_agents());
        if std::mem::take(&mut self.head.paused) || was_limited {
            self.emit(None, EventKind::Resumed);
            self.touched.extend(self.active_agents());
        }
    }

    fn is_limited(&self) -> bool {
        let is_held = |group| self.run_states.anyone_is_held(group);
        self.head.limit.is_some() || AgentGroup::ALL.into_iter().any(is_held)
    }

    /// Lifts the project's limit and those of these agents. Returns whether there was any.
    pub(super) fn lift_limits(&mut self, agents: Vec<AgentId>) -> bool {
        agents.iter().for_each(|id| self.retry_coder_now(id));
        let was_limited = self.is_limited();
        if was_limited {
            (self.head.limit, self.head.resumes_at) = (None, None);
            self.head.hops_reset_at = self.head.last_ids.signal;
            for id in agents {
                self.release(&id, |_| true);
            }
        }
        was_limited
    }

    pub(super) fn set_status(&mut self, status: Status) {
        if std::mem::replace(&mut self.head.status, status) != status {
            self.emit(None, EventKind::StatusChanged { status });
        }
    }

    pub(super) fn active_agents(&self) -> Vec<AgentId> {
        self.agents
            .iter()
            .filter(|(_, agent)| agent.activation().is_some())
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub(super) fn active_on(&self, group: AgentGroup) -> Vec<AgentId> {
        self.active_agents().into_iter().filter(|id| self.group_of(id) == group).collect()
    }

    pub(super) fn cancel_all(&mut self, group: AgentGroup, reason: Cancellation) {
        for id in self.active_on(group) {
            if let Some(running) = self.check_out(&id) {
                running.cancel(reason);
            }
        }
    }

    fn suspend(&mut self, agents: Vec<AgentId>, running_calls: &ToolOutcome) {
        for id in agents {
            if let Some(running) = self.check_out(&id) {
                running.suspend(running_calls);
            }
        }
    }
}
