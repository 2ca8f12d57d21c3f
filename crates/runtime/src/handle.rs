//! The way to a host that is in this process, or to the relay to one that is not.

use futures_util::future::BoxFuture;
use tokio::sync::{broadcast, oneshot, watch};
use volery_project::protocol::HostReply;
use volery_project::{AgentIdentity, Command, Error, HostStatus, LiveDelta, Receipt};
use volery_service::{Connection, Connector};

use crate::sink::Sink;

const DELTA_BACKLOG: usize = 1024;

/// Any number of front ends and agents may hold one.
#[derive(Clone)]
pub(crate) struct Handle {
    pub requests: Sink<HostRequest>,
    /// Closes when the host ends.
    pub host_status: watch::Receiver<HostStatus>,
    pub deltas: broadcast::Sender<LiveDelta>,
    /// Set if an agent sends the commands.
    pub identity: Option<AgentIdentity>,
}

/// What a client asks of a host.
pub(crate) enum HostRequest {
    /// With the identity of the agent that sent it.
    Command(Box<Command>, Option<AgentIdentity>, oneshot::Sender<HostReply>),
    /// Start running agents and listening on the socket.
    GoLive(HostMode, oneshot::Sender<Result<(), Error>>),
    /// A client that needs the host has come or gone.
    Held(bool),
    Close,
}

/// What a host is there for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HostMode {
    All,
    /// It leaves by itself once it has no work.
    Tasks,
    /// All, for `volery serve`. It steps aside when asked.
    Served,
}

impl Handle {
    /// Also returns the end through which the host publishes its status.
    pub fn new(
        status: HostStatus,
        requests: Sink<HostRequest>,
    ) -> (Self, watch::Sender<HostStatus>) {
        let (publisher, host_status) = watch::channel(status);
        let deltas = broadcast::Sender::new(DELTA_BACKLOG);
        (Self { requests, host_status, deltas, identity: None }, publisher)
    }

    /// The same host, for commands that this agent sends.
    pub fn for_agent(&self, identity: AgentIdentity) -> Self {
        Self { identity: Some(identity), ..self.clone() }
    }

    /// `None` if the host ended without answering.
    pub async fn ask(&self, command: Command) -> Option<HostReply> {
        self.submit(command).await.ok()
    }

    /// The command has its place in the host's queue once this returns.
    pub fn submit(&self, command: Command) -> oneshot::Receiver<HostReply> {
        let (reply, response) = oneshot::channel();
        self.requests.send(HostRequest::Command(Box::new(command), self.identity.clone(), reply));
        response
    }
}

impl Connector for Handle {
    fn commit(&self, command: Command) -> BoxFuture<'_, Result<Receipt, Error>> {
        Box::pin(async move { Ok(self.ask(command).await.ok_or(Error::HostLeft)??) })
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Error>> {
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }

    fn can_reconnect(&self) -> bool {
        false
    }
}

impl Connection for Handle {
    fn deliver(&mut self, command: Command) -> BoxFuture<'_, Result<Receipt, Error>> {
        self.commit(command)
    }

    fn post(&self, command: Command) {
        drop(self.submit(command));
    }

    fn changed(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { self.host_status.changed().await.map_err(|_| Error::HostLeft) })
    }
}

/// Replies as they stream in.
#[derive(Default)]
pub struct Deltas(pub(crate) Option<broadcast::Receiver<LiveDelta>>);

impl Deltas {
    /// Skips what a slow listener has missed. `None` if there is no stream.
    pub async fn next(&mut self) -> Option<LiveDelta> {
        loop {
            match self.0.as_mut()?.recv().await {
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                other => return other.ok(),
            }
        }
    }
}
