//! A copy of a journal that is in use.

use std::path::Path;

use rusqlite::Connection;

use crate::{Error, Result, format};

/// Writes the journal as of one commit to a new file, and holds up no writer. An older format is
/// copied as it is.
pub fn copy(journal: &Path, to: &Path) -> Result<()> {
    vacuum_into(&format::open_existing(journal)?.0, to)
}

/// `to` must be new or empty.
pub(crate) fn vacuum_into(db: &Connection, to: &Path) -> Result<()> {
    let copied = db.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()]);
    copied.map(drop).map_err(|error| Error::from(error).or_disk_full(to))
}
