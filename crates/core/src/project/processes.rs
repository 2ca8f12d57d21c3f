//! Background processes: when they are stopped, who waits for them, and who is told of their end.
//!
//! Nothing tells a build from a server that will never exit. So an agent that goes quiet with work left
//! and a process running is taken to wait for it, and is only woken now and then to think again.

use volery_spec::{AgentId, Priority, Tool};

use super::activation::RunningAgent;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Activation, Agent, BackgroundProcess, CallState, Cause, Effect, EventKind, Finish, ProcessEnd,
    ProcessNews, ProcessOp, Role, TimerPurpose,
};

/// Later waits are as long as the process is old, so they double.
const FIRST_WAIT_MS: u64 = 5 * 60_000;
/// An older process no longer keeps its agent from being nudged or reminded.
const LONGEST_AWAITED_MS: u64 = 8 * 60 * 60_000;

impl Project {
    pub(super) fn process_op(&mut self, op: &ProcessOp) -> Result<(), Refusal> {
        match op.clone() {
            ProcessOp::Started { agent, number, command } => {
                self.process_started(agent, number, command)
            }
            ProcessOp::Ended { agent, number, end, output, is_told } => {
                let mut all = self.head.processes.iter();
                let place = all.position(|it| it.agent == agent && it.number == number);
                let process = self.head.processes.remove(place.ok_or(Refusal::Stale)?);
                let news = ProcessNews { output, ..self.record_end(&process, end) };
                if !is_told {
                    self.tell_of_process(&agent, news, !process.is_stopping);
                }
            }
            ProcessOp::ChatLeft(chat) => self
                .stop_processes(|_, agent| *agent == chat)
                .then_some(())
                .ok_or(Refusal::Stale)?,
        }
        Ok(())
    }

    /// A process is recorded even if its call has been cancelled since, and is then stopped.
    fn process_started(&mut self, agent: AgentId, number: u32, command: String) {
        let round = self.agents.get(&agent).and_then(Agent::activation).and_then(Activation::round);
        let call = round.into_iter().flat_map(|round| &round.calls).find(|call| {
            call.state == CallState::Running && call.intent.tool() == Some(Tool::Shell.into())
        });
        let may_touch_config = call.is_none_or(|call| call.may_touch_config(&agent, &self.spec));
        let is_stopping = call.is_none() || self.has_reported(&agent);
        if is_stopping {
            self.decision.effects.push(Effect::StopProcess { agent: agent.clone(), number });
        }
        if let Some(row) = self.agents.get_mut(&agent) {
            row.last_process = number;
            self.unsaved_agents.insert(agent.clone());
        }
        let started = EventKind::ProcessStarted { process: number, command: command.clone() };
        self.emit(Some(&agent), started);
        self.head.processes.push(BackgroundProcess {
            agent,
            number,
            command,
            started_at: self.now,
            may_touch_config,
            is_stopping,
        });
    }

    fn record_end(&mut self, process: &BackgroundProcess, end: ProcessEnd) -> ProcessNews {
        let BackgroundProcess { agent, number, command, .. } = process.clone();
        self.head.is_config_suspect |= process.may_touch_config;
        let ended =
            EventKind::ProcessEnded { process: number, command: command.clone(), end: end.clone() };
        self.emit(Some(&agent), ended);
        ProcessNews { number, command, end: Some(end), output: None }
    }

    /// News that `wakes` nobody still goes to an agent that is at work or waits for it. Any other
    /// agent gets it when it next wakes.
    fn tell_of_process(&mut self, id: &AgentId, news: ProcessNews, wakes: bool) {
        let Some(agent) = self.agents.get(id) else { return };
        let listens = wakes || agent.activation().is_some() || self.awaits_processes(id);
        if listens && !self.has_reported(id) {
            self.signal(id, Priority::P1, Cause::Process(news.into()), self.provenance_of(id));
        } else if let Some(agent) = self.agents.get_mut(id) {
            agent.untold.push(news);
            self.unsaved_agents.insert(id.clone());
        }
    }

    /// Stops the processes of the agents that `is_meant` picks. Returns whether there was any.
    pub(super) fn stop_processes(&mut self, is_meant: impl Fn(&Self, &AgentId) -> bool) -> bool {
        let mut processes = std::mem::take(&mut self.head.processes);
        let mut has_any = false;
        for process in &mut processes {
            if !process.is_stopping && is_meant(self, &process.agent) {
                (process.is_stopping, has_any) = (true, true);
                let (agent, number) = (process.agent.clone(), process.number);
                self.decision.effects.push(Effect::StopProcess { agent, number });
            }
        }
        self.head.processes = processes;
        has_any
    }

    pub(super) fn stop_team_processes(&mut self) {
        self.stop_processes(|project, agent| project.group_of(agent) == AgentGroup::Configured);
    }

    /// For a task or a sub-agent whose work is over.
    pub(super) fn end_processes_of(&mut self, id: &AgentId) {
        self.stop_processes(|_, agent| agent == id);
        self.timers.cancel(id, |purpose| *purpose == TimerPurpose::Processes);
        self.withdraw_signals(id, |cause| matches!(cause, Cause::Process(_)));
    }

    /// They end with their host, and nothing starts them again.
    pub(super) fn forget_processes(&mut self, end: &ProcessEnd) {
        for process in std::mem::take(&mut self.head.processes) {
            let news = self.record_end(&process, end.clone());
            self.tell_of_process(&process.agent, news, false);
        }
    }

    pub fn processes_of<'a>(
        &'a self,
        agent: &'a AgentId,
    ) -> impl Iterator<Item = &'a BackgroundProcess> {
        self.head.processes.iter().filter(move |it| it.agent == *agent && !it.is_stopping)
    }

    /// How long the agent may now wait for its processes, if it has one that is worth waiting for.
    fn process_wait_ms(&self, agent: &AgentId) -> Option<u64> {
        let age = self.processes_of(agent).map(|it| self.now.since(it.started_at)).min()?;
        (age < LONGEST_AWAITED_MS).then_some(age.max(FIRST_WAIT_MS))
    }

    /// Has a quiet agent wait for its processes. Returns whether it does.
    pub(super) fn await_processes(&mut self, agent: &AgentId) -> bool {
        let Some(wait) = self.process_wait_ms(agent) else { return false };
        self.set_timer(agent, self.now.plus(wait), TimerPurpose::Processes);
        true
    }

    pub(super) fn awaits_processes(&self, agent: &AgentId) -> bool {
        self.timers.of(agent).any(|timer| timer.purpose == TimerPurpose::Processes)
    }

    pub(super) fn tell_of_running_processes(&mut self, agent: &AgentId) {
        for BackgroundProcess { number, command, .. } in
            self.processes_of(agent).cloned().collect::<Vec<_>>()
        {
            self.tell_of_process(
                agent,
                ProcessNews { number, command, end: None, output: None },
                true,
            );
        }
    }
}

impl RunningAgent<'_> {
    /// Whether a configured agent that ends its activation so waits for its processes. Where nobody
    /// can submit a report, one that has answered and does not say that it waits is done.
    pub fn will_await_processes(&self, finish: Finish) -> bool {
        let has_work_left = || match finish {
            Finish::Waiting => true,
            Finish::Replied | Finish::Compacted => {
                !self.activation.useful || self.project.spec.anyone_holds(Tool::Submit)
            }
            _ => false,
        };
        self.agent.role == Role::Member
            && self.project.process_wait_ms(&self.id).is_some()
            && has_work_left()
    }
}
