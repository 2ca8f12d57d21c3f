//! Why there is no checkpoint.

use std::io;

use crate::limits::{MOST_BYTES, MOST_ENTRIES, MOST_STORED_BYTES};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again is of no use, and takes long.
    #[error("it has over {MOST_ENTRIES} files and folders, or over {} GiB", MOST_BYTES >> 30)]
    TooLarge,
    #[error(
        "the disk is full, or the checkpoints have reached {} GiB. Delete `checkpoints` in the \
         project's state folder to start anew",
        MOST_STORED_BYTES >> 30
    )]
    Full,
    #[error("the checkpoint has been deleted, or its key has")]
    Gone,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Self::Full,
            _ => Self::Io(io::Error::other(error)),
        }
    }
}

impl From<postcard::Error> for Error {
    fn from(error: postcard::Error) -> Self {
        Self::Io(io::Error::other(error))
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}
