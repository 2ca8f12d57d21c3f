//! Carries out committed effects, each as a task that reports its result to the host.

mod baseline;
mod briefing;
mod calls;
mod check_lines;
mod check_pool;
mod check_run;
mod check_scripts;
mod check_settings;
mod checks;
mod commit_message;
mod file_kinds;
mod finished;
mod merging;
mod output_schema;
mod preparation;
mod report_checks;
mod sandbox_cleanup;
mod settlement;
mod setup;
mod sites;
mod sources;
mod start_checks;
mod worktrees;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use volery_core::{
    Activation, Agent, Approval, Content, Effect, Event, EventKind, Input, Project, Subject,
    Timestamp,
};
use volery_project::Error;
use volery_spec::{AgentId, NotReady};

use self::check_pool::CheckPool;
pub(crate) use self::finished::Finished;
pub(crate) use self::preparation::WorktreePlan;
use self::sandbox_cleanup::SandboxCleanup;
use self::sites::SiteQuestions;
use crate::agent::{AgentSession, AgentSessions, Resources};
use crate::checkpoints::Checkpoints;
use crate::coder::{TurnReport, Turns, WorkspaceLock};
use crate::committer::Committer;
use crate::handle::{Handle, HostMode};
use crate::network::{Proxies, ProxyMessage};
use crate::processes::ProcessReport;
use crate::reload::Reloader;
use crate::sink::Sink;
use crate::toolpacks::{self, HookOutcome, PackHooks};

/// Once no activation has ended for this long, the memory of those that did is given back.
const FREE_MEMORY_AFTER_MS: u64 = 2_000;

const STARTS_AT_ONCE: usize = 8;

/// What work that is under way tells the host.
pub(crate) enum ExecutorEvent {
    Finished(Box<Finished>),
    Coder(TurnReport),
    Proxy(ProxyMessage),
    Process(Box<ProcessReport>),
    FilesChanged,
    ServersReady,
    /// An agent's workspace has been looked at, so its request can be sized up.
    Surveyed,
    /// The sandbox's guard has undone a forbidden change that a shell command made.
    Undone,
    HookEnded(HookOutcome),
}

pub(crate) struct Executor {
    events: Sink<ExecutorEvent>,
    hook_outcomes: Sink<HookOutcome>,
    host: Handle,
    pub reloader: Reloader,
    /// For activations that start from now on.
    resources: Arc<Resources>,
    sessions: AgentSessions,
    /// Calls from before a restart, which wait until the MCP servers have listed their tools.
    held_calls: Vec<Effect>,
    pub frees_memory_at: Option<Timestamp>,
    in_flight: HashMap<tokio::task::Id, (AgentId, AbortHandle)>,
    tasks: JoinSet<()>,
    /// Lets only a few requests start before the host's thread polls its sockets again. Otherwise,
    /// with many agents, no request would be written until all had connected.
    start_permits: Arc<Semaphore>,
    pub turns: Turns,
    checkpoints: Arc<Checkpoints>,
    pub pack_hooks: PackHooks,
    workspace_locks: HashMap<AgentId, WorkspaceLock>,
    /// Commits and removals of worktrees, which run to their end even at shutdown.
    commits: JoinSet<()>,
    task_checks: Arc<CheckPool>,
    queue_checks: Arc<CheckPool>,
    cleanup: SandboxCleanup,
    site_questions: SiteQuestions,
    has_given_sandbox_notice: bool,
    /// About files of instructions, which many agents read.
    given_warnings: HashSet<String>,
}

