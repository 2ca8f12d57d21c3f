//! Carries out committed effects: model requests and tool calls, each as a task that mails back
//! its result.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use tokio::task::{AbortHandle, JoinSet};
use volery_core::*;
use volery_models::{Answer, Failure, Next};
use volery_spec::{AgentId, TaskId};
use volery_tools::Output;

use super::finished::Finished;
use super::groundwork::{self, Blueprint, Settlement};
use super::ledger::Ledger;
use super::reload::Reloader;
use super::{Handle, Mail, Remit};
use crate::agent::{Chore, Kit, Session, Use};
use crate::coder::Turns;
use crate::{Badge, Delta, DeltaKind, Error, delegation};

const BROKE: &str = "Volery itself failed";

/// Held by an agent's CLI and by work on its worktree, so that each waits for the one before to let
/// go. It carries the latest bookmark.
pub(crate) type Seat = Arc<tokio::sync::Mutex<Option<String>>>;

pub(crate) struct Crew {
    host: Handle,
    pub reloader: Reloader,
    /// For activations that start from now on.
    kit: Arc<Kit>,
    /// Only agents at work have one, so quiet agents hold no history in memory.
    sessions: HashMap<AgentId, Session>,
    in_flight: HashMap<tokio::task::Id, (AgentId, AbortHandle)>,
    tasks: JoinSet<()>,
    pub turns: Turns,
    seats: HashMap<AgentId, Seat>,
    /// Commits of worktrees, which are let finish.
    commits: JoinSet<()>,
}

