//! The host: a project's only writer. It gathers all the mail that is ready, commits once, and only
//! then answers commands and starts effects.
//!
//! The commit blocks the thread on purpose. Whatever arrives meanwhile makes the next batch, so the
//! slower the disk, the more each commit carries.

pub(crate) mod copies;
mod crew;
mod finished;
pub(crate) mod hooks;
mod ledger;
mod meters;
mod reload;

use std::ops::ControlFlow;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use volery_core::{Effect, Input, Refusal, RequestId, Timestamp};
use volery_spec::AgentId;
use volery_telemetry::Traces;

use self::crew::Crew;
pub(crate) use self::crew::{BASELINE, Seat, git_tree, worktree_plan};
use self::finished::Finished;
pub(crate) use self::finished::fingerprint;
use self::hooks::Hooks;
pub use self::ledger::rehearse;
pub(crate) use self::ledger::{Ledger, keyed};
pub(crate) use self::reload::Seal;
use crate::coder::Tiding;
use crate::error::at;
use crate::protocol::Response;
use crate::socket::Listener;
use crate::{Badge, Command, Delta, Error, Made, Pulse};

const BATCH: usize = 512;
const DELTA_BACKLOG: usize = 1024;

/// Timers follow the wall clock, which runs on while a laptop sleeps and the monotonic one does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// A background host with nothing to do stays this long, since commands come in bursts.
const LINGER_MS: u64 = 1_500;

/// What a host is there for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Remit {
    All,
    /// It leaves by itself once it has no work.
    Tasks,
    /// All, for `volery serve`. It steps aside when asked.
    Served,
}

pub(crate) enum Mail {
    /// With the badge of the agent that sent it.
    Command(Box<Command>, Option<Badge>, oneshot::Sender<Response>),
    /// Start running agents and listening on the socket.
    GoLive(Remit, oneshot::Sender<Result<(), Error>>),
    /// A client that needs the host has come or gone.
    Held(bool),
    Finished(Box<Finished>),
    Coder(Box<(AgentId, RequestId, Tiding)>),
    PaneClosed,
    FilesChanged,
    ServersReady,
    /// A command's change has been undone.
    Undone,
    Ticked(crate::toolpacks::Tick),
    Close,
}

/// The way to a host, for any number of front ends.
#[derive(Clone)]
pub(crate) struct Handle {
    pub mail: mpsc::UnboundedSender<Mail>,
    /// Closes when the host ends.
    pub pulse: watch::Receiver<Pulse>,
    pub deltas: broadcast::Sender<Delta>,
    /// Set if an agent sends the commands.
    pub badge: Option<Badge>,
}

/// The far end of a [`Handle`].
pub(crate) struct Port {
    pub mail: mpsc::UnboundedReceiver<Mail>,
    pub pulse: watch::Sender<Pulse>,
}

impl Handle {
    pub fn new(pulse: Pulse) -> (Self, Port) {
        let (mail, mailbox) = mpsc::unbounded_channel();
        let (heart, pulse) = watch::channel(pulse);
        (
            Self { mail, pulse, deltas: broadcast::Sender::new(DELTA_BACKLOG), badge: None },
            Port { mail: mailbox, pulse: heart },
        )
    }

    /// `None` if the host ended without answering.
    pub async fn ask(&self, command: Command) -> Option<Response> {
        let (reply, response) = oneshot::channel();
        self.mail.send(Mail::Command(Box::new(command), self.badge.clone(), reply)).ok()?;
        response.await.ok()
    }
}

struct Host {
    ledger: Ledger,
    handle: Handle,
    port: Port,
    live: Option<(Crew, Listener)>,
    holders: usize,
    leaves_at: Option<Timestamp>,
    hooks: Hooks,
    /// Panes that are being closed. A command closes them also when no agent runs.
    closing: JoinSet<()>,
    traces: Option<Traces>,
}

/// Starts a host that takes commands but runs no agent until it is told to go live. It has a thread
/// of its own, so that a front end which blocks on its terminal holds up no agent.
pub(crate) fn spawn(ledger: Ledger) -> (Handle, JoinHandle<Result<(), Error>>) {
    let (handle, port) = Handle::new(ledger.pulse());
    let host = Host {
        traces: Traces::after(ledger.inherited_seq, ledger.dir().name(), ledger.dir().journal()),
        ledger,
        handle: handle.clone(),
        port,
        live: None,
        holders: 0,
        leaves_at: None,
        hooks: Hooks::default(),
        closing: JoinSet::new(),
    };
    let serve = move || {
        // One thread: agents mostly wait, and hops between threads would cost more than their work.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(at(host.ledger.dir().path()))?.block_on(host.serve())
    };
    (handle, tokio::task::spawn_blocking(serve))
}

