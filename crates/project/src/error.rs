//! What can go wrong, by what the front end does next.

use std::io;
use std::path::{Path, PathBuf};

use volery_core::Refusal;
use volery_spec::NotReady;

use crate::untrusted::Untrusted;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command does not fit the project's state, and changed nothing.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The person must ask differently.
    #[error("{0}")]
    Usage(String),
    /// The machine lacks a key, a URL or a sandbox. Running again picks up the same work.
    #[error("{0}")]
    NotReady(String),
    /// An approval must be answered first.
    #[error("{0}")]
    NeedsPerson(String),
    /// The user must trust these settings first.
    #[error(transparent)]
    Untrusted(Box<Untrusted>),
    /// A toolpack's own code failed, and may have done part of its work.
    #[error("{0}")]
    Toolpack(String),
    /// The host left without taking the command, so it is safe to send again.
    #[error("the project process has ended")]
    HostLeft,
    #[error("lost the project process: {0}")]
    HostLost(String),
    #[error("cannot use the journal: {0}")]
    Journal(#[source] volery_store::Error),
    /// Holds the folder that could not be written to.
    #[error(
        "the disk that holds {} is full. Free some space there; nothing that was acknowledged is lost.",
        .0.display()
    )]
    DiskFull(PathBuf),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
}

/// The one classification of errors. Each front end spells a kind its own way: as an exit code, an
/// HTTP status or the code in a tool's result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request must be put differently.
    InvalidInput,
    /// The request has an option that does not apply to what it names.
    NotApplicable,
    UnknownTask,
    UnknownTeam,
    UnknownStrategy,
    UnknownAdapter,
    /// The configuration has no agent that could do it.
    NoAgents,
    /// This caller may not do it.
    PermissionDenied,
    /// It does not fit the present state, and may later.
    InvalidState,
    /// The idempotency key belongs to another request.
    KeyReused,
    /// The machine lacks a program, a key or a sandbox.
    NotReady,
    NeedsApproval,
    NeedsTrust,
    ToolpackFailed,
    /// The host could not be reached. The same request may work at once.
    Unavailable,
    DiskFull,
    /// A file of the project's state cannot be used.
    Internal,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused(refusal) => kind_of(refusal),
            Self::Usage(_) => ErrorKind::InvalidInput,
            Self::NotReady(_) => ErrorKind::NotReady,
            Self::NeedsPerson(_) => ErrorKind::NeedsApproval,
            Self::Untrusted(_) => ErrorKind::NeedsTrust,
            Self::Toolpack(_) => ErrorKind::ToolpackFailed,
            Self::HostLeft | Self::HostLost(_) => ErrorKind::Unavailable,
            Self::DiskFull(_) => ErrorKind::DiskFull,
            Self::Journal(_) | Self::File { .. } => ErrorKind::Internal,
        }
    }
}

fn kind_of(refusal: &Refusal) -> ErrorKind {
    use Refusal::*;
    match refusal {
        Invalid(_) | UnknownRecipient { .. } | NothingToDo => ErrorKind::InvalidInput,
        NotOffered(..) => ErrorKind::NotApplicable,
        UnknownTask(_) => ErrorKind::UnknownTask,
        UnknownTeam(_) => ErrorKind::UnknownTeam,
        UnknownStrategy(_) => ErrorKind::UnknownStrategy,
        UnknownAdapter(_) => ErrorKind::UnknownAdapter,
        NoAgents => ErrorKind::NoAgents,
        Forbidden(_) | OnlyCoordinator(_) | TooUrgent(_) | NeedsPerson(_) => {
            ErrorKind::PermissionDenied
        }
        WrongStatus { .. } | NotOpen(_) | Busy(_) | NotNow(_) | Stale => ErrorKind::InvalidState,
        KeyReused => ErrorKind::KeyReused,
        NotReady(_) => ErrorKind::NotReady,
    }
}

impl From<NotReady> for Error {
    fn from(why: NotReady) -> Self {
        Self::NotReady(why.into())
    }
}

impl From<volery_checkpoints::Error> for Error {
    fn from(error: volery_checkpoints::Error) -> Self {
        Self::NotReady(format!("the checkpoints cannot be used: {error}"))
    }
}

impl From<Untrusted> for Error {
    fn from(untrusted: Untrusted) -> Self {
        Self::Untrusted(Box::new(untrusted))
    }
}

impl From<volery_store::Error> for Error {
    fn from(error: volery_store::Error) -> Self {
        match error {
            volery_store::Error::DiskFull(folder) => Self::DiskFull(folder),
            other => Self::Journal(other),
        }
    }
}

/// Adds the path to an I/O error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| match crate::disk::is_full(&source) {
        true => Error::DiskFull(path.ancestors().find(|it| it.is_dir()).unwrap_or(path).into()),
        false => Error::File { path: path.into(), source },
    }
}
