//! A project's journal: one SQLite file with every input, event and piece of text, and the state
//! that they led to. [`Writer`] belongs to the host; any process may hold a [`Reader`].

mod copy;
mod counts;
mod entries;
mod format;
mod read;
mod space;
mod totals;
mod write;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use copy::copy;
pub use entries::{JournalEntries, VersionedEntry};
pub use format::FORMAT_VERSION;
pub use read::{ActivationRecord, EventRecord, Reader, Window};
pub use space::is_disk_full;
pub use write::{JournalEntry, Writer};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "it has format version {0}, and this Volery reads up to {FORMAT_VERSION}; upgrade Volery"
    )]
    TooNew(u32),
    /// Opening a `Writer` migrates it.
    #[error("it has an older format, and has not been migrated")]
    TooOld,
    #[error("it has an older format, and the backup before its migration failed: {}: {source}", path.display())]
    NotCopied { path: std::path::PathBuf, source: std::io::Error },
    #[error("it is not a Volery journal")]
    Foreign,
    /// The failed transaction is lost, and every earlier one is kept.
    #[error("the disk that holds {} is full", .0.display())]
    DiskFull(std::path::PathBuf),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Migration(#[from] rusqlite_migration::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// A column that holds JSON.
struct Json<T>(T);

impl<T: Serialize> rusqlite::ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
        let text = serde_json::to_string(&self.0);
        text.map(Into::into).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> rusqlite::types::FromSql for Json<T> {
    fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Json)
            .map_err(rusqlite::types::FromSqlError::other)
    }
}
