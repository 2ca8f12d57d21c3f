//! What earlier scans have seen, so that the next one reads only what has changed.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use volery_fs::ChangeStamp;

/// The scan of each root folder.
#[derive(Default)]
pub(crate) struct Scans(Mutex<HashMap<PathBuf, Arc<Mutex<Scan>>>>);

/// The paths below one root, each with its stamp if that can be relied on.
#[derive(Default)]
pub(crate) struct Scan {
    /// The secret files, and the root.
    pub near: HashMap<PathBuf, Option<ChangeStamp>>,
    pub folders: HashMap<PathBuf, Option<ChangeStamp>>,
    /// The files in which a secret was ever found.
    pub with_secrets: BTreeSet<PathBuf>,
}

impl Scans {
    pub fn of(&self, root: &Path) -> Arc<Mutex<Scan>> {
        let mut scans = self.0.lock();
        if let Some(scan) = scans.get(root) {
            return scan.clone();
        }
        // Worktrees come and go, so missing roots are dropped. Doing that only when the count
        // doubles keeps it cheap for a large team.
        if scans.len().is_power_of_two() {
            scans.retain(|root, _| root.exists());
        }
        scans.entry(root.into()).or_default().clone()
    }
}
