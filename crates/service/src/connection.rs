//! How a service reaches the project's host. The crate that runs hosts implements this.

use futures_util::future::BoxFuture;
use volery_project::{Command, Error, Receipt};

/// A way to the host, which holds nothing open.
pub trait Connector: Send + Sync {
    /// Commits one command. It starts no agent, unless a host is running them already.
    fn commit(&self, command: Command) -> BoxFuture<'_, Result<Receipt, Error>>;

    /// Reaches a host that runs tasks, and keeps it from leaving while the connection lives.
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, Error>>;

    /// Whether another host can be reached once this one has ended.
    fn can_reconnect(&self) -> bool;
}

/// An open connection to one host.
pub trait Connection: Send {
    /// Returns once the command is on disk.
    fn deliver(&mut self, command: Command) -> BoxFuture<'_, Result<Receipt, Error>>;

    /// Sends without waiting for the answer, as a destructor must.
    fn post(&self, command: Command);

    /// Waits for the next commit.
    fn changed(&mut self) -> BoxFuture<'_, Result<(), Error>>;
}
