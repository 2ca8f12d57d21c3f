//! Gives the service of operations its way to a project's host.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use volery_project::{Command, Error, ProjectDir, Receipt};
use volery_service::{Caller, Connection, Connector, Service};

use crate::client::Client;

/// The operations on a project, for a caller whose working directory is `here`.
pub fn service(dir: ProjectDir, caller: Caller, here: PathBuf) -> Service {
    Service::new(dir.clone(), caller, Some(here), connector(&dir, IfNoHost::StartOne))
}

/// The operations on a project, for the user, where the working directory plays no part.
pub fn for_user(dir: &ProjectDir) -> Service {
    Service::new(dir.clone(), Caller::Person, None, connector(dir, IfNoHost::StartOne))
}

/// What becomes of tasks that are submitted or resumed while the project has no host.
#[derive(Clone, Copy)]
pub enum IfNoHost {
    /// A host is started in the background.
    StartOne,
    /// The command is committed, and its work waits for a host.
    OnlyCommit,
}

/// Reaches whichever process runs the project at the time of each call.
pub fn connector(dir: &ProjectDir, if_no_host: IfNoHost) -> Arc<dyn Connector> {
    Arc::new(AnyHost { dir: dir.clone(), if_no_host })
}

struct AnyHost {
    dir: ProjectDir,
    if_no_host: IfNoHost,
}

impl Connector for AnyHost {
    fn commit(&self, command: Command) -> BoxFuture<'_, Result<Receipt, Error>> {
        Box::pin(Client::once(&self.dir, command))
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Error>> {
        Box::pin(async {
            let client = match self.if_no_host {
                IfNoHost::StartOne => Client::for_tasks(&self.dir).await?,
                IfNoHost::OnlyCommit => Client::open(&self.dir, true).await?,
            };
            Ok(Box::new(client) as _)
        })
    }

    fn can_reconnect(&self) -> bool {
        true
    }
}

/// The service, for a front end that stays connected to its host.
impl Client {
    /// Returns once the command is on disk.
    pub async fn send(&mut self, command: Command) -> Result<Receipt, Error> {
        for_user(self.dir()).commit_through(command, |command| self.ask(command)).await
    }

    /// As [`Self::send`], but survives a host that dies before it answers. If this process becomes
    /// the next host, the caller must still call [`Self::go_live`].
    pub async fn deliver(&mut self, command: Command) -> Result<Receipt, Error> {
        for_user(self.dir()).commit_through(command, |command| self.ask_any_host(command)).await
    }
}

impl Connection for Client {
    fn deliver(&mut self, command: Command) -> BoxFuture<'_, Result<Receipt, Error>> {
        Box::pin(self.ask_any_host(command))
    }

    fn post(&self, command: Command) {
        self.handle().post(command);
    }

    fn changed(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(Client::changed(self))
    }
}
