//! Carries out committed effects, each as a task that mails back its result.

mod baseline;
mod calls;
mod check_lines;
mod check_scripts;
mod checks;
mod containers;
mod file_kinds;
mod groundwork;
mod settlement;
mod sources;
mod worktrees;

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use volery_core::*;
use volery_spec::AgentId;

pub(crate) use self::baseline::BASELINE;
use self::containers::Janitor;
pub(crate) use self::groundwork::{git_tree, worktree_plan};
pub(crate) use self::settlement::Settled;
use super::reload::Reloader;
use super::{Finished, Handle, Ledger, Mail, Remit};
use crate::Error;
use crate::agent::{Kit, Session, Sessions};
use crate::coder::Turns;
use crate::toolpacks::{self, Ticker};

/// Held by an agent's CLI and by work on its worktree, so that each waits for the one before to let
/// go. It carries the latest bookmark.
pub(crate) type Seat = Arc<tokio::sync::Mutex<Option<String>>>;

/// Once no activation has ended for this long, the memory of those that did is given back.
const REST_MS: u64 = 2_000;

const STARTS_AT_ONCE: usize = 8;

pub(crate) struct Crew {
    host: Handle,
    pub reloader: Reloader,
    /// For activations that start from now on.
    kit: Arc<Kit>,
    sessions: Sessions,
    pub rests_at: Option<Timestamp>,
    in_flight: HashMap<tokio::task::Id, (AgentId, AbortHandle)>,
    tasks: JoinSet<()>,
    /// Lets a few requests start between two looks at the sockets. Or in a large team, none would be
    /// written until all had connected.
    turnstile: Arc<Semaphore>,
    pub turns: Turns,
    pub ticker: Ticker,
    seats: HashMap<AgentId, Seat>,
    /// Commits of worktrees, which are let finish.
    commits: JoinSet<()>,
    janitor: Janitor,
    has_told_of_sandbox: bool,
}

impl Crew {
    /// Fails if a key, a URL or the sandbox that the team needs is missing. What a task needs is
    /// checked when it is submitted.
    pub fn hire(ledger: &mut Ledger, host: Handle, remit: Remit) -> Result<Self, Error> {
        let mut kit = Kit::new(ledger.project().spec().clone(), ledger.dir(), None)?;
        let mail = host.mail.clone();
        kit.guard.listen(move || drop(mail.send(Mail::Undone)));
        kit.guard.recover();
        let mut janitor = Janitor::new(&host);
        janitor.serve(&mut kit);
        ledger.secrets = kit.secrets.clone();
        if remit != Remit::Tasks {
            crate::check_prices(&kit.spec)?;
            kit.check().map_err(Error::NotReady)?;
            // A task's model, or one from a later configuration, is noted at its first request.
            for (name, model) in BTreeMap::from_iter(kit.models()) {
                model.iter().for_each(|model| ledger.note_price(name, model.tariff()));
            }
        }
        toolpacks::discard_unused(ledger.dir(), &kit.packs);
        let mut ticker = Ticker::default();
        ticker.follow(&kit.packs);
        let crew = Self {
            ticker,
            reloader: Reloader::new(ledger, host.mail.clone())?,
            turns: Turns::new(host.mail.clone()),
            seats: HashMap::new(),
            commits: JoinSet::new(),
            janitor,
            has_told_of_sandbox: false,
            host,
            kit: Arc::new(kit),
            sessions: Sessions::default(),
            rests_at: None,
            in_flight: HashMap::new(),
            tasks: JoinSet::new(),
            turnstile: Semaphore::new(STARTS_AT_ONCE).into(),
        };
        crew.await_servers();
        Ok(crew)
    }

    /// What the configured agents lack.
    pub fn check(&self) -> Result<(), String> {
        self.kit.check()
    }

    /// An agent's tools are fixed when it wakes, so none wakes until the MCP servers have listed theirs.
    fn await_servers(&self) {
        if !self.kit.spec.mcp_servers.is_empty() {
            let (hub, mail) = (self.kit.mcp.clone(), self.host.mail.clone());
            tokio::spawn(async move {
                hub.ready().await;
                let _ = mail.send(Mail::ServersReady);
            });
        }
    }

