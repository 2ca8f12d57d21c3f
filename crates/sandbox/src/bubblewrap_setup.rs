//! All that is fixed when a bubblewrap sandbox starts. Everything here blocks on the file system.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_spec::Network;

use crate::layout::{Access, Layout, TMP};
use crate::mounts::{Mounts, add_aliases, add_temp, real_mounts};

/// The file systems that are a sandbox's own, and that a command can write to.
pub(crate) const SCRATCH: [&str; 3] = ["/dev", "/dev/pts", "/dev/mqueue"];

/// A sandbox serves only commands with an equal setup.
#[derive(Clone, PartialEq)]
pub(crate) struct BubblewrapSetup {
    pub(crate) mounts: Mounts,
    pub(crate) points: Vec<MountPoint>,
    pub(crate) network: Network,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct MountPoint {
    pub(crate) target: PathBuf,
    /// The source's device and inode. A mount stays with its file when another takes that name.
    pub(crate) identity: Option<(u64, u64)>,
    pub(crate) is_mask: bool,
}

impl BubblewrapSetup {
    pub(crate) fn of(layout: &Layout, network: Network) -> io::Result<Self> {
        let real = real_mounts(layout);
        let mut mounts = real.clone();
        add_aliases(&mut mounts, &real, layout);
        add_temp(&mut mounts, layout)?;
        let points = mounts.iter().map(|(target, mount)| MountPoint {
            target: target.clone(),
            identity: mount.source.symlink_metadata().ok().map(|it| (it.dev(), it.ino())),
            is_mask: mount.access == Access::Hidden,
        });
        Ok(Self { points: points.collect(), mounts, network })
    }

    /// The writable file systems in memory that are the sandbox's own. `/dev` holds `/dev/shm`.
    pub(crate) fn own_tmpfs(&self) -> Vec<String> {
        let is_own = |folder: &&str| !self.mounts.contains_key(Path::new(folder));
        ["/dev", TMP].into_iter().filter(is_own).map(String::from).collect()
    }

    /// Whether no outside folder is mounted where the supervisor looks for leftover files. Only
    /// then can the sandbox be reused.
    pub(crate) fn has_own_scratch(&self) -> bool {
        SCRATCH.iter().all(|folder| !self.mounts.contains_key(Path::new(folder)))
    }
}
