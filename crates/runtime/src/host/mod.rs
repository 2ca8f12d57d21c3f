//! The host: a project's only writer. It gathers all the messages that are ready, commits once, and
//! only then answers commands and starts effects.
//!
//! The commit blocks the thread on purpose. Whatever arrives meanwhile makes the next batch, so the
//! slower the disk, the more each commit carries.

mod commands;
mod hooks;
mod rest;

use std::ops::ControlFlow;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use volery_core::{Effect, Input, Refusal, Timestamp};
use volery_project::protocol::HostReply;
use volery_project::{AgentIdentity, Command, Created, Error, HostStatus, Receipt, at, now, trust};
use volery_telemetry::Traces;

pub use self::commands::check_first_run;
use self::hooks::HookRunner;
pub(crate) use self::hooks::{ROLE as HOOK_ROLE, run_to_end as run_hook};
pub use self::rest::bring_to_rest;
use crate::committer::Committer;
use crate::executor::{Executor, ExecutorEvent};
use crate::handle::{Handle, HostMode, HostRequest};
use crate::sink::Sink;
use crate::socket::Listener;

const BATCH: usize = 512;

/// Timers follow the wall clock, which runs on while a laptop sleeps and the monotonic one does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// A background host with nothing to do stays this long, since commands come in bursts.
const LINGER_MS: u64 = 1_500;

/// A CLI's account of its work waits this long to share the commit of its next request.
const COMMIT_DELAY_MS: u64 = 25;

enum HostMessage {
    Request(HostRequest),
    Executor(ExecutorEvent),
    PaneClosed(Result<(), volery_panes::Error>),
}

/// What is owed to clients once a batch of messages is committed.
#[derive(Default)]
struct Batch {
    answers: Vec<(Result<Created, Refusal>, oneshot::Sender<HostReply>)>,
    readiness: Option<(Started, oneshot::Sender<Started>)>,
    is_closing: bool,
}

type Started = Result<(), Error>;

/// The host's ends of its channels. Dropping them tells every client that it has ended.
struct Port {
    queue: mpsc::UnboundedReceiver<HostMessage>,
    host_status: watch::Sender<HostStatus>,
}

struct Host {
    committer: Committer,
    handle: Handle,
    port: Port,
    sink: Sink<HostMessage>,
    live: Option<(Executor, Listener)>,
    holders: usize,
    leaves_at: Option<Timestamp>,
    /// Set while a commit is put off.
    commits_at: Option<Timestamp>,
    hooks: HookRunner,
    /// Panes that are being closed. A command closes them also when no agent runs.
    closing: JoinSet<()>,
    traces: Option<Traces>,
}

/// Starts a host that takes commands but runs no agent until it is told to go live. It has a thread
/// of its own, so that a front end which blocks on its terminal holds up no agent.
pub(crate) fn spawn(committer: Committer) -> (Handle, JoinHandle<Result<(), Error>>) {
    let (sender, queue) = mpsc::unbounded_channel();
    let sink = Sink::new(sender);
    let (handle, host_status) =
        Handle::new(committer.host_status(), sink.with(HostMessage::Request));
    let host = Host {
        traces: Traces::after(
            committer.inherited_seq,
            committer.dir().name(),
            committer.dir().journal(),
        ),
        committer,
        handle: handle.clone(),
        port: Port { queue, host_status },
        sink,
        live: None,
        holders: 0,
        leaves_at: None,
        commits_at: None,
        hooks: HookRunner::default(),
        closing: JoinSet::new(),
    };
    let serve = move || {
        // One thread: agents mostly wait, and hops between threads would cost more than their work.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(at(host.committer.dir().path()))?.block_on(host.serve())
    };
    (handle, tokio::task::spawn_blocking(serve))
}

impl Host {
    async fn serve(mut self) -> Result<(), Error> {
        let outcome = self.work().await;
        let (traces, host_status) = (self.traces.take(), self.handle.host_status.clone());
        let outcome = self.leave(outcome).await;
        // The lock is free by now, so a slow collector keeps no other host waiting.
        if let Some(traces) = traces {
            let seq = host_status.borrow().seq;
            traces.finish(seq).await;
        }
        outcome
    }