    pub fn report_servers(&self, ledger: &mut Ledger) -> Result<(), Error> {
        for (server, why) in self.kit.mcp.faults() {
            ledger.decide(Input::Notice(
                self.kit.secrets.mask(format!("the MCP server `{server}` is down: {why}")),
            ))?;
        }
        Ok(())
    }

    /// Tells the user what was undone after commands. Returns whether there was anything.
    pub fn report_undone(&self, ledger: &mut Ledger) -> Result<bool, Error> {
        let reports = self.kit.guard.take_reports();
        for report in &reports {
            ledger.decide(Input::Notice(ledger.masked(report.clone())))?;
        }
        Ok(!reports.is_empty())
    }

    /// Whether results of other agents may be about to arrive.
    pub fn is_busy_elsewhere(&self) -> bool {
        self.sessions.count() > 1
    }

    pub fn rest_if_due(&mut self) {
        if self.rests_at.take_if(|due| *due <= crate::now()).is_some() {
            self.sessions.forget_closed();
            self.in_flight.shrink_to_fit();
            volery_sandbox::release_free_heap();
        }
    }

    /// Ends every request and command, and waits until they have let go.
    pub async fn dismiss(&mut self) {
        self.tasks.shutdown().await;
        self.ticker.stop().await;
        self.turns.dismiss().await;
        self.sessions = Sessions::default();
        self.kit.guard.settle().await;
        self.janitor.close().await;
        while self.commits.join_next().await.is_some() {}
    }

    /// Sizes up the requests and previews the approvals that the batch leads to, so that those share
    /// its commit.
    pub fn prepare(&mut self, ledger: &mut Ledger) -> Result<(), Error> {
        loop {
            if let Some(notice) = self.kit.sandbox_notice().filter(|_| !self.has_told_of_sandbox) {
                self.has_told_of_sandbox = true;
                ledger.decide(Input::Notice(notice.into()))?;
            }
            let news = ledger.take_news()?;
            for (seq, event) in &news {
                self.absorb(*seq, event, ledger)?;
            }
            let project = ledger.project();
            let is_ready = self.kit.mcp.is_ready();
            let next = project
                .needs_quote()
                .find(|id| is_ready || self.sessions.get(id).is_some())
                .cloned();
            let Some(id) = next else {
                if news.is_empty() {
                    return Ok(());
                }
                continue;
            };
            let quote = match (self.session(&id, project), project.agent(id.as_str())) {
                (Ok(session), Some(agent)) if let Some(activation) = agent.activation() => {
                    session.quote(agent, activation, project.head(), ledger.journal())?
                }
                (session, _) => Err(session.err().unwrap_or_default()),
            };
            let name =
                project.agent(id.as_str()).and_then(Agent::activation).map(Activation::model);
            let unpriced = name.zip(self.sessions.get(&id)).and_then(|(name, session)| {
                let model =
                    session.model(name).ok().filter(|it| it.tariff().no_price().is_some())?;
                Some((name.to_owned(), model))
            });
            if let Some((name, model)) = unpriced {
                ledger.note_price(&name, model.tariff());
            }
            ledger.decide(Input::Quoted { agent: id, quote })?;
        }
    }

