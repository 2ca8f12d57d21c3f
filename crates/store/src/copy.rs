//! A copy of a journal that is in use.

use std::path::Path;

use crate::{Result, format};

/// Copies the journal, as of one commit, to a new file without blocking its writer. An older format
/// is copied as it is.
pub fn copy(journal: &Path, to: &Path) -> Result<()> {
    format::vacuum_into(&format::open_existing(journal)?.0, to)
}
