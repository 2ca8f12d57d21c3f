//! Carries out committed effects: model requests and tool calls, each as a task that mails back
//! its result.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::{AbortHandle, JoinSet};
use volery_core::*;
use volery_models::Failure;
use volery_spec::AgentId;
use volery_tools::Output;

use super::finished::Finished;
use super::ledger::Ledger;
use super::{Handle, Mail};
use crate::agent::{Kit, Session};
use crate::{Delta, DeltaKind, Error};

pub(crate) struct Crew {
    host: Handle,
    /// For activations that start from now on.
    kit: Arc<Kit>,
    /// Only agents at work have one, so quiet agents hold no history in memory.
    sessions: HashMap<AgentId, Session>,
    in_flight: HashMap<tokio::task::Id, (AgentId, AbortHandle)>,
    tasks: JoinSet<()>,
}

impl Crew {
    /// Fails if a key, a URL or the sandbox that the team needs is missing.
    pub fn hire(ledger: &Ledger, host: Handle) -> Result<Self, Error> {
        let kit = Kit::new(ledger.project().spec().clone(), ledger.dir())?;
        kit.check().map_err(Error::NotReady)?;
        Ok(Self {
            host,
            kit: Arc::new(kit),
            sessions: HashMap::new(),
            in_flight: HashMap::new(),
            tasks: JoinSet::new(),
        })
    }

    /// Whether results of other agents may be about to arrive.
    pub fn is_busy_elsewhere(&self) -> bool {
        self.sessions.len() > 1
    }

    /// Ends every request and command, and waits until they have let go.
    pub async fn dismiss(mut self) {
        self.tasks.shutdown().await;
    }

    /// Sizes up the requests that the batch leads to, so that their reservations share its commit.
    pub fn quote(&mut self, ledger: &mut Ledger) -> Result<(), Error> {
        loop {
            for (seq, event) in ledger.append()? {
                self.absorb(seq, &event, ledger)?;
            }
            let project = ledger.project();
            let Some(id) = project.needs_quote().cloned() else { return Ok(()) };
            let Some((agent, activation)) =
                project.agent(id.as_str()).and_then(|agent| Some((agent, agent.activation()?)))
            else {
                return Ok(());
            };
            let quote =
                self.session(&id).quote(agent, activation, project.head(), ledger.journal())?;
            ledger.decide(Input::Quoted { agent: id, quote })?;
        }
    }

    fn absorb(&mut self, seq: u64, event: &Event, ledger: &Ledger) -> Result<(), Error> {
        match &event.agent {
            None if event.kind == EventKind::Configured => {
                self.kit = Arc::new(Kit::new(ledger.project().spec().clone(), ledger.dir())?)
            }
            None => {}
            Some(agent) if event.kind.ends().is_some() => drop(self.sessions.remove(agent)),
            Some(agent) => self
                .sessions
                .get_mut(agent)
                .map_or(Ok(()), |session| session.absorb(seq, &event.kind, ledger.journal()))?,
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
                Effect::RunTool { agent, call, act } => {
                    self.run_tool(agent, *call, *act, ledger)?
                }
                Effect::Abort { agent } => {
                    self.in_flight
                        .values()
                        .filter(|(owner, _)| owner == agent)
                        .for_each(|(_, task)| task.abort());
                }
            }
        }
        Ok(())
    }

    fn session(&mut self, agent: &AgentId) -> &mut Session {
        self.sessions.entry(agent.clone()).or_insert_with(|| Session::open(self.kit.clone(), agent))
    }

    fn call_model(&mut self, agent: &AgentId, request: RequestId, project: &Project) {
        let Some((state, flight)) =
            project.agent(agent.as_str()).zip(project.flight(agent, request))
        else {
            return;
        };
        let (deltas, speaker) = (self.host.deltas.clone(), agent.clone());
        let session = self.session(agent);
        let prepared =
            session.prepare(state, state.activation().map_or("", Activation::model), flight.cap);
        let secrets = session.secrets();
        let on_delta = move |delta: volery_models::Delta<'_>| {
            let (kind, text) = match delta {
                volery_models::Delta::Text(text) => (DeltaKind::Text, text),
                volery_models::Delta::Reasoning(text) => (DeltaKind::Reasoning, text),
                volery_models::Delta::Arguments(text) => (DeltaKind::Arguments, text),
            };
            if deltas.receiver_count() > 0 && !text.is_empty() && flight.quote.job != Job::Summary {
                let _ = deltas.send(Delta { agent: speaker.clone(), kind, text: text.into() });
            }
        };
        let work = async move {
            let (call, purpose) = prepared.map_err(Failure::fatal)?;
            Ok((call.send(on_delta).await?, purpose))
        };
        self.spawn(agent, work, move |agent, outcome| {
            match outcome.unwrap_or_else(|| {
                Err(Failure::fatal("Volery itself failed while reading the reply"))
            }) {
                Ok((answer, purpose)) => Finished::Answered { agent, request, answer, purpose },
                Err(failure) => {
                    // Providers quote the key that they reject.
                    let failure = Failure { message: secrets.mask(failure.message), ..failure };
                    Finished::NoAnswer { agent, request, failure }
                }
            }
        });
    }

    fn run_tool(
        &mut self,
        agent: &AgentId,
        call: CallId,
        act: Act,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let job = self.session(agent).job(&ledger.journal().call(call)?, act);
        let failure = |text| Output { text, image: None, failed: true };
        let work = async move {
            match job {
                Ok((action, desk)) => action.run(desk).await,
                Err(text) => failure(text),
            }
        };
        self.spawn(agent, work, move |agent, output| {
            let broke =
                || failure("The tool broke down, and may have done part of its work.".into());
            Finished::Tool { agent, call, output: output.unwrap_or_else(broke) }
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