    fn absorb(&mut self, seq: u64, event: &Event, ledger: &mut Ledger) -> Result<(), Error> {
        self.ticker.notice(&event.kind);
        match (&event.agent, &event.kind) {
            (None, EventKind::Configured)
                if !Arc::ptr_eq(&self.kit.pinned, ledger.project().spec()) =>
            {
                let mut kit =
                    Kit::new(ledger.project().spec().clone(), ledger.dir(), Some(&self.kit))?;
                self.janitor.serve(&mut kit);
                if !Arc::ptr_eq(&std::mem::replace(&mut self.kit, Arc::new(kit)).mcp, &self.kit.mcp)
                {
                    self.await_servers();
                }
                ledger.secrets = self.kit.secrets.clone();
                self.ticker.follow(&self.kit.packs);
                self.reloader.follow(ledger)?;
            }
            (
                _,
                EventKind::ApprovalRequested(Approval {
                    id,
                    subject: Subject::Call { agent, call, kind },
                    ..
                }),
            ) if ledger.project().call(agent, *call).is_some() => {
                let call = ledger.journal().call(*call)?;
                let toolbox = self.session(agent, ledger.project()).map(|session| &session.toolbox);
                if let Some(diff) = toolbox
                    .ok()
                    .and_then(|toolbox| toolbox.chore(&kind.tool, &call).ok()?.preview(toolbox))
                {
                    let diff = ledger.keep(Content::Text(diff));
                    // Refused if a later input of the batch has closed the approval.
                    let _ = ledger.decide(Input::Previewed { approval: *id, diff });
                }
            }
            (Some(agent), kind) => {
                self.sessions.absorb(agent, (seq, kind), ledger.journal())?;
                if kind.ends().is_some() {
                    self.rests_at = Some(crate::now().plus(REST_MS));
                }
            }
            (None, _) => {}
        }
        Ok(())
    }

    pub fn carry_out(&mut self, effects: &[Effect], ledger: &Ledger) -> Result<(), Error> {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.in_flight.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        self.ticker.start_due(ledger, &self.kit.secrets, &self.host);
        for effect in effects.iter().filter(|effect| ledger.project().wants(effect)) {
            match effect {
                Effect::CallModel { agent, request } => self.call_model(agent, *request, ledger),
                Effect::RunTool { agent, call, act } => self.run_tool(agent, *call, act, ledger)?,
                Effect::StartTurn { agent, .. } => {
                    let (seal, seat) = (self.reloader.seal.renewed(), self.seat(agent));
                    self.turns.start(&self.kit, ledger, agent, seal, seat)?;
                }
                Effect::Steer { agent, request } => self.turns.steer(ledger, agent, *request)?,
                Effect::Reply { agent, request, call, denial } => {
                    self.turns.reply(agent, *request, *call, denial.clone())
                }
                Effect::Halt { agent, .. } => self.turns.interrupt(agent),
                Effect::Prepare { agent, activation } => {
                    self.make_worktree(agent, *activation, ledger.project())
                }
                Effect::Commit { agent } => self.commit_worktree(agent, ledger.project()),
                Effect::Settle { task, settlement } => self.settle(task, *settlement, ledger)?,
                Effect::ClosePane(_) => {}
                Effect::Abort { agent } => {
                    if let Some(session) = self.sessions.get(agent) {
                        session.toolbox.desk.sandbox.release();
                    }
                    self.turns.interrupt(agent);
                    self.in_flight
                        .values()
                        .filter(|(owner, _)| owner == agent)
                        .for_each(|(_, task)| task.abort());
                }
            }
        }
        Ok(())
    }

    fn session(&mut self, id: &AgentId, project: &Project) -> Result<&mut Session, String> {
        self.sessions.of(id, &self.kit, project)
    }

    fn seat(&mut self, agent: &AgentId) -> Seat {
        self.seats.retain(|_, seat| Arc::strong_count(seat) > 1);
        self.seats.entry(agent.clone()).or_default().clone()
    }

    /// `finish` gets `None` if the work panicked, so that the agent is never left waiting.
    fn spawn<T>(
        &mut self,
        agent: &AgentId,
        work: impl Future<Output = T> + Send + 'static,
        finish: impl FnOnce(AgentId, Option<T>) -> Finished + Send + 'static,
    ) {
        let (mail, id) = (self.host.mail.clone(), agent.clone());
        let task = self.tasks.spawn(async move {
            let outcome = AssertUnwindSafe(work).catch_unwind().await.ok();
            let _ = mail.send(Mail::Finished(Box::new(finish(id, outcome))));
        });
        self.in_flight.insert(task.id(), (agent.clone(), task));
    }
}
