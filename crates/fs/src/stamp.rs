//! Tells whether a file or folder has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

/// An inode and its change time, which no program can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeStamp {
    inode: u64,
    changed: Duration,
}

impl ChangeStamp {
    /// The step of a file system's clock, with a margin, where its stamps have fractions of a second.
    pub const CLOCK_STEP: Duration = Duration::from_millis(20);

    fn new(inode: u64, seconds: i64, nanos: i64) -> Self {
        let changed = Duration::new(seconds.unsigned_abs(), nanos.try_into().unwrap_or(0));
        Self { inode, changed }
    }

    pub fn of(found: &Metadata) -> Self {
        Self::new(found.ino(), found.ctime(), found.ctime_nsec())
    }

    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub fn of_stat(found: &Stat) -> Self {
        Self::new(found.st_ino as u64, found.st_ctime as i64, found.st_ctime_nsec as i64)
    }

    pub fn inode(self) -> u64 {
        self.inode
    }

    /// Since the Unix epoch.
    pub fn changed(self) -> Duration {
        self.changed
    }

    /// `None` while the change is more recent than `tick`. A file system's clock moves in steps, so
    /// a second change within one step leaves the stamp as it is.
    pub fn settled(self, tick: Duration) -> Option<Self> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        (now.abs_diff(self.changed) > tick).then_some(self)
    }
}