impl Executor {
    /// Fails if a key, a URL or the sandbox that the team needs is missing. What a task needs is
    /// checked when it is submitted.
    pub fn start(
        committer: &mut Committer,
        host: Handle,
        events: Sink<ExecutorEvent>,
        mode: HostMode,
    ) -> Result<Self, Error> {
        let mut resources = Resources::new(
            committer.project().spec().clone(),
            committer.dir(),
            Arc::new(host.clone()),
            Proxies::new(committer.dir(), events.with(ExecutorEvent::Proxy)),
            None,
        )?;
        let undone = events.clone();
        resources.guard.listen(move || undone.send(ExecutorEvent::Undone));
        resources.guard.recover();
        resources.processes.listen(events.with(ExecutorEvent::Process));
        let mut cleanup = SandboxCleanup::new(events.clone());
        cleanup.track(&mut resources);
        resources.start_servers(None)?;
        committer.secrets = resources.secrets.clone();
        if mode != HostMode::Tasks {
            volery_project::check_prices(&resources.spec)?;
            resources.check()?;
            // A task's model, or one from a later configuration, is noted at its first request.
            for (name, model) in BTreeMap::from_iter(resources.models()) {
                model.iter().for_each(|model| committer.note_price(name, model.pricing()));
            }
        }
        toolpacks::discard_unused(committer.dir(), &resources.packs);
        let mut pack_hooks = PackHooks::default();
        pack_hooks.follow(&resources.packs);
        let notices = events.with(|text| ExecutorEvent::Finished(Finished::Progress(text).into()));
        let checkpoints = Checkpoints::new(committer.dir(), host.clone(), notices);
        let executor = Self {
            pack_hooks,
            reloader: Reloader::new(committer, events.with(|()| ExecutorEvent::FilesChanged))?,
            turns: Turns::new(events.with(ExecutorEvent::Coder), checkpoints.clone()),
            checkpoints,
            hook_outcomes: events.with(ExecutorEvent::HookEnded),
            events,
            workspace_locks: HashMap::new(),
            commits: JoinSet::new(),
            task_checks: CheckPool::for_tasks(),
            queue_checks: CheckPool::for_queue(),
            cleanup,
            site_questions: SiteQuestions::default(),
            has_given_sandbox_notice: false,
            given_warnings: HashSet::new(),
            host,
            resources: Arc::new(resources),
            sessions: AgentSessions::default(),
            held_calls: Vec::new(),
            frees_memory_at: None,
            in_flight: HashMap::new(),
            tasks: JoinSet::new(),
            start_permits: Semaphore::new(STARTS_AT_ONCE).into(),
        };
        executor.await_servers();
        Ok(executor)
    }

    /// Turns what has happened into inputs of the open batch.
    pub fn receive(
        &mut self,
        event: ExecutorEvent,
        committer: &mut Committer,
    ) -> Result<(), Error> {
        match event {
            ExecutorEvent::Finished(finished) => {
                let has_touched_config = finished.has_touched_config();
                finished.report(committer);
                if has_touched_config {
                    self.reloader.reload(committer)?;
                }
            }
            ExecutorEvent::Coder(report) => {
                let (agent, request, event) = *report;
                let is_over = self.turns.hear(committer, agent, request, event);
                if is_over && committer.project().head().is_config_suspect {
                    self.reloader.reload(committer)?;
                }
            }
            ExecutorEvent::Proxy(message) => self.site_questions.receive(message, committer),
            ExecutorEvent::Process(report) => {
                self.resources.processes.receive(*report, committer);
                if committer.project().head().is_config_suspect {
                    self.reloader.reload(committer)?;
                }
            }
            ExecutorEvent::FilesChanged => {
                let debounce = committer.project().spec().watch.debounce.0;
                self.reloader.due = Some(volery_project::now().plus(debounce));
            }
            // The batch that these start takes up what has waited for them.
            ExecutorEvent::ServersReady | ExecutorEvent::Surveyed => {}
            ExecutorEvent::Undone => drop(self.report_undone(committer)?),
            ExecutorEvent::HookEnded(outcome) => self.pack_hooks.ended(outcome, committer),
        }
        Ok(())
    }

    /// What the configured agents lack.
    pub fn check(&self) -> Result<(), NotReady> {
        self.resources.check()
    }

    /// An agent's tools are fixed when it wakes, so none wakes until the MCP servers have listed theirs.
    fn await_servers(&self) {
        if !self.resources.spec.mcp_servers.is_empty() {
            let (pool, events) = (self.resources.mcp.clone(), self.events.clone());
            tokio::spawn(async move {
                pool.ready().await;
                events.send(ExecutorEvent::ServersReady);
            });
        }
    }

    fn report_servers(&self, committer: &mut Committer) -> Result<(), Error> {
        for notice in self.resources.mcp.take_notices() {
            committer.decide(Input::Notice(self.resources.secrets.mask(notice)))?;
        }
        Ok(())
    }

    /// Whether the agent's session would lack the tools of a server that is still starting.
    fn awaits_servers(&self, agent: &AgentId) -> bool {
        self.sessions.get(agent).is_none() && !self.resources.mcp.is_ready()
    }

    /// Tells the user what was undone after commands. Returns whether there was anything.
    pub fn report_undone(&self, committer: &mut Committer) -> Result<bool, Error> {
        let reports = self.resources.guard.take_reports();
        for report in &reports {
            committer.decide(Input::Notice(committer.masked(report.clone())))?;
        }
        Ok(!reports.is_empty())
    }

