//! A front end's way to a project: its own host if the project has none, else the socket.

use std::time::{Duration, Instant};

use tokio::sync::{broadcast, oneshot};
use tokio::task::JoinHandle;
use volery_core::Outlook;

use crate::host::{self, Handle, Ledger, Mail};
use crate::{Command, Delta, Error, Letter, ProjectDir, Pulse, Receipt, socket};

/// A process that holds the lock without listening is in the middle of one short command.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub struct Client {
    handle: Handle,
    /// The host itself, or the relay to it. `None` once its end has been reported.
    task: Option<JoinHandle<Result<(), Error>>>,
    is_host: bool,
    first_seq: u64,
}

impl Client {
    /// With `follow`, pulses and deltas arrive from a host in another process too.
    pub async fn open(dir: &ProjectDir, follow: bool) -> Result<Self, Error> {
        let started = Instant::now();
        loop {
            if let Some(lock) = dir.try_lock()? {
                let mut ledger = Ledger::open(dir.clone(), lock)?;
                let first_seq = ledger.pulse().seq;
                ledger.recover()?;
                let (handle, task) = host::spawn(ledger);
                return Ok(Self { handle, task: Some(task), is_host: true, first_seq });
            }
            if let Some(client) = Self::attach(dir, follow).await? {
                return Ok(client);
            }
            if started.elapsed() > LOCK_PATIENCE {
                return Err(Error::HostLost(
                    "it holds the project's lock, but has no socket that answers".into(),
                ));
            }
            tokio::time::sleep(LOCK_RETRY).await;
        }
    }

    /// Reaches a host in another process, and never becomes one.
    pub async fn attach(dir: &ProjectDir, follow: bool) -> Result<Option<Self>, Error> {
        let connection = socket::connect(dir, follow).await?;
        Ok(connection.map(|(handle, task)| {
            let first_seq = handle.pulse.borrow().seq;
            Self { handle, task: Some(task), is_host: false, first_seq }
        }))
    }

    /// Commits one command, and runs no agent unless a host is already doing so.
    pub async fn once(dir: &ProjectDir, command: Command) -> Result<Receipt, Error> {
        loop {
            let mut client = Self::open(dir, false).await?;
            let outcome = client.send(command.clone()).await;
            let closed = client.close().await;
            match outcome {
                Err(Error::HostLeft) => {}
                // A host elsewhere that dies after answering has still committed the command.
                Ok(receipt) if matches!(closed, Err(Error::HostLost(_))) => return Ok(receipt),
                outcome => return closed.and(outcome),
            }
        }
    }

    /// Whether this process is the host.
    pub fn is_host(&self) -> bool {
        self.is_host
    }

    /// The last event from before this client came. Recovery from a crash comes after it.
    pub fn first_seq(&self) -> u64 {
        self.first_seq
    }

    /// Returns once the command is on disk.
    pub async fn send(&mut self, command: Command) -> Result<Receipt, Error> {
        command.letter().map(Letter::check).transpose()?;
        match self.handle.ask(command).await {
            Some(response) => Ok(response?),
            None => Err(self.why_gone().await),
        }
    }

    /// Makes sure that agents run: in this process, unless another hosts the project.
    pub async fn go_live(&mut self) -> Result<(), Error> {
        let (reply, outcome) = oneshot::channel();
        let _ = self.handle.mail.send(Mail::GoLive(reply));
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) => Err(self.why_gone().await),
        }
    }

    /// The latest pulse.
    pub fn pulse(&mut self) -> Pulse {
        *self.handle.pulse.borrow_and_update()
    }

    /// Waits for a commit after the one that `pulse` last gave.
    pub async fn changed(&mut self) -> Result<(), Error> {
        match self.handle.pulse.changed().await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.why_gone().await),
        }
    }

    /// Waits for up to `most`, but only while agents are at work.
    pub async fn while_working(&mut self, most: Duration) {
        let settled = self.handle.pulse.wait_for(|pulse| pulse.outlook != Outlook::Working);
        let _ = tokio::time::timeout(most, settled).await;
    }

    pub fn deltas(&self) -> Deltas {
        Deltas(Some(self.handle.deltas.subscribe()))
    }

    /// Lets go of the project. If this is the host, work in flight ends and stays resumable.
    pub async fn close(mut self) -> Result<(), Error> {
        let _ = self.handle.mail.send(Mail::Close);
        match self.why_gone().await {
            Error::HostLeft => Ok(()),
            error => Err(error),
        }
    }

    async fn why_gone(&mut self) -> Error {
        let Some(task) = &mut self.task else { return Error::HostLeft };
        let ended = task.await;
        self.task = None;
        match ended {
            Ok(Ok(())) => Error::HostLeft,
            Ok(Err(error)) => error,
            Err(panic) => Error::HostLost(panic.to_string()),
        }
    }
}

/// A host that was not closed would keep its thread, and so the process, alive.
impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.handle.mail.send(Mail::Close);
    }
}

/// Replies as they stream in.
#[derive(Default)]
pub struct Deltas(pub(crate) Option<broadcast::Receiver<Delta>>);

impl Deltas {
    /// Skips what a slow listener has missed. `None` if there is no stream.
    pub async fn next(&mut self) -> Option<Delta> {
        loop {
            match self.0.as_mut()?.recv().await {
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                other => return other.ok(),
            }
        }
    }
}
