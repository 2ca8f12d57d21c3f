//! Watches an agent's temporary folder while a command runs, on any back end.
//!
//! Only a command under which a full folder grows is stopped, so the agent can always clean it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use volery_spec::CommandLimits;

use crate::bounds::{Pace, temp_mb};
use crate::exceeded::Exceeded;

/// Less growth than this does not count. A command that cleans up may need a little room itself.
const SLACK: u64 = 1 << 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Measuring a folder is slow, so it waits until the disk's free space has moved. Others may free as
/// much as the command takes, so it does not wait for more looks than this.
const MOST_SKIPPED: u32 = 20;

pub(crate) struct TempWatch {
    folder: PathBuf,
    mb: u32,
    /// The disk's free bytes at the start, or when the folder was last measured.
    free: u64,
    skipped: u32,
    /// The smallest and the latest size that it was seen to have.
    sizes: Option<(u64, u64)>,
}

impl TempWatch {
    /// `None` if there is no bound. It blocks on the file system.
    pub fn start(limits: CommandLimits, folder: &Path) -> Option<Self> {
        let (mb, free) = (temp_mb(limits, folder)?, free_bytes(folder));
        Some(Self { folder: folder.into(), mb, free, skipped: 0, sizes: None })
    }

    /// Drives a command to its end, and calls `stop` if it adds to a full folder. Also says whether
    /// the folder was found to be full.
    pub async fn during<T>(
        mut self,
        command: impl Future<Output = T>,
        stop: impl FnOnce(),
    ) -> (T, Option<Exceeded>) {
        let mut command = std::pin::pin!(command);
        let ended = tokio::select! {
            biased;
            ended = &mut command => Some(ended),
            () = self.overflow() => None,
        };
        let exceeded = Exceeded::TempFolder { mb: self.mb };
        let Some(ended) = ended else {
            stop();
            return (command.await, Some(exceeded));
        };
        // The command may have filled or cleaned the folder since the last look.
        self.look(self.is_full()).await;
        (ended, self.is_full().then_some(exceeded))
    }

    async fn overflow(&mut self) {
        let mut pace = Pace::up_to(LONGEST_PAUSE);
        while !(self.is_full() && self.sizes.is_some_and(|(least, now)| now > least + SLACK)) {
            tokio::time::sleep_until(pace.due.into()).await;
            pace.looked(self.look(self.skipped >= MOST_SKIPPED).await);
        }
    }

    fn is_full(&self) -> bool {
        self.sizes.is_some_and(|(_, now)| now > u64::from(self.mb) << 20)
    }

    /// Returns what the look has cost.
    async fn look(&mut self, is_due: bool) -> Duration {
        // This reads only a counter of the kernel's, which is quicker than a change of thread.
        let free = free_bytes(&self.folder);
        if !is_due && free.abs_diff(self.free) < SLACK {
            self.skipped += 1;
            return Duration::ZERO;
        }
        let folder = self.folder.clone();
        let measuring = tokio::task::spawn_blocking(move || Pace::timed(|| size_of(folder)));
        let Ok((size, cost)) = measuring.await else { return Duration::ZERO };
        let least = self.sizes.map_or(size, |(least, _)| least.min(size));
        (self.free, self.skipped, self.sizes) = (free, 0, Some((least, size)));
        cost
    }
}

fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |it| it.f_bfree.saturating_mul(it.f_frsize))
}

/// The bytes that it takes on the disk. No symlink is followed.
fn size_of(folder: PathBuf) -> u64 {
    const BLOCK: u64 = 512;
    let size = |found: fs::Metadata| {
        let names = if found.is_dir() { 1 } else { found.nlink().max(1) };
        // Even an empty file takes an inode.
        (found.blocks() * BLOCK / names).max(BLOCK)
    };
    volery_fs::entries_below(&folder, |_| true).flat_map(|entry| entry?.metadata()).map(size).sum()
}