    /// Whether results of other agents may be about to arrive.
    pub fn is_busy_elsewhere(&self) -> bool {
        self.sessions.count() > 1
    }

    pub fn free_memory_if_due(&mut self) {
        if self.frees_memory_at.take_if(|due| *due <= volery_project::now()).is_some() {
            self.sessions.forget_closed();
            self.checkpoints.forget_idle();
            self.in_flight.shrink_to_fit();
            volery_sandbox::release_free_heap();
        }
    }

    /// Ends every request and command, and waits until they have let go.
    pub async fn shutdown(&mut self) {
        self.tasks.shutdown().await;
        self.pack_hooks.stop().await;
        self.turns.shutdown().await;
        self.resources.processes.stop_all().await;
        self.sessions = AgentSessions::default();
        self.resources.guard.settle().await;
        self.cleanup.close().await;
        self.remove_check_worktrees();
        while self.commits.join_next().await.is_some() {}
    }

    /// Sizes up the requests and previews the approvals that the batch leads to, so that those share
    /// its commit.
    pub fn prepare(&mut self, committer: &mut Committer) -> Result<(), Error> {
        loop {
            if let Some(notice) =
                self.resources.sandbox_notice().filter(|_| !self.has_given_sandbox_notice)
            {
                self.has_given_sandbox_notice = true;
                committer.decide(Input::Notice(notice.into()))?;
            }
            self.report_servers(committer)?;
            self.site_questions.decide(committer);
            crate::tasks::submit_reviews(committer)?;
            crate::tasks::submit_scheduled(committer)?;
            let news = committer.take_events()?;
            for (seq, event) in &news {
                self.absorb(*seq, event, committer)?;
            }
            let project = committer.project();
            let next = project
                .needs_estimate()
                .find(|id| !self.awaits_servers(id) && !self.sessions.is_surveying(id))
                .cloned();
            let Some(id) = next else {
                if news.is_empty() {
                    return Ok(());
                }
                continue;
            };
            if !self.brief(&id, committer)? {
                continue;
            }
            let project = committer.project();
            let estimate = match (self.session(&id, project), project.agent(id.as_str())) {
                (Ok(session), Some(agent)) if let Some(activation) = agent.activation() => {
                    session.estimate(agent, activation, project.head(), committer.journal())?
                }
                (Ok(_), _) => Err(format!("`{id}` is not at work").into()),
                (Err(missing), _) => Err(missing),
            };
            let name =
                project.agent(id.as_str()).and_then(Agent::activation).map(Activation::model);
            let unpriced = name.zip(self.sessions.get(&id)).and_then(|(name, session)| {
                let model =
                    session.model(name).ok().filter(|it| it.pricing().no_price().is_some())?;
                Some((name.to_owned(), model))
            });
            if let Some((name, model)) = unpriced {
                committer.note_price(&name, model.pricing());
            }
            let estimate = estimate.map_err(Into::into);
            committer.decide(Input::Estimated { agent: id, estimate })?;
        }
    }

    fn absorb(&mut self, seq: u64, event: &Event, committer: &mut Committer) -> Result<(), Error> {
        self.pack_hooks.notice(&event.kind);
        match (&event.agent, &event.kind) {
            (None, EventKind::Configured)
                if !Arc::ptr_eq(&self.resources.pinned, committer.project().spec()) =>
            {
                let mut resources = Resources::new(
                    committer.project().spec().clone(),
                    committer.dir(),
                    Arc::new(self.host.clone()),
                    self.resources.proxies.clone(),
                    Some(&self.resources),
                )?;
                self.cleanup.track(&mut resources);
                resources.start_servers(Some(&self.resources))?;
                if !Arc::ptr_eq(
                    &std::mem::replace(&mut self.resources, Arc::new(resources)).mcp,
                    &self.resources.mcp,
                ) {
                    self.await_servers();
                }
                committer.secrets = self.resources.secrets.clone();
                self.pack_hooks.follow(&self.resources.packs);
                self.reloader.follow(committer)?;
            }
            (
                _,
                EventKind::ApprovalRequested(Approval {
                    id,
                    subject: Subject::Call { agent, call, kind },
                    ..
                }),
            ) if committer.project().call(agent, *call).is_some() => {
                let call = committer.journal().call(*call)?;
                let is_early = self.awaits_servers(agent);
                let toolbox =
                    self.session(agent, committer.project()).map(|session| &session.toolbox);
                let diff = toolbox
                    .ok()
                    .and_then(|toolbox| toolbox.job(&kind.tool, &call).ok()?.preview(toolbox));
                if is_early {
                    self.sessions.close(agent);
                }
                if let Some(diff) = diff {
                    let diff = committer.keep(Content::Text(diff));
                    // Refused if a later input of the batch has closed the approval.
                    let _ = committer.decide(Input::Previewed { approval: *id, diff });
                }
            }
            (Some(agent), kind) => {
                self.sessions.absorb(agent, (seq, kind), committer.journal())?;
                if kind.ends().is_some() {
                    self.resources.processes.forget_gone(committer.project());
                    self.frees_memory_at = Some(volery_project::now().plus(FREE_MEMORY_AFTER_MS));
                }
            }
            (None, _) => {}
        }
        Ok(())
    }

