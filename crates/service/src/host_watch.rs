//! Waits for a project's commits, through the loss of its host.

use std::time::Duration;

use tokio::time::Instant;
use volery_project::{Command, Error, TaskCommand};

use crate::{Connection, Service};

/// A wait gives up once this many hosts in a row have died soon after it reached them.
const MOST_LOSSES: u32 = 5;
const SOON: Duration = Duration::from_secs(10);

pub(crate) struct HostWatch<'a> {
    service: &'a Service,
    client: Option<(Box<dyn Connection>, Instant)>,
    losses: u32,
}

impl<'a> HostWatch<'a> {
    pub fn new(service: &'a Service) -> Self {
        Self { service, client: None, losses: 0 }
    }

    /// Waits until another look at the journal is due. It starts a host if none is running.
    pub async fn changed(&mut self, deadline: Option<Instant>) -> Result<(), Error> {
        let Some((client, since)) = &mut self.client else {
            let client = self.service.connector.connect().await?;
            if self.service.is_agent() {
                client.post(Command::Task(TaskCommand::Waiting(true)));
            }
            self.client = Some((client, Instant::now()));
            return Ok(());
        };
        let changed = match deadline {
            Some(due) => tokio::time::timeout_at(due, client.changed()).await.unwrap_or(Ok(())),
            None => client.changed().await,
        };
        let Err(lost) = changed else { return Ok(()) };
        self.losses = if since.elapsed() < SOON { self.losses + 1 } else { 1 };
        self.client = None;
        let is_in_vain = self.losses > MOST_LOSSES || matches!(lost, Error::DiskFull(_));
        if !self.service.connector.can_reconnect() || is_in_vain { Err(lost) } else { Ok(()) }
    }
}

/// An agent gives up its slot while it waits. This has it take one again, also when its call is
/// cancelled.
impl Drop for HostWatch<'_> {
    fn drop(&mut self) {
        if let Some((client, _)) = self.client.as_ref().filter(|_| self.service.is_agent()) {
            client.post(Command::Task(TaskCommand::Waiting(false)));
        }
    }
}
