//! The state machine. `apply` checks an input, changes the state, then lets the scheduler act.

mod activation;
mod agenda;
mod agent_tasks;
mod answers;
mod approvals;
mod backlogs;
mod budget;
mod budget_timers;
mod charges;
mod chat_settings;
mod chats;
mod coder_calls;
mod coder_tools;
mod coders;
mod continuing;
mod deferred;
mod delegation;
mod forks;
mod grants;
mod guards;
mod inboxes;
mod landings;
mod lifecycle;
mod mail;
mod merge_queue;
mod monitors;
mod nudges;
mod outlook;
mod oversight;
mod permission_requests;
mod plan_mode;
mod plan_nudges;
mod plans;
mod platform_chats;
mod platform_notices;
mod platforms;
mod processes;
mod provider_waits;
mod refusal;
mod report_checks;
mod requests;
mod reviews;
mod round;
mod scheduled_tasks;
mod scheduler;
mod schedules;
mod senders;
mod sites;
mod spending;
mod subagents;
mod task_clock;
mod task_end;
mod task_rows;
mod tasks;
mod teams;
mod timers;
mod toolpacks;
mod unattended;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;

use volery_spec::{AgentId, Spec};

use self::agenda::Agenda;
use self::deferred::DeferredOp;
use self::inboxes::Inboxes;
pub use self::merge_queue::merge_queue_id;
pub use self::outlook::Outlook;
pub use self::refusal::Refusal;
use self::scheduler::{AgentGroup, RunStates};
use self::spending::Spending;
use self::task_rows::TaskRows;
use self::timers::Timers;
use crate::{
    Agent, Approval, ApprovalId, Checkpoint, Decision, Effect, Event, EventKind, Head, Input,
    Party, Route, RowChange, Signal, Snapshot, Status, Timer, Timestamp, ToolOutcome,
};

/// The whole state of a project in memory, and the rules that change it.
#[derive(Debug, Default)]
pub struct Project {
    spec: Arc<Spec>,
    head: Head,
    agents: BTreeMap<AgentId, Agent>,
    inboxes: Inboxes,
    timers: Timers,
    approvals: BTreeMap<ApprovalId, Approval>,
    spending: Spending,
    tasks: TaskRows,
    agenda: Agenda,

    /// The scheduler's index. It is derived from the rows above, so a restored project decides as
    /// the live one would.
    run_states: RunStates,
    /// Agents whose run state may have changed during this input.
    touched: BTreeSet<AgentId>,
    /// Changes to agents that may be checked out just now.
    deferred: VecDeque<DeferredOp>,
    now: Timestamp,
    decision: Decision,

    saved_head: Option<Head>,
    unsaved_agents: BTreeSet<AgentId>,
    unsaved_approvals: BTreeSet<ApprovalId>,
}

impl Project {
    pub fn restore(snapshot: Snapshot) -> Self {
        let mut project = Self {
            spec: snapshot.spec,
            saved_head: Some(snapshot.head.clone()),
            head: snapshot.head,
            agents: snapshot.agents.into_iter().collect(),
            inboxes: Inboxes::restore(snapshot.signals),
            timers: Timers::restore(snapshot.timers),
            approvals: snapshot
                .approvals
                .into_iter()
                .map(|approval| (approval.id, approval))
                .collect(),
            spending: Spending::restore(snapshot.spend),
            tasks: TaskRows::restore(snapshot.tasks, snapshot.teams),
            agenda: Agenda::restore(snapshot.plans, snapshot.schedules),
            ..Self::default()
        };
        for id in project.agent_ids() {
            project.update_run_state(&id);
        }
        project
    }