    async fn leave(self, mut outcome: Result<(), Error>) -> Result<(), Error> {
        let Self { mut committer, port, live, closing, .. } = self;
        closing.join_all().await;
        let Some((mut executor, listener)) = live else { return outcome };
        executor.shutdown().await;
        if outcome.is_ok() && executor.report_undone(&mut committer).is_ok_and(|has_news| has_news)
        {
            outcome = committer.commit().map(drop);
            port.host_status.send_replace(committer.host_status());
        }
        // Now that no command runs, a look at the files can clear those that were interrupted.
        if outcome.is_ok() && committer.project().head().is_config_suspect {
            outcome = executor
                .reloader
                .reload(&mut committer)
                .and_then(|()| committer.commit().map(drop));
            port.host_status.send_replace(committer.host_status());
        }
        // Closing the port tells each connection to say goodbye. The lock is released last.
        drop(port);
        listener.close(&outcome).await;
        outcome
    }

    async fn work(&mut self) -> Result<(), Error> {
        let mut messages = Vec::new();
        loop {
            let reload = self.live.as_ref().and_then(|(executor, _)| executor.reloader.due);
            let tick = self
                .live
                .as_ref()
                .and_then(|(executor, _)| executor.pack_hooks.due(&self.committer));
            let deadline = [
                reload,
                tick,
                self.live.as_ref().and_then(|(executor, _)| executor.frees_memory_at),
                self.leaves_at,
                self.commits_at,
                self.hooks.due(),
                self.committer.project().next_deadline(),
            ]
            .into_iter()
            .flatten()
            .min();
            tokio::select! {
                first = self.port.queue.recv() => messages.extend(first),
                () = sleep_until(deadline) => {}
            }
            if self.live.as_ref().is_some_and(|(executor, _)| executor.is_busy_elsewhere()) {
                // Lets every task whose socket is ready run, so that its result shares this commit.
                tokio::task::yield_now().await;
            }
            messages.extend(std::iter::from_fn(|| self.port.queue.try_recv().ok()).take(BATCH));
            if self.step(&mut messages)?.is_break() {
                return Ok(());
            }
        }
    }

