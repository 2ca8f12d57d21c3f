//! What can go wrong with a pack's process, and with a request that it makes.

use std::io;

use volery_sandbox::RunError;
use volery_spec::{NotReady, ToolError};

/// A handler gave no result, and may have done part of its work. Whoever called it is told why: a
/// model, the user, or another of the pack's handlers.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PackFailure {
    #[error(transparent)]
    NotReady(#[from] NotReady),
    #[error("cannot use the pack's state folder: {0}")]
    StateFolder(#[source] io::Error),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Stream(#[from] io::Error),
    #[error("its output is larger than 8 MiB, so it was stopped")]
    TooMuchOutput,
    #[error("what it sent cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// Holds the message of the exception.
    #[error("{0}")]
    Threw(String),
    /// Holds how the process ended, and what it printed.
    #[error("{0}")]
    Ended(String),
}

/// The pack's code gets this as an exception, and may go on.
#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    #[error(transparent)]
    BadCall(#[from] ToolError),
    #[error(transparent)]
    Project(#[from] volery_project::Error),
    #[error(transparent)]
    Support(#[from] PackFailure),
    #[error(transparent)]
    Panic(#[from] tokio::task::JoinError),
}

impl RequestError {
    pub fn bad_call(why: impl Into<String>) -> Self {
        ToolError::from(why.into()).into()
    }
}
