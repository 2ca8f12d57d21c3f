//! How a command ends.

use std::io;
use std::process::ExitCode;

use volery_config::Diagnostics;
use volery_project::{Error, ErrorKind};

use crate::output::{Output, note};

/// The exit code of a command.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    NeedsPerson = 3,
    /// The shell's codes for SIGINT and SIGTERM.
    Interrupted = 130,
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<ErrorKind> for Exit {
    fn from(kind: ErrorKind) -> Self {
        use ErrorKind::*;
        match kind {
            InvalidInput | NoAgents => Self::Usage,
            UnknownTask | UnknownTeam | UnknownStrategy | UnknownAdapter => Self::Usage,
            NeedsApproval | NeedsTrust => Self::NeedsPerson,
            NotApplicable | PermissionDenied | InvalidState | KeyReused => Self::Failed,
            NotReady | ToolpackFailed | Unavailable | DiskFull | Internal => Self::Failed,
        }
    }
}

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Config(#[from] Diagnostics),
    #[error(transparent)]
    Runtime(#[from] Error),
    /// The request was committed before the failure, so running the same command again would repeat
    /// it.
    #[error("{cause} Then continue with `{command}`, which does not repeat your request.")]
    AfterCommit { cause: Error, command: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Error::Usage(message.into()).into()
    }

    /// Whether it is only about one request, so that a chat can go on.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Runtime(Error::Usage(_) | Error::Refused(_)))
    }

    /// Names the command that continues the work, for a failure after the request was committed.
    pub fn with_resume_command(self, command: String) -> Self {
        match self {
            Self::Runtime(cause @ Error::DiskFull(_)) => Self::AfterCommit { cause, command },
            other => other,
        }
    }

    pub fn report(self, output: Output) -> Exit {
        let exit = match &self {
            // A closed pipe is no error: the reader has all that it wanted, as with
            // `volery events | head`.
            Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => return Exit::Done,
            Self::Config(diagnostics) => {
                if output.json {
                    let _ = output.list(diagnostics, |_| String::new());
                }
                note(diagnostics);
                return Exit::Usage;
            }
            Self::Runtime(error) => error.kind().into(),
            Self::AfterCommit { .. } | Self::Io(_) => Exit::Failed,
        };
        let is_full = matches!(self, Self::Runtime(Error::DiskFull(_)));
        let advice = if is_full { " Then run the command again." } else { "" };
        note(format_args!("error: {self}{advice}"));
        exit
    }
}
