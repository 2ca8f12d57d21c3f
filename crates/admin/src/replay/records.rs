//! A record to read from its start: a project's journal, or an export.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_project::{Error, ProjectDir};
use volery_store::{JournalEntries, Reader, VersionedEntry};

use super::rows::{NamedRows, rows_of};

/// Where a run was recorded, so that its paths can be matched with those of a checkout elsewhere.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct RunOrigin {
    pub project: String,
    pub root: PathBuf,
    /// The project's state folder, which appears in the paths of private workspaces.
    pub state: Option<PathBuf>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    pub is_scrubbed: bool,
}

pub(super) trait RecordSource {
    fn source(&self) -> &RunOrigin;

    /// `None` only at the end of a record that is whole.
    fn next(&mut self) -> Result<Option<VersionedEntry>, Error>;

    /// The recorded state, once `next` has come to the end.
    fn state(&mut self) -> Result<NamedRows, Error>;

    fn rewind(&mut self) -> Result<(), Error>;
}

pub(super) struct JournalRecords<'a> {
    source: RunOrigin,
    journal: &'a Reader,
    entries: JournalEntries<'a>,
}

impl<'a> JournalRecords<'a> {
    pub fn new(dir: &ProjectDir, journal: &'a Reader) -> Result<Self, Error> {
        let (project, root) = (dir.name().into(), dir.origin()?.root);
        let source = RunOrigin {
            project,
            root,
            state: Some(dir.path().into()),
            home: user_home(),
            is_scrubbed: false,
        };
        Ok(Self { source, journal, entries: journal.entries() })
    }
}

pub(super) fn user_home() -> Option<PathBuf> {
    PathBuf::from(volery_config::variable("HOME")?).canonicalize().ok()
}

impl RecordSource for JournalRecords<'_> {
    fn source(&self) -> &RunOrigin {
        &self.source
    }

    fn next(&mut self) -> Result<Option<VersionedEntry>, Error> {
        Ok(self.entries.next().transpose()?)
    }

    fn state(&mut self) -> Result<NamedRows, Error> {
        Ok(rows_of(&self.journal.snapshot()?))
    }

    fn rewind(&mut self) -> Result<(), Error> {
        self.entries = self.journal.entries();
        Ok(())
    }
}