    /// Decides on a batch of messages, commits it, and only then answers and starts effects.
    fn step(&mut self, messages: &mut Vec<HostMessage>) -> Result<ControlFlow<()>, Error> {
        let mut batch = Batch::default();
        let is_coders = |it: &_| matches!(it, HostMessage::Executor(ExecutorEvent::Coder(_)));
        let is_from_coders = !messages.is_empty() && messages.iter().all(is_coders);
        for message in messages.drain(..) {
            self.receive(message, &mut batch)?;
        }
        let Batch { answers, readiness, mut is_closing } = batch;
        if let Some((executor, _)) = &mut self.live
            && executor.reloader.due.take_if(|due| *due <= now()).is_some()
            && executor.reloader.is_stale()
        {
            executor.reloader.reload(&mut self.committer)?;
        }
        is_closing |= self.is_idle() && self.leaves_at.is_some_and(|due| due <= now());
        if let Some((executor, _)) = self.live.as_mut().filter(|_| is_closing) {
            self.committer.decide(Input::HostStopped)?;
            executor.turns.calls.book_all(&mut self.committer);
        }
        // Refused unless a timer is due.
        let _ = self.committer.decide(Input::Tick);

        if let Some((executor, _)) = &mut self.live {
            executor.prepare(&mut self.committer)?;
            self.committer.awaits_pack_hooks = executor.pack_hooks.is_behind(&self.committer);
        }

        if is_from_coders
            && self.committer.can_wait()
            && *self.commits_at.get_or_insert(now().plus(COMMIT_DELAY_MS)) > now()
        {
            return Ok(ControlFlow::Continue(()));
        }
        self.commits_at = None;
        let effects = self.committer.commit()?;
        let host_status = self.committer.host_status();
        self.port
            .host_status
            .send_if_modified(|last| std::mem::replace(last, host_status) != host_status);
        if let (Some(traces), Some(_)) = (&mut self.traces, &self.live) {
            traces.committed(host_status.seq, &self.committer.secrets);
        }
        for (outcome, reply) in answers {
            let _ = reply.send(outcome.map(|created| Receipt { created, host_status }));
        }
        if let Some((outcome, reply)) = readiness {
            let _ = reply.send(outcome);
        }
        if let Some((executor, _)) = &mut self.live {
            executor.carry_out(&effects, &self.committer)?;
            executor.free_memory_if_due();
        }
        self.close_panes(&effects);
        let events = self.committer.take_events_for_hooks();
        self.hooks.fire(&self.committer, &events, is_closing);
        self.leaves_at = self.is_idle().then(|| self.leaves_at.unwrap_or(now().plus(LINGER_MS)));
        Ok(if is_closing { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn receive(&mut self, message: HostMessage, batch: &mut Batch) -> Result<(), Error> {
        let executor = self.live.as_mut().map(|(executor, _)| executor);
        match message {
            HostMessage::Request(HostRequest::Command(command, by, reply)) => {
                let outcome = self.handle_command(*command, by.as_ref(), &mut batch.is_closing)?;
                batch.answers.push((outcome, reply));
            }
            HostMessage::Request(HostRequest::GoLive(mode, reply)) => {
                batch.readiness = Some((self.go_live(mode), reply));
            }
            HostMessage::Request(HostRequest::Held(true)) => self.holders += 1,
            HostMessage::Request(HostRequest::Held(false)) => self.holders -= 1,
            HostMessage::Request(HostRequest::Close) => batch.is_closing = true,
            HostMessage::Executor(event) => {
                executor
                    .map(|executor| executor.receive(event, &mut self.committer))
                    .transpose()?;
            }
            HostMessage::PaneClosed(Err(why)) => {
                self.committer.decide(Input::Notice(format!("a pane was not closed: {why}")))?;
            }
            // Its CLI can write no more, so a look at the files can now clear it of changing them.
            HostMessage::PaneClosed(Ok(())) => {
                let is_suspect = self.committer.project().head().is_config_suspect;
                if let Some(executor) = executor.filter(|_| is_suspect) {
                    executor.reloader.reload(&mut self.committer)?;
                }
            }
        }
        Ok(())
    }

    fn handle_command(
        &mut self,
        command: Command,
        by: Option<&AgentIdentity>,
        is_closing: &mut bool,
    ) -> Result<Result<Created, Refusal>, Error> {
        if let Some((executor, _)) = &mut self.live {
            let (project, is_served) =
                (self.committer.project(), self.committer.mode == HostMode::Served);
            // Any other host has checked what the configured agents need before it went live.
            if by.is_none()
                && command.starts_agents()
                && (is_served || project.head().only_tasks)
                && let Err(missing) = executor.check()
            {
                let process = match is_served {
                    true => "`volery serve` is running this project",
                    false => "A background process is running this project's tasks",
                };
                let why =
                    format!("{missing}\n{process}, with the environment that it was started in.");
                return Ok(Err(Refusal::NotReady(why)));
            }
            if by.is_none() && is_served && matches!(command, Command::StepAside) {
                let is_at_work = project.needs_host() || !executor.turns.is_empty();
                let outcome = match self.holders {
                    _ if is_at_work => Err(Refusal::NotNow("it is at work".into())),
                    0 => Ok(Created::default()),
                    _ => Err(Refusal::NotNow("another command has it open".into())),
                };
                *is_closing |= outcome.is_ok();
                return Ok(outcome);
            }
            // An edit applies to the message that follows it, however soon that is.
            if command.message().is_some() && executor.reloader.is_stale() {
                executor.reloader.reload(&mut self.committer)?;
            }
        }
        self.leaves_at = None;
        self.committer.handle(command, by)
    }

    fn close_panes(&mut self, effects: &[Effect]) {
        while self.closing.try_join_next().is_some() {}
        for effect in effects {
            if let Effect::ClosePane(pane) = effect
                && let Ok(pane) = serde_json::from_value::<volery_panes::Pane>(pane.clone())
            {
                let closed = self.sink.with(HostMessage::PaneClosed);
                self.closing.spawn(async move {
                    closed.send(pane.close().await);
                });
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.committer.mode == HostMode::Tasks
            && self.holders == 0
            && self.live.as_ref().is_some_and(|(executor, _)| executor.turns.is_empty())
            && !self.committer.project().needs_host()
            && !self.committer.awaits_pack_hooks
    }

    fn go_live(&mut self, mode: HostMode) -> Result<(), Error> {
        if self.live.is_none() {
            // Each streaming agent holds a socket. Where the limit cannot be raised, the old one stays.
            let most = getrlimit(Resource::Nofile).maximum;
            let _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: most.map(|most| most.min(65_536)), maximum: most },
            );
            trust::check_pinned(self.committer.dir(), self.committer.project().spec(), "")?;
            let events = self.sink.with(HostMessage::Executor);
            let executor = Executor::start(&mut self.committer, self.handle.clone(), events, mode)?;
            self.live =
                Some((executor, Listener::open(self.committer.dir(), self.handle.clone())?));
            self.committer.mode = mode;
            self.committer.decide(match mode {
                HostMode::All | HostMode::Served => Input::HostStarted,
                HostMode::Tasks => Input::HostStartedForTasks,
            })?;
        }
        Ok(())
    }
}

async fn sleep_until(deadline: Option<Timestamp>) {
    match deadline {
        Some(due) => {
            tokio::time::sleep(Duration::from_millis(due.since(now())).min(LONGEST_SLEEP)).await
        }
        None => std::future::pending().await,
    }
}
