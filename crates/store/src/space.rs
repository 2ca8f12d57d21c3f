//! Telling a full disk from other faults, and reading a journal on one.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::Error;

/// The size of the test write. It exceeds the write-ahead log's index, which opening a journal
/// creates.
const PROBE_BYTES: usize = 64 << 10;

impl Error {
    /// SQLite names only some of the ways in which a disk is full. A quota, a lack of inodes and a
    /// failed sync come as other errors, so then a small write is tried beside the file.
    pub(crate) fn or_disk_full(self, file: &Path) -> Self {
        let code = match &self {
            Self::Sqlite(err)
            | Self::Migration(rusqlite_migration::Error::RusqliteError { err, .. }) => {
                err.sqlite_error_code()
            }
            _ => None,
        };
        let folder = file.parent().unwrap_or(file);
        match code {
            Some(ErrorCode::DiskFull) => Self::DiskFull(folder.into()),
            Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) if is_full(folder) => {
                Self::DiskFull(folder.into())
            }
            _ => self,
        }
    }
}

fn is_full(folder: &Path) -> bool {
    let probe = tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&vec![0; PROBE_BYTES]).and_then(|()| file.sync_data()));
    probe.is_err_and(|error| is_disk_full(&error))
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Returns a URI under which SQLite keeps the log's index in memory, unless a writer already has it
/// on disk.
pub(crate) fn without_index_file(journal: &Path) -> PathBuf {
    let bytes = journal.as_os_str().as_encoded_bytes();
    let escaped: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
    format!("file:{escaped}?readonly_shm=1").into()
}
