//! A front end's way to a project: its own host if the project has none, else the socket.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use volery_core::Outlook;
use volery_project::home::Lock;
use volery_project::{AgentToken, Command, Error, HostStatus, ProjectDir, Receipt};

use crate::committer::Committer;
use crate::handle::{Deltas, Handle, HostMode, HostRequest};
use crate::socket::{self, Interest};
use crate::{background, host};

/// A process that holds the lock without listening is in the middle of one short command.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const LOCK_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);
/// How many hosts may be lost over one command.
const MOST_LOSSES: u32 = 3;

pub struct Client {
    handle: Handle,
    /// The host itself, or the relay to it. `None` once its end has been reported.
    task: Option<JoinHandle<Result<(), Error>>>,
    is_host: bool,
    first_seq: u64,
    /// Set if this process runs the agents in the foreground. Tasks outlive it.
    hands_over: bool,
    reconnect: Reconnect,
    dir: ProjectDir,
}

/// How a client finds the next host.
#[derive(Clone, Copy)]
enum Reconnect {
    Open {
        follow: bool,
    },
    ForTasks,
    /// It is the host, or only looks on.
    Never,
}

impl Client {
    fn new(dir: &ProjectDir, handle: Handle, task: Option<JoinHandle<Result<(), Error>>>) -> Self {
        let first_seq = handle.host_status.borrow().seq;
        let (reconnect, dir) = (Reconnect::Never, dir.clone());
        Self { handle, task, is_host: false, first_seq, hands_over: false, reconnect, dir }
    }

    /// Reaches the project's host, or starts one in the background, and keeps it from leaving. The
    /// client follows its status.
    pub(crate) async fn for_tasks(dir: &ProjectDir) -> Result<Self, Error> {
        let started = Instant::now();
        while started.elapsed() < LOCK_PATIENCE {
            match Self::connect(dir, Interest { follow: true, holds: true }).await? {
                Some(mut client) => {
                    client.reconnect = Reconnect::ForTasks;
                    return Ok(client);
                }
                None => background::start(dir).await?,
            }
        }
        Err(Error::HostLost("each one that was started ended at once".into()))
    }