    /// Decides on one input. A refused input has changed nothing, and need not be journalled.
    pub fn apply(&mut self, now: Timestamp, input: &Input) -> Result<Decision, Refusal> {
        self.now = now;
        match input {
            Input::Configure(spec) => self.configure(spec),
            Input::ProposeConfig(proposal) => self.propose_config(*proposal),
            Input::ConfigVerified => self.config_verified()?,
            Input::ConfigRejected(errors) => {
                self.emit(None, EventKind::ConfigRejected { errors: *errors })
            }
            Input::Notice(text) => self.emit(None, EventKind::Notice { text: text.clone() }),
            Input::OpenChat(agent) => self.open_chat(agent.as_deref())?,
            Input::Converse(message) => self.converse(message)?,
            Input::ResumeChat(chat) => self.resume_chat(chat)?,
            Input::ChangeChat(chat, change) => self.change_chat(chat, change)?,
            Input::Interrupt(agent) => self.interrupt(agent)?,
            Input::Compact(agent) => self.compact(agent)?,
            Input::Run { message } => self.run_as(message.as_ref(), None)?,
            Input::RunUnattended { message, run } => self.run_as(message.as_ref(), Some(*run))?,
            Input::Start => self.start()?,
            Input::Stop => self.stop()?,
            Input::Pause => self.pause(),
            Input::Approve => self.approve()?,
            Input::RequestChanges(message) => {
                self.request_changes(Party::User, message, self.head.report_route.clone())?
            }
            Input::Send(message) => self.send_as(Party::User, message, Route::Local)?,
            Input::Answer { approval, verdict } => self.answer(*approval, verdict)?,
            Input::Task { by, op } => self.task_op(by.as_ref(), op)?,
            Input::AgentTask { agent, op } => self.agent_task_op(agent, op)?,
            Input::Agenda(op) => {
                self.decision.answer = Some(self.agenda_op(&Party::User, &Route::Local, op)?.into())
            }
            Input::CoderActs { agent, intent } => self.coder_acts(agent, intent)?,
            Input::ScriptActs { agent, intent } => self.script_acts(agent, intent)?,
            Input::PackActs(request) => self.pack_acts(request)?,
            Input::Bridge(event) => self.handle_bridge_event(event)?,
            Input::ForgetSender(id) => self.forget_sender(id)?,
            Input::Charge(op) => self.charge_op(op)?,
            Input::Site(op) => self.site_op(op)?,
            Input::Process(op) => self.process_op(op)?,
            Input::Checkpoint(taken) => {
                let agent = taken.by.turn().map(|turn| &turn.agent);
                self.emit(agent, EventKind::Checkpoint(Checkpoint::clone(taken)))
            }
            Input::Forked(fork) => self.forked(fork),
            Input::Relocated(locations) => self.relocate(locations),
            Input::Coder { agent, request, event } => {
                self.in_turn(agent, *request)?.handle_coder_event(event)
            }
            Input::CoderSpent { agent, model, usage } => self.coder_spent(agent, model, *usage),
            Input::CliSessionSaved { agent, cli_session } => {
                self.cli_session(agent, cli_session)?
            }
            Input::Prepared { agent, activation, tree } => {
                self.preparing(agent, *activation)?.prepared(tree)
            }
            Input::Settled { task, settlement, changes, checks, findings, touched_config } => {
                self.settled(task, *settlement, changes.as_ref(), *checks, *findings)?;
                self.head.is_config_suspect |= touched_config;
            }
            Input::ReportChecked { run, checks, touched_config } => {
                self.report_checked(*run, *checks)?;
                self.head.is_config_suspect |= touched_config;
            }
            Input::Merge { step, event } => self.merge_event(*step, event)?,
            Input::HostStarted => self.host_started(false),
            Input::HostStartedForTasks => self.host_started(true),
            Input::HostStopped => {
                self.host_ended(EventKind::HostStopped, &ToolOutcome::Interrupted)
            }
            Input::HostLost => self.host_ended(EventKind::HostLost, &ToolOutcome::Unknown),
            Input::HostLostSince(last_seen) => {
                self.discount_downtime(*last_seen);
                self.host_ended(EventKind::HostLost, &ToolOutcome::Unknown)
            }
            Input::Tick => self.fire_due_timers()?,
            Input::Previewed { approval, diff } => self.preview(*approval, *diff)?,
            Input::Briefed { agent, notes } => {
                let mut running = self.awaiting_estimate(agent)?;
                running.emit(EventKind::Briefed { notes: notes.clone() });
                running.check_in();
            }
            Input::Estimated { agent, estimate } => {
                self.awaiting_estimate(agent)?.estimated(estimate)
            }
            Input::ModelReplied { agent, request, reply, usage } => {
                let (running, flight) = self.awaiting_model(agent, *request)?;
                running.replied(flight, reply, *usage);
            }
            Input::Summarized { agent, request, digest, usage } => {
                self.awaiting_model(agent, *request)?.0.summarized(*digest, *usage);
            }
            Input::ModelFailed { agent, request, error, remedy, billed, reported } => {
                let (running, flight) = self.awaiting_model(agent, *request)?;
                let usage =
                    billed.map(|output| reported.unwrap_or_else(|| flight.estimate(output)));
                running.request_failed(flight, error, *remedy, usage);
            }
            Input::ToolUnavailable { agent, call, error } => {
                self.awaiting_tool(agent, *call)?.tool_unavailable(*call, error.clone());
            }
            Input::ToolFinished {
                agent,
                call,
                output,
                fingerprint,
                failed,
                exit_code,
                touched_config,
            } => {
                let outcome =
                    if *failed { ToolOutcome::Failed(*output) } else { ToolOutcome::Done(*output) };
                let running = self.awaiting_tool(agent, *call)?;
                running.project.head.is_config_suspect |= touched_config;
                running.tool_finished(*call, outcome, *fingerprint, *exit_code);
            }
        }
        self.wake_fork(input);
        self.schedule();
        self.sync_report_checks();
        self.start_batch();
        self.watch_backlogs();
        self.sync_clocks();
        self.fill_outboxes();
        Ok(take(&mut self.decision))
    }

