//! What a back end is asked to run, and what it answers.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use volery_spec::Network;

use crate::{Captured, Denied, Guarded, View};

/// One shell command and its rights. It has no `Debug`, as `env` may hold secrets.
#[derive(Clone)]
pub struct Command {
    /// Run by bash, or by sh where there is none.
    pub script: String,
    /// A visible folder, by its host path or an alias.
    pub cwd: PathBuf,
    /// The command's `HOME`. It should be visible and writable.
    pub home: PathBuf,
    /// Added to the sandbox's own variables, and seen by nothing but the command.
    pub env: Vec<(String, String)>,
    pub view: View,
    pub denied: Denied,
    /// Without it, nothing is undone after the command.
    pub guarded: Option<Guarded>,
    pub network: Network,
    pub timeout: Duration,
    /// How many bytes to keep at each end of each output stream.
    pub keep_bytes: usize,
}

/// A command that ran. None of its processes is left.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub ending: Ending,
    pub stdout: Captured,
    pub stderr: Captured,
    /// Whether background processes outlived the command and had to be ended.
    pub ended_background: bool,
    /// What was undone of its changes, and what Git could not do, in words for the model.
    pub undone: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum RunError {
    /// Nothing ran, and the text says what to change.
    #[error("the command was not run: {0}")]
    NotStarted(String),
    /// Nothing ran, and nothing will until a person does what the text says.
    #[error("the command was not run: {0}")]
    Unavailable(String),
    /// The command may have run, in whole or in part.
    #[error("the sandbox failed, and the command's outcome is unknown: {0}")]
    Lost(String),
}

impl RunError {
    pub(crate) fn not_started(reason: impl ToString) -> Self {
        Self::NotStarted(reason.to_string())
    }
}
