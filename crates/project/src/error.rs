//! What can go wrong, by what the front end does next.

use std::io;
use std::path::{Path, PathBuf};

use volery_core::Refusal;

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
    #[error("the process that hosted the project has ended")]
    HostLeft,
    #[error("lost the process that hosts the project: {0}")]
    HostLost(String),
    #[error("cannot use the journal: {0}")]
    Journal(#[source] volery_store::Error),
    /// With the folder that could not be written to.
    #[error(
        "the disk that holds {} is full. Free some space there; nothing that was acknowledged is lost.",
        .0.display()
    )]
    DiskFull(PathBuf),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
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