    pub fn carry_out(&mut self, effects: &[Effect], committer: &Committer) -> Result<(), Error> {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.in_flight.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        self.site_questions.send_answers(&mut self.turns);
        self.pack_hooks.start_due(
            committer,
            &self.resources.secrets,
            &self.host,
            &self.hook_outcomes,
        );
        let held = std::mem::take(&mut self.held_calls);
        for effect in held.iter().chain(effects).filter(|effect| committer.project().wants(effect))
        {
            match effect {
                Effect::RunTool { agent, .. } if self.awaits_servers(agent) => {
                    self.held_calls.push(effect.clone())
                }
                Effect::CallModel { agent, request } => self.call_model(agent, *request, committer),
                Effect::RunTool { agent, call, facts } => {
                    self.run_tool(agent, *call, facts, committer)?
                }
                Effect::StartTurn { agent, .. } => {
                    let (stamp, workspace_lock) =
                        (self.reloader.stamp.renewed(), self.workspace_lock(agent));
                    self.turns.start(&self.resources, committer, agent, stamp, workspace_lock)?;
                }
                Effect::Steer { agent, request } => self.turns.steer(committer, agent, *request)?,
                Effect::Reply { agent, request, call, denial } => {
                    self.turns.reply(agent, *request, *call, denial.clone())
                }
                Effect::AnswerCall { id, cap } => self.turns.calls.answer(*id, *cap),
                Effect::Halt { agent, .. } => self.turns.interrupt(agent),
                Effect::Prepare { agent, activation } => {
                    self.make_worktree(agent, *activation, committer.project())
                }
                Effect::Commit { agent } => self.commit_worktree(agent, committer.project()),
                Effect::Settle { task, settlement } => self.settle(task, *settlement, committer)?,
                Effect::CheckReport { run } => self.check_report(*run, committer.project()),
                Effect::Merge { step } => self.merge(*step, committer)?,
                Effect::RemoveWorktree { agent } => {
                    self.remove_worktree(agent, committer.project())
                }
                Effect::StopProcess { agent, number } => {
                    self.resources.processes.stop(agent, *number)
                }
                Effect::ClosePane(_) => {}
                Effect::Abort { agent } => {
                    if let Some(session) = self.sessions.get(agent) {
                        session.toolbox.context.sandbox.release();
                    }
                    self.turns.interrupt(agent);
                    self.in_flight
                        .values()
                        .filter(|(owner, _)| owner == agent)
                        .for_each(|(_, task)| task.abort());
                }
            }
        }
        let has_check_worktrees = !self.task_checks.is_empty() || !self.queue_checks.is_empty();
        if has_check_worktrees && !committer.project().has_tasks_under_way() {
            self.remove_check_worktrees();
        }
        Ok(())
    }

    fn session(&mut self, id: &AgentId, project: &Project) -> Result<&mut AgentSession, NotReady> {
        self.sessions.of(id, &self.resources, project)
    }

    fn workspace_lock(&mut self, agent: &AgentId) -> WorkspaceLock {
        self.workspace_locks.retain(|_, workspace_lock| Arc::strong_count(workspace_lock) > 1);
        self.workspace_locks.entry(agent.clone()).or_default().clone()
    }

    /// `finish` gets `None` if the work panicked, so that the agent is never left waiting.
    fn spawn<T>(
        &mut self,
        agent: &AgentId,
        work: impl Future<Output = T> + Send + 'static,
        finish: impl FnOnce(AgentId, Option<T>) -> Finished + Send + 'static,
    ) {
        let (events, id) = (self.events.clone(), agent.clone());
        let task = self.tasks.spawn(async move {
            let outcome = AssertUnwindSafe(work).catch_unwind().await.ok();
            events.send(ExecutorEvent::Finished(Box::new(finish(id, outcome))));
        });
        self.in_flight.insert(task.id(), (agent.clone(), task));
    }
}