impl Crew {
    /// Fails if a key, a URL or the sandbox that the team needs is missing. What a task needs is
    /// checked when it is submitted.
    pub fn hire(ledger: &mut Ledger, host: Handle, remit: Remit) -> Result<Self, Error> {
        let kit = Kit::new(ledger.project().spec().clone(), ledger.dir(), None)?;
        ledger.secrets = kit.secrets.clone();
        let unpriced = match remit {
            Remit::All => {
                kit.check().map(|()| kit.unpriced().join(", ")).map_err(Error::NotReady)?
            }
            Remit::Tasks => String::new(),
        };
        if !unpriced.is_empty() && kit.spec.limits.usd > 0.0 && kit.spec.limits.tokens.is_none() {
            ledger.decide(Input::Notice(format!(
                "no price is known for {unpriced}, so limits.tokens binds in place of limits.usd"
            )))?;
        }
        let crew = Self {
            reloader: Reloader::new(ledger, host.mail.clone())?,
            turns: Turns::new(host.mail.clone()),
            seats: HashMap::new(),
            commits: JoinSet::new(),
            host,
            kit: Arc::new(kit),
            sessions: HashMap::new(),
            in_flight: HashMap::new(),
            tasks: JoinSet::new(),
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

    /// Whether results of other agents may be about to arrive.
    pub fn is_busy_elsewhere(&self) -> bool {
        self.sessions.len() > 1
    }

    /// Ends every request and command, and waits until they have let go.
    pub async fn dismiss(&mut self) {
        self.tasks.shutdown().await;
        self.turns.dismiss().await;
        while self.commits.join_next().await.is_some() {}
    }

    /// Sizes up the requests and previews the approvals that the batch leads to, so that those share
    /// its commit.
    pub fn prepare(&mut self, ledger: &mut Ledger) -> Result<(), Error> {
        loop {
            let news = ledger.take_news()?;
            for (seq, event) in &news {
                self.absorb(*seq, event, ledger)?;
            }
            let project = ledger.project();
            let is_ready = self.kit.mcp.is_ready();
            let next = project
                .needs_quote()
                .find(|id| is_ready || self.sessions.contains_key(*id))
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
            ledger.decide(Input::Quoted { agent: id, quote })?;
        }
    }

    fn absorb(&mut self, seq: u64, event: &Event, ledger: &mut Ledger) -> Result<(), Error> {
        match (&event.agent, &event.kind) {
            (None, EventKind::Configured)
                if !Arc::ptr_eq(&self.kit.spec, ledger.project().spec()) =>
            {
                let kit = Kit::new(ledger.project().spec().clone(), ledger.dir(), Some(&self.kit))?;
                if !Arc::ptr_eq(&std::mem::replace(&mut self.kit, Arc::new(kit)).mcp, &self.kit.mcp)
                {
                    self.await_servers();
                }
                ledger.secrets = self.kit.secrets.clone();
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
            (Some(agent), kind) if kind.ends().is_some() => drop(self.sessions.remove(agent)),
            (Some(agent), kind) => {
                self.sessions
                    .get_mut(agent)
                    .map_or(Ok(()), |session| session.absorb(seq, kind, ledger.journal()))?;
            }
            (None, _) => {}
        }
        Ok(())
    }

    pub fn carry_out(&mut self, effects: &[Effect], ledger: &Ledger) -> Result<(), Error> {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.in_flight.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        for effect in effects.iter().filter(|effect| ledger.project().wants(effect)) {
            match effect {
                Effect::CallModel { agent, request } => {
                    self.call_model(agent, *request, ledger.project())
                }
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
        Ok(match self.sessions.entry(id.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(Session::open(self.kit.clone(), id, project)?),
        })
    }

    fn call_model(&mut self, agent: &AgentId, request: RequestId, project: &Project) {
        let Some((state, flight)) =
            project.agent(agent.as_str()).zip(project.flight(agent, request))
        else {
            return;
        };
        let (deltas, speaker) = (self.host.deltas.clone(), agent.clone());
        let secrets = self
            .sessions
            .get(agent)
            .map_or(&self.kit, |session| &session.toolbox.kit)
            .secrets
            .clone();
        let model = state.activation().map_or("", Activation::model);
        let prepared = self
            .session(agent, project)
            .and_then(|session| session.prepare(state, model, flight.cap));
        let (mut offset, streamed) = (0, Arc::new(AtomicU64::new(0)));
        let meter = streamed.clone();
        let on_delta = move |delta: volery_models::Delta<'_>| {
            let (kind, text) = match delta {
                volery_models::Delta::Text(text) => (DeltaKind::Text, text),
                volery_models::Delta::Reasoning(text) => (DeltaKind::Reasoning, text),
                volery_models::Delta::Arguments(text) => (DeltaKind::Arguments, text),
            };
            if deltas.receiver_count() > 0 && !text.is_empty() && flight.quote.job != Job::Summary {
                let _ = deltas.send(Delta {
                    agent: speaker.clone(),
                    request,
                    kind,
                    offset,
                    text: text.into(),
                });
            }
            meter.fetch_add(text.len() as u64, Ordering::Relaxed);
            offset += if kind == DeltaKind::Text { text.len() } else { 0 };
        };
        let work = async move {
            let (call, purpose) = prepared.map_err(Failure::fatal)?;
            match (call.send(on_delta).await, purpose) {
                // A model that declines to summarise would decline again, so an excerpt stands in.
                (
                    Err(Failure { next: Next::Stop, billed: true, .. }),
                    purpose @ Use::Summary(_),
                ) => Ok((
                    Answer { reply: Reply::default(), usage: flight.estimate(flight.cap.into()) },
                    purpose,
                )),
                (answer, purpose) => Ok((answer?, purpose)),
            }
        };
        self.spawn(agent, work, move |agent, outcome| {
            match outcome.unwrap_or_else(|| {
                Err(Failure::fatal("Volery itself failed while reading the reply"))
            }) {
                Ok((answer, purpose)) => Finished::Answered { agent, request, answer, purpose },
                Err(failure) => {
                    // Providers quote the key that they reject.
                    let failure = Failure { message: secrets.mask(failure.message), ..failure };
                    Finished::NoAnswer {
                        agent,
                        request,
                        failure,
                        output_bytes: streamed.load(Ordering::Relaxed),
                    }
                }
            }
        });
    }

    fn run_tool(
        &mut self,
        agent: &AgentId,
        call: CallId,
        act: &Act,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let (project, arguments) = (ledger.project(), ledger.journal().call(call)?);
        let toolbox = self.session(agent, project).map(|session| session.toolbox.clone());
        let job =
            toolbox.and_then(|toolbox| Ok((toolbox.cleared_chore(&arguments, act)?, toolbox)));
        let row = project.call(agent, call);
        let may_touch_config = row.is_some_and(|row| row.may_touch_config(agent, project.spec()));
        let shown = row.and_then(|row| row.shown).map(Body::Stored);
        let shown = shown.map(|diff| ledger.journal().body(&diff)).transpose()?;
        let seal = may_touch_config.then(|| self.reloader.seal.renewed());
        let failure = |text| Output { text, image: None, failed: true };
        let (host, badge) = (self.host.clone(), Badge::new(agent, ActivationId::default()));
        let work = async move {
            match (job, shown) {
                (Ok((Chore::Remote { ref tool, ref arguments }, ref toolbox)), _)
                    if let Some(name) = tool.task_tool() =>
                {
                    let call = delegation::call_within(
                        toolbox.kit.dir.clone(),
                        host,
                        badge,
                        name.into(),
                        arguments.clone().into(),
                    );
                    let answer = Box::pin(call).await;
                    let (failed, text) = (answer.is_err(), answer.unwrap_or_else(|text| text));
                    Output {
                        text: volery_tools::bounded(&toolbox.desk, text).await,
                        image: None,
                        failed,
                    }
                }
                (Ok((chore, toolbox)), None) => chore.run(toolbox).await,
                (Ok((chore, toolbox)), Some(diff)) => chore.run_as_shown(toolbox, diff).await,
                (Err(text), _) => failure(text),
            }
        };
        self.spawn(agent, work, move |agent, output| {
            let broke =
                || failure("The tool broke down, and may have done part of its work.".into());
            let touched_config = seal.is_some_and(|seal| seal.is_broken());
            Finished::Tool { agent, call, output: output.unwrap_or_else(broke), touched_config }
        });
        Ok(())
    }

    fn seat(&mut self, agent: &AgentId) -> Seat {
        self.seats.retain(|_, seat| Arc::strong_count(seat) > 1);
        self.seats.entry(agent.clone()).or_default().clone()
    }

    fn make_worktree(&mut self, agent: &AgentId, activation: ActivationId, project: &Project) {
        let blueprint = Blueprint::for_agent(&self.kit, project, agent);
        let work = async move { blueprint?.make().await.map_err(|error| error.to_string()) };
        self.spawn(agent, work, move |agent, tree| {
            let tree = tree.unwrap_or_else(|| Err(BROKE.into()));
            Finished::Prepared {
                agent,
                activation,
                tree: tree.map_err(|why| format!("its worktree could not be made: {why}")),
            }
        });
    }

    fn commit_worktree(&mut self, agent: &AgentId, project: &Project) {
        while self.commits.try_join_next().is_some() {}
        let Some(tree) = project.worktree_of(agent).cloned() else { return };
        let (seat, mail, agent) = (self.seat(agent), self.host.mail.clone(), agent.clone());
        self.commits.spawn(async move {
            let _seat = seat.lock().await;
            if let Err(error) = groundwork::commit(&tree, &format!("Work of {agent}")).await {
                let text = format!(
                    "The work of {agent} is in its worktree, but was not committed: {error}"
                );
                let _ = mail.send(Mail::Finished(Box::new(Finished::Mishap(text))));
            }
        });
    }

    fn settle(&mut self, id: &TaskId, settlement: u32, ledger: &Ledger) -> Result<(), Error> {
        let task = ledger.project().known_task(id)?;
        let objective = ledger.journal().content(task.order.objective)?;
        let job = Settlement::new(self.kit.clone(), ledger.project(), task, objective.text());
        let seal =
            (!ledger.project().checks_due(id).is_empty()).then(|| self.reloader.seal.renewed());
        let (seat, id) = (self.seat(&task.agent), id.clone());
        let work = async move {
            let _seat = seat.lock().await;
            job.run().await
        };
        self.spawn(&task.agent, work, move |_, outcome| {
            let (changes, checks) = outcome.unwrap_or((Some(Err(BROKE.into())), None));
            let touched_config = seal.is_some_and(|seal| seal.is_broken());
            Finished::Settled { task: id, settlement, changes, checks, touched_config }
        });
        Ok(())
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