impl Host {
    async fn serve(mut self) -> Result<(), Error> {
        let outcome = self.work().await;
        let (traces, pulse) = (self.traces.take(), self.handle.pulse.clone());
        let outcome = self.leave(outcome).await;
        // The lock is free by now, so a slow collector keeps no other host waiting.
        if let Some(traces) = traces {
            let seq = pulse.borrow().seq;
            traces.finish(seq).await;
        }
        outcome
    }

    async fn leave(self, mut outcome: Result<(), Error>) -> Result<(), Error> {
        let Self { mut ledger, port, live, closing, .. } = self;
        closing.join_all().await;
        let Some((mut crew, listener)) = live else { return outcome };
        crew.dismiss().await;
        if outcome.is_ok() && crew.report_undone(&mut ledger).is_ok_and(|has_news| has_news) {
            outcome = ledger.commit().map(drop);
            port.pulse.send_replace(ledger.pulse());
        }
        // Now that no command runs, a look at the files can clear those that were interrupted.
        if outcome.is_ok() && ledger.project().head().is_config_suspect {
            outcome = crew.reloader.reload(&mut ledger).and_then(|()| ledger.commit().map(drop));
            port.pulse.send_replace(ledger.pulse());
        }
        // Closing the port tells each connection to say goodbye. The lock is released last.
        drop(port);
        listener.close(&outcome).await;
        outcome
    }

    async fn work(&mut self) -> Result<(), Error> {
        let mut mail = Vec::new();
        loop {
            let reload = self.live.as_ref().and_then(|(crew, _)| crew.reloader.due);
            let tick = self.live.as_ref().and_then(|(crew, _)| crew.ticker.due(&self.ledger));
            let deadline = [
                reload,
                tick,
                self.live.as_ref().and_then(|(crew, _)| crew.rests_at),
                self.leaves_at,
                self.hooks.due(),
                self.ledger.project().next_deadline(),
            ]
            .into_iter()
            .flatten()
            .min();
            tokio::select! {
                first = self.port.mail.recv() => mail.extend(first),
                () = sleep_until(deadline) => {}
            }
            if self.live.as_ref().is_some_and(|(crew, _)| crew.is_busy_elsewhere()) {
                // Lets every task whose socket is ready run, so that its result shares this commit.
                tokio::task::yield_now().await;
            }
            mail.extend(std::iter::from_fn(|| self.port.mail.try_recv().ok()).take(BATCH));
            if self.step(mail.drain(..))?.is_break() {
                return Ok(());
            }
        }
    }

