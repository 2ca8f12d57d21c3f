//! Tells whether the configuration's files have been written to.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

/// How the configuration's files and folders stand. No write leaves it as it was, since nobody can
/// set a change time back.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ConfigStamp {
    pub paths: Arc<[PathBuf]>,
    stamps: Vec<Option<(u64, i64, i64, u64)>>,
}

impl ConfigStamp {
    pub fn of(paths: Arc<[PathBuf]>) -> Self {
        let stamp = |path: &PathBuf| {
            path.metadata()
                .ok()
                .map(|file| (file.ino(), file.ctime(), file.ctime_nsec(), file.len()))
        };
        Self { stamps: paths.iter().map(stamp).collect(), paths }
    }

    /// The same paths, as they stand now.
    pub fn renewed(&self) -> Self {
        Self::of(self.paths.clone())
    }

    pub fn has_changed(&self) -> bool {
        self.renewed() != *self
    }
}
