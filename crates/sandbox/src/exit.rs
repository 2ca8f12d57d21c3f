//! How a process ended, or why it did not run.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::capture::Captured;
use crate::exceeded::Exceeded;

/// The result of a process that ran. Nothing of its process tree is left.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessOutput {
    pub status: ExitStatus,
    /// Empty unless the stream was captured.
    pub stdout: Captured,
    /// Empty unless the stream was captured.
    pub stderr: Captured,
    /// Whether background processes outlived the command and had to be ended.
    pub ended_background: bool,
    /// Tells the model which of the command's changes were undone, and what Git could not do.
    pub undone: Option<String>,
    /// The bound that it ran into. It may have succeeded all the same.
    pub exceeded: Option<Exceeded>,
}

impl ProcessOutput {
    pub(crate) fn stopped_before_start() -> Self {
        Self::silent(ExitStatus::Stopped)
    }

    pub(crate) fn silent(status: ExitStatus) -> Self {
        let (stdout, stderr) = Default::default();
        Self { status, stdout, stderr, ended_background: false, undone: None, exceeded: None }
    }
}

/// How a process ended. Its supervisor reports this, so the process cannot forge it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitStatus {
    Exited(i32),
    Signalled(i32),
    /// It was still running at its timeout.
    TimedOut,
    /// It was still running when it was told to stop.
    Stopped,
}

impl ExitStatus {
    pub fn is_success(self) -> bool {
        self == Self::Exited(0)
    }

    /// The status as a shell gives it, where a signal counts as 128 plus its number. `None` if the
    /// supervisor ended the process.
    pub fn shell_code(self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(code),
            Self::Signalled(signal) => Some(128 + signal),
            Self::TimedOut | Self::Stopped => None,
        }
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "it exited with code {code}"),
            Self::Signalled(signal) => write!(f, "it was ended by signal {signal}"),
            Self::TimedOut => f.write_str("it timed out"),
            Self::Stopped => f.write_str("it was stopped"),
        }
    }
}

/// Why a process has no exit status.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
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

    /// The cause alone, without the words about the command.
    pub fn reason(&self) -> &str {
        let (Self::NotStarted(reason) | Self::Unavailable(reason) | Self::Lost(reason)) = self;
        reason
    }
}

/// The line that follows a program's standard error in a message: how the program ended, or why it
/// did not start. It is empty if the program did not end by itself.
pub fn exit_note(exit: &Result<ExitStatus, RunError>) -> String {
    match exit {
        Ok(ExitStatus::Stopped) | Err(RunError::Lost(_)) => String::new(),
        Ok(status) => format!("({status})"),
        Err(error) => error.reason().into(),
    }
}