    fn step(&mut self, mail: impl Iterator<Item = Mail>) -> Result<ControlFlow<()>, Error> {
        let (mut answers, mut readiness, mut is_closing) = (Vec::new(), None, false);
        let is_served = self.ledger.remit == Remit::Served;
        for item in mail {
            let crew = self.live.as_mut().map(|(crew, _)| crew);
            match (item, crew) {
                (Mail::Command(command, None, reply), Some(crew))
                    if command.starts_agents()
                        && (is_served || self.ledger.project().head().only_tasks)
                        && let Err(missing) = crew.check() =>
                {
                    let host = match is_served {
                        true => "`volery serve` hosts this project",
                        false => "A background host is running this project's tasks",
                    };
                    let why =
                        format!("{missing}\n{host}, with the environment that it was started in.");
                    answers.push((Err(Refusal::NotReady(why)), reply));
                }
                (Mail::Command(command, None, reply), Some(crew))
                    if is_served && matches!(*command, Command::StepAside) =>
                {
                    let is_at_work = self.ledger.project().needs_host() || !crew.turns.is_empty();
                    let outcome = match self.holders {
                        _ if is_at_work => Err(Refusal::NotNow("it is at work".into())),
                        0 => Ok(Made::default()),
                        _ => Err(Refusal::NotNow("another command has it open".into())),
                    };
                    is_closing |= outcome.is_ok();
                    answers.push((outcome, reply));
                }
                (Mail::Command(command, by, reply), crew) => {
                    self.leaves_at = None;
                    // An edit applies to the message that follows it, however soon that is.
                    if let Some(crew) =
                        crew.filter(|crew| command.letter().is_some() && crew.reloader.is_stale())
                    {
                        crew.reloader.reload(&mut self.ledger)?;
                    }
                    answers.push((self.ledger.obey(*command, by.as_ref())?, reply));
                }
                (Mail::GoLive(remit, reply), _) => readiness = Some((self.go_live(remit), reply)),
                (Mail::Held(true), _) => self.holders += 1,
                (Mail::Held(false), _) => self.holders -= 1,
                (Mail::Finished(finished), crew) => {
                    let has_touched = finished.has_touched_config();
                    finished.report(&mut self.ledger);
                    crew.filter(|_| has_touched)
                        .map(|crew| crew.reloader.reload(&mut self.ledger))
                        .transpose()?;
                }
                (Mail::Coder(news), Some(crew)) => {
                    let (agent, request, tiding) = *news;
                    let is_over = crew.turns.hear(&mut self.ledger, agent, request, tiding);
                    if is_over && self.ledger.project().head().is_config_suspect {
                        crew.reloader.reload(&mut self.ledger)?;
                    }
                }
                (Mail::PaneClosed, Some(crew))
                    if self.ledger.project().head().is_config_suspect =>
                {
                    crew.reloader.reload(&mut self.ledger)?
                }
                (Mail::PaneClosed, _) => {}
                (Mail::FilesChanged, Some(crew)) => {
                    crew.reloader.due =
                        Some(crate::now().plus(self.ledger.project().spec().watch.debounce.0));
                }
                (Mail::ServersReady, Some(crew)) => crew.report_servers(&mut self.ledger)?,
                (Mail::Undone, Some(crew)) => drop(crew.report_undone(&mut self.ledger)?),
                (Mail::Ticked(tick), Some(crew)) => crew.ticker.ended(tick, &mut self.ledger),
                (
                    Mail::FilesChanged
                    | Mail::ServersReady
                    | Mail::Undone
                    | Mail::Ticked(_)
                    | Mail::Coder(_),
                    None,
                ) => {}
                (Mail::Close, _) => is_closing = true,
            }
        }
        if let Some((crew, _)) = &mut self.live
            && crew.reloader.due.take_if(|due| *due <= crate::now()).is_some()
            && crew.reloader.is_stale()
        {
            crew.reloader.reload(&mut self.ledger)?;
        }
        is_closing |= self.is_idle() && self.leaves_at.is_some_and(|due| due <= crate::now());
        if is_closing && self.live.is_some() {
            self.ledger.decide(Input::HostStopped)?;
        }
        // Refused unless a timer is due.
        let _ = self.ledger.decide(Input::Tick);

        if let Some((crew, _)) = &mut self.live {
            crew.prepare(&mut self.ledger)?;
            self.ledger.awaits_pack_hooks = crew.ticker.is_behind(&self.ledger);
        }

        let effects = self.ledger.commit()?;
        let pulse = self.ledger.pulse();
        self.port.pulse.send_if_modified(|last| std::mem::replace(last, pulse) != pulse);
        if let (Some(traces), Some(_)) = (&mut self.traces, &self.live) {
            traces.committed(pulse.seq, &self.ledger.secrets);
        }
        for (outcome, reply) in answers {
            let _ = reply.send(outcome.map(|made| crate::Receipt { made, pulse }));
        }
        if let Some((outcome, reply)) = readiness {
            let _ = reply.send(outcome);
        }
        if let Some((crew, _)) = &mut self.live {
            crew.carry_out(&effects, &self.ledger)?;
            crew.rest_if_due();
        }
        self.close_panes(&effects);
        let events = self.ledger.take_events_for_hooks();
        self.hooks.fire(&self.ledger, &events, is_closing);
        self.leaves_at =
            self.is_idle().then(|| self.leaves_at.unwrap_or(crate::now().plus(LINGER_MS)));
        Ok(if is_closing { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn close_panes(&mut self, effects: &[Effect]) {
        while self.closing.try_join_next().is_some() {}
        for effect in effects {
            if let Effect::ClosePane(pane) = effect
                && let Ok(pane) = serde_json::from_value::<volery_panes::Pane>(pane.clone())
            {
                let mail = self.handle.mail.clone();
                self.closing.spawn(async move {
                    let _ = mail.send(match pane.close().await {
                        Ok(()) => Mail::PaneClosed,
                        Err(error) => Mail::Finished(Box::new(Finished::Mishap(format!(
                            "a pane was not closed: {error}"
                        )))),
                    });
                });
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.ledger.remit == Remit::Tasks
            && self.holders == 0
            && self.live.as_ref().is_some_and(|(crew, _)| crew.turns.is_empty())
            && !self.ledger.project().needs_host()
            && !self.ledger.awaits_pack_hooks
    }

    fn go_live(&mut self, remit: Remit) -> Result<(), Error> {
        if self.live.is_none() {
            // Each streaming agent holds a socket. Where the limit cannot be raised, the old one stays.
            let most = getrlimit(Resource::Nofile).maximum;
            let _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: most.map(|most| most.min(65_536)), maximum: most },
            );
            crate::trust::check_pinned(self.ledger.dir(), self.ledger.project().spec(), "")?;
            let crew = Crew::hire(&mut self.ledger, self.handle.clone(), remit)?;
            self.live = Some((crew, Listener::open(self.ledger.dir(), self.handle.clone())?));
            self.ledger.remit = remit;
            self.ledger.decide(match remit {
                Remit::All | Remit::Served => Input::HostStarted,
                Remit::Tasks => Input::HostStartedForTasks,
            })?;
        }
        Ok(())
    }
}

async fn sleep_until(deadline: Option<Timestamp>) {
    match deadline {
        Some(due) => {
            tokio::time::sleep(Duration::from_millis(due.since(crate::now())).min(LONGEST_SLEEP))
                .await
        }
        None => std::future::pending().await,
    }
}