    /// The rows that differ from the last call of `mark_saved`.
    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        let head =
            (self.saved_head.as_ref() != Some(&self.head)).then_some(RowChange::Head(&self.head));
        let agents = self.unsaved_agents.iter().map(|id| RowChange::Agent(id, self.agents.get(id)));
        let approvals = self
            .unsaved_approvals
            .iter()
            .map(|id| RowChange::Approval(*id, self.approvals.get(id)));
        head.into_iter()
            .chain(agents)
            .chain(self.inboxes.changes())
            .chain(self.timers.changes())
            .chain(approvals)
            .chain(self.spending.changes())
            .chain(self.tasks.changes())
            .chain(self.agenda.changes())
    }

    pub fn mark_saved(&mut self) {
        self.saved_head = Some(self.head.clone());
        self.unsaved_agents.clear();
        self.unsaved_approvals.clear();
        self.inboxes.mark_saved();
        self.timers.mark_saved();
        self.spending.mark_saved();
        self.tasks.mark_saved();
        self.agenda.mark_saved();
    }

    /// Whether the effect is still wanted. A later input of the same commit may have cancelled it.
    pub fn wants(&self, effect: &Effect) -> bool {
        match effect {
            Effect::CallModel { agent, request } => self.flight(agent, *request).is_some(),
            Effect::RunTool { agent, call, .. } => self.is_running(agent, *call),
            Effect::StartTurn { agent, request }
            | Effect::Steer { agent, request }
            | Effect::Reply { agent, request, .. }
            | Effect::Halt { agent, request } => self.is_in_turn(agent, *request),
            Effect::Prepare { agent, activation } => self.is_preparing(agent, *activation),
            Effect::Settle { task, settlement } => self.is_settling(task, *settlement),
            Effect::CheckReport { run } => self.is_checking_report(*run),
            Effect::Merge { step } => self.is_merge_step(*step),
            Effect::RemoveWorktree { agent } => !self.is_worktree_in_use(agent),
            Effect::StopProcess { .. } | Effect::AnswerCall { .. } => true,
            Effect::Abort { .. } | Effect::ClosePane(_) | Effect::Commit { .. } => true,
        }
    }

    /// The agents whose next requests the host must estimate, with `Input::Estimated`. Estimating
    /// has no effect on the world, so it needs no commit first.
    pub fn needs_estimate(&self) -> impl Iterator<Item = &AgentId> {
        self.run_states.estimating.iter()
    }

    /// When the host must send a `Tick`.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let timeout = self.tasks.first_deadline().filter(|_| self.head.hosted).map(|(due, _)| due);
        let firing = self.next_firing().map(|(due, _)| due);
        let timer = self.next_timer().map(|timer| timer.due);
        let resumption = self.resumes_at(None).filter(|_| self.is_live(AgentGroup::Tasks));
        [timer, timeout, firing, resumption, self.next_refusal()].into_iter().flatten().min()
    }

    pub fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn agent(&self, id: &str) -> Option<&Agent> {
        self.agents.get(id)
    }

    /// Every agent that the project has ever had, every chat, and the sub-agents at work, by id.
    pub fn agents(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.agents.iter()
    }

    /// An agent's undelivered signals, by priority then age.
    pub fn inbox(&self, id: &AgentId) -> impl Iterator<Item = &Signal> {
        self.inboxes.of(id)
    }

    pub fn timers_of(&self, id: &AgentId) -> impl Iterator<Item = &Timer> {
        self.timers.of(id)
    }

    pub fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.approvals.values()
    }

    /// Whether these agents may take steps now. Chats and tasks go on whatever the project's status.
    fn is_live(&self, group: AgentGroup) -> bool {
        let Head { hosted, paused, only_tasks, status, .. } = self.head;
        match group {
            AgentGroup::Configured => hosted && !only_tasks && !paused && status == Status::Running,
            AgentGroup::Chats => hosted && !only_tasks,
            AgentGroup::Tasks => hosted && !self.head.is_dormant,
        }
    }

    /// Whether new work may begin.
    fn may_start(&self, group: AgentGroup) -> bool {
        let is_held = group == AgentGroup::Configured && self.head.report_checks.holds_team();
        self.is_live(group) && self.head.limit.is_none() && !is_held
    }

    fn group_of(&self, id: &AgentId) -> AgentGroup {
        AgentGroup::of(id, self.agents.get(id).map_or(&[], Agent::ancestors))
    }

    fn agent_ids(&self) -> Vec<AgentId> {
        self.agents.keys().cloned().collect()
    }

    fn put_agent(&mut self, id: AgentId, agent: Agent) {
        self.touched.insert(id.clone());
        self.unsaved_agents.insert(id.clone());
        self.agents.insert(id, agent);
    }

    fn remove_agent(&mut self, id: &AgentId) {
        self.end_processes_of(id);
        self.touched.insert(id.clone());
        self.unsaved_agents.insert(id.clone());
        self.agents.remove(id);
    }

    fn emit(&mut self, agent: Option<&AgentId>, kind: EventKind) {
        self.decision.events.push(Event { agent: agent.cloned(), kind });
    }
}