    /// With `follow`, status updates and deltas arrive from a host in another process too.
    pub async fn open(dir: &ProjectDir, follow: bool) -> Result<Self, Error> {
        let started = Instant::now();
        loop {
            if let Some(lock) = dir.try_lock()? {
                return Self::host(dir, lock);
            }
            if let Some(mut client) = Self::connect(dir, Interest { follow, holds: true }).await? {
                client.reconnect = Reconnect::Open { follow };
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

    fn host(dir: &ProjectDir, lock: Lock) -> Result<Self, Error> {
        let mut committer = Committer::open(dir.clone(), lock)?;
        let first_seq = committer.host_status().seq;
        committer.recover()?;
        let identity = AgentToken::for_project(dir)?.map(|own| own.identity);
        let (handle, task) = host::spawn(committer);
        let mut client = Self::new(dir, Handle { identity, ..handle }, Some(task));
        (client.is_host, client.first_seq) = (true, first_seq);
        Ok(client)
    }

    /// For `volery serve`: runs the project's agents here, or follows the process that does. It
    /// waits for as long as another has the project without running it. `None` if that is gone.
    pub async fn for_server(dir: &ProjectDir) -> Result<Option<Self>, Error> {
        let mut pause = LOCK_RETRY;
        while dir.journal().exists() {
            if let Some(client) = Self::attach(dir, true).await? {
                return Ok(Some(client));
            }
            // Held until the socket listens, so that whoever reserves next can ask it to leave.
            if let Some(_turn) = dir.try_reserve()?
                && dir.journal().exists()
                && let Some(lock) = dir.try_lock()?
            {
                // A migration may take a while, and the server has other projects.
                let own = dir.clone();
                let opened = tokio::task::spawn_blocking(move || Self::host(&own, lock)).await;
                let mut client = opened.map_err(|panic| Error::HostLost(panic.to_string()))??;
                if let Err(error) = client.go_live_for(HostMode::Served).await {
                    return client.close().await.and(Err(error));
                }
                client.hands_over = true;
                return Ok(Some(client));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
        Ok(None)
    }

    /// Reaches the host as the agent whose token this is.
    pub(crate) async fn with_token(dir: &ProjectDir, token: String) -> Result<Option<Self>, Error> {
        let connection = socket::connect(dir, Interest::default(), Some(token)).await?;
        Ok(connection.map(|(handle, task)| Self::new(dir, handle, Some(task))))
    }

    /// A handle that works for as long as this client lives.
    pub(crate) fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Reaches a host in another process, and never becomes one.
    pub async fn attach(dir: &ProjectDir, follow: bool) -> Result<Option<Self>, Error> {
        Self::connect(dir, Interest { follow, holds: false }).await
    }

    async fn connect(dir: &ProjectDir, interest: Interest) -> Result<Option<Self>, Error> {
        let connection = socket::connect(dir, interest, None).await?;
        Ok(connection.map(|(handle, task)| Self::new(dir, handle, Some(task))))
    }

    /// Commits one command, and runs no agent unless a host is already doing so.
    pub(crate) async fn once(dir: &ProjectDir, command: Command) -> Result<Receipt, Error> {
        loop {
            let mut client = Self::open(dir, false).await?;
            let outcome = client.ask_any_host(command.clone()).await;
            let closed = client.close().await;
            match outcome {
                Err(Error::HostLeft) => {}
                // A host that dies after answering has still committed the command.
                Ok(receipt) if matches!(closed, Err(Error::HostLost(_) | Error::DiskFull(_))) => {
                    return Ok(receipt);
                }
                outcome => return closed.and(outcome),
            }
        }
    }

    pub(crate) fn dir(&self) -> &ProjectDir {
        &self.dir
    }

    /// Whether this process is the host.
    pub fn is_host(&self) -> bool {
        self.is_host
    }

    /// The last event from before this client came. Recovery from a crash comes after it.
    pub fn first_seq(&self) -> u64 {
        self.first_seq
    }

    /// Returns once the command is on disk. Front ends call [`Self::send`], which goes through the
    /// service.
    pub(crate) async fn ask(&mut self, command: Command) -> Result<Receipt, Error> {
        match self.handle.ask(command).await {
            Some(response) => Ok(response?),
            None => Err(self.why_gone().await),
        }
    }

    /// As [`Self::ask`], but survives a host that dies before it answers. The command may have
    /// been committed by then, so it carries an idempotency key and is sent again to the next host.
    pub(crate) async fn ask_any_host(&mut self, command: Command) -> Result<Receipt, Error> {
        let command = match (self.reconnect, command) {
            (Reconnect::Never, command) => return self.ask(command).await,
            (_, command @ (Command::Once { .. } | Command::Configure(_))) => command,
            (_, command) => command.once(Some(
                volery_project::random_hex::<16>().map_err(volery_project::at(self.dir.path()))?,
            )),
        };
        let mut losses = 0;
        loop {
            match self.ask(command.clone()).await {
                // The host never took the command, so the caller can simply send it again.
                Err(Error::HostLeft) if losses == 0 => return Err(Error::HostLeft),
                Err(Error::HostLeft | Error::HostLost(_)) => losses += 1,
                outcome => return outcome,
            }
            let unsure = |why: &dyn std::fmt::Display| {
                Error::HostLost(format!(
                    "{why}. The command may have taken effect, so look before you repeat it"
                ))
            };
            *self = match self.reconnect {
                Reconnect::Open { follow } if losses <= MOST_LOSSES => {
                    Self::open(&self.dir, follow).await
                }
                Reconnect::ForTasks if losses <= MOST_LOSSES => Self::for_tasks(&self.dir).await,
                _ => return Err(unsure(&"it ended each time before it answered")),
            }
            .map_err(|error| unsure(&error))?;
        }
    }

    /// Makes sure that agents run: in this process, unless another hosts the project.
    pub async fn go_live(&mut self) -> Result<(), Error> {
        self.go_live_for(HostMode::All).await?;
        self.hands_over = self.is_host;
        Ok(())
    }

    pub(crate) async fn go_live_for_tasks(&mut self) -> Result<(), Error> {
        self.go_live_for(HostMode::Tasks).await
    }

    async fn go_live_for(&mut self, mode: HostMode) -> Result<(), Error> {
        let (reply, outcome) = oneshot::channel();
        self.handle.requests.send(HostRequest::GoLive(mode, reply));
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) => Err(self.why_gone().await),
        }
    }

    /// The latest status.
    pub fn host_status(&mut self) -> HostStatus {
        *self.handle.host_status.borrow_and_update()
    }

    /// Waits for a commit after the one that `host_status` last gave.
    pub async fn changed(&mut self) -> Result<(), Error> {
        match self.handle.host_status.changed().await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.why_gone().await),
        }
    }

    /// Waits for up to `most`, but only while agents are at work.
    pub async fn while_working(&mut self, most: Duration) {
        let settled =
            self.handle.host_status.wait_for(|host_status| host_status.outlook != Outlook::Working);
        let _ = tokio::time::timeout(most, settled).await;
    }

    pub fn deltas(&self) -> Deltas {
        Deltas(Some(self.handle.deltas.subscribe()))
    }

    /// Lets go of the project. If this is the host, work in flight ends and stays resumable, and
    /// a background host takes over the tasks.
    pub async fn close(mut self) -> Result<(), Error> {
        self.hang_up();
        match self.why_gone().await {
            Error::HostLeft if self.hands_over && self.host_status().has_tasks => {
                background::start(&self.dir).await
            }
            Error::HostLeft => Ok(()),
            error => Err(error),
        }
    }

    fn hang_up(&self) {
        if self.task.is_some() {
            self.handle.requests.send(HostRequest::Close);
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
        self.hang_up();
    }
}
