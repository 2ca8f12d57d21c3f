//! Carries out committed effects: model requests and tool calls, each as a task that mails back
//! its result.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::{AbortHandle, JoinSet};
use volery_core::*;
use volery_models::{Answer, Failure, Next};
use volery_spec::AgentId;
use volery_tools::Output;

use super::ledger::{Batch, Ledger};
use super::{Handle, Mail};
use crate::agent::{Kit, Session, Toolbox};
use crate::{Delta, DeltaKind, Error};

pub(crate) struct Crew {
    host: Handle,
    /// For activations that start from now on.
    kit: Arc<Kit>,
    /// Only agents at work have one, so quiet agents hold no history in memory.
    sessions: HashMap<AgentId, Session>,
    in_flight: HashMap<AgentId, Vec<AbortHandle>>,
    tasks: JoinSet<()>,
}

/// The result of an effect.
pub(crate) enum Finished {
    Replied { agent: AgentId, request: RequestId, answer: Answer, toolbox: Arc<Toolbox> },
    NoReply { agent: AgentId, request: RequestId, failure: Failure },
    Tool { agent: AgentId, call: CallId, output: Output },
}

impl Finished {
    pub fn report(self, ledger: &mut Ledger) {
        let input = match self {
            Self::Replied { agent, request, answer: Answer { reply, usage }, toolbox } => {
                Input::ModelReplied {
                    agent,
                    request,
                    has_text: !reply.text.trim().is_empty(),
                    intents: toolbox.intents(&reply, &mut |text| ledger.keep(Content::Text(text))),
                    reply: ledger.keep(Content::Reply(reply)),
                    usage,
                }
            }
            Self::NoReply { agent, request, failure: Failure { message, next, billed } } => {
                let retry = match next {
                    Next::Retry { after } => Some(Retry {
                        after_ms: after.as_millis().try_into().unwrap_or(u64::MAX),
                        jitter: fastrand::u8(..),
                    }),
                    Next::Stop => None,
                };
                Input::ModelFailed { agent, request, error: message, retry, billed }
            }
            Self::Tool { agent, call, output: Output { text, failed } } => Input::ToolFinished {
                agent,
                call,
                output: ledger.keep(Content::Text(text)),
                failed,
            },
        };
        // Refused if the activation was cancelled meanwhile, which has already closed the call.
        let _ = ledger.decide(input);
    }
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

    pub fn carry_out(&mut self, batch: &Batch, ledger: &Ledger) -> Result<(), Error> {
        while self.tasks.try_join_next().is_some() {}
        for event in batch.events() {
            match &event.agent {
                None if event.kind == EventKind::Configured => {
                    self.kit = Arc::new(Kit::new(ledger.project().spec().clone(), ledger.dir())?);
                }
                Some(agent) if event.kind.ends().is_some() => {
                    self.sessions.remove(agent);
                    self.abort(agent);
                }
                Some(agent) => {
                    if let Some(session) = self.sessions.get_mut(agent) {
                        session.transcript.absorb(&event.kind, ledger.journal())?;
                    }
                }
                None => {}
            }
        }
        for effect in batch.effects.iter().filter(|effect| ledger.project().wants(effect)) {
            match effect {
                Effect::CallModel { agent, request } => self.call_model(agent, *request, ledger)?,
                Effect::RunTool { agent, call, act } => {
                    self.run_tool(agent, *call, *act, ledger)?
                }
                Effect::Abort { agent } => self.abort(agent),
            }
        }
        Ok(())
    }

    fn abort(&mut self, agent: &AgentId) {
        self.in_flight.remove(agent).iter().flatten().for_each(AbortHandle::abort);
    }

    fn session(&mut self, agent: &AgentId, ledger: &Ledger) -> Result<&mut Session, Error> {
        Ok(match self.sessions.entry(agent.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(Session::open(self.kit.clone(), agent, ledger.journal())?)
            }
        })
    }

    fn call_model(
        &mut self,
        agent: &AgentId,
        request: RequestId,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let Some(state) = ledger.project().agent(agent.as_str()) else { return Ok(()) };
        let deltas = self.host.deltas.clone();
        let session = self.session(agent, ledger)?;
        let (call, toolbox, secrets) =
            (session.prepare(state), session.toolbox(), session.secrets());
        let speaker = agent.clone();
        let on_delta = move |delta: volery_models::Delta<'_>| {
            let (kind, text) = match delta {
                volery_models::Delta::Text(text) => (DeltaKind::Text, text),
                volery_models::Delta::Reasoning(text) => (DeltaKind::Reasoning, text),
                volery_models::Delta::Arguments(text) => (DeltaKind::Arguments, text),
            };
            if deltas.receiver_count() > 0 && !text.is_empty() {
                let _ = deltas.send(Delta { agent: speaker.clone(), kind, text: text.into() });
            }
        };
        self.spawn(agent, async move { call?.send(on_delta).await }, move |agent, outcome| {
            match outcome.unwrap_or_else(|| {
                Err(Failure::fatal("Volery itself failed while reading the reply"))
            }) {
                Ok(answer) => Finished::Replied { agent, request, answer, toolbox },
                Err(failure) => {
                    // Providers quote the key that they reject.
                    let failure = Failure { message: secrets.mask(failure.message), ..failure };
                    Finished::NoReply { agent, request, failure }
                }
            }
        });
        Ok(())
    }

    fn run_tool(
        &mut self,
        agent: &AgentId,
        call: CallId,
        act: Act,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let job = self.session(agent, ledger)?.job(call, act);
        let work = async move {
            match job {
                Ok((action, desk)) => action.run(desk).await,
                Err(text) => Output { text, failed: true },
            }
        };
        self.spawn(agent, work, move |agent, output| {
            let broke = || Output {
                text: "The tool broke down, and may have done part of its work.".into(),
                failed: true,
            };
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
            let _ = mail.send(Mail::Finished(finish(id, outcome)));
        });
        let in_flight = self.in_flight.entry(agent.clone()).or_default();
        in_flight.retain(|task| !task.is_finished());
        in_flight.push(task);
    }
}
