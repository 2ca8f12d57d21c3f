//! Notices that a mount no longer covers its path.
//!
//! A mount stays with its file. When the user's editor replaces a hidden or read-only file, a running
//! command gets the new one with no cover. Each call has fresh mounts, but a background command would
//! keep that reach for hours, so it is stopped.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::layout::{Access, Layout};

const INTERVAL: Duration = Duration::from_secs(1);

/// A new file may get the inode of one that is gone, so its birth time counts too.
type FileIdentity = (u64, Option<SystemTime>);

/// The paths that mounts close inside a visible folder, and the files that they cover.
#[derive(Default)]
pub(crate) struct CoveredPaths(Vec<(PathBuf, FileIdentity)>);

impl CoveredPaths {
    /// Blocks.
    pub fn of(layout: &Layout) -> Self {
        let paths = layout.rules.iter().filter(|rule| {
            match (rule.access, rule.path.parent().and_then(|folder| layout.access(folder))) {
                (Access::Write, _) | (_, None | Some(Access::Hidden)) => false,
                (Access::Hidden, _) => true,
                (_, around) => around == Some(Access::Write) && !is_git_config(&rule.path),
            }
        });
        Self(paths.filter_map(|rule| Some((rule.path.clone(), identity(&rule.path)?))).collect())
    }

    /// Waits until another file has taken one of the paths, and returns that path.
    pub async fn replaced(self) -> PathBuf {
        let covered = Arc::new(self.0);
        while !covered.is_empty() {
            tokio::time::sleep(INTERVAL).await;
            let covered = covered.clone();
            let look = move || {
                let mut all = covered.iter();
                all.find(|(path, was)| identity(path).is_some_and(|now| now != *was)).cloned()
            };
            if let Ok(Some((path, _))) = tokio::task::spawn_blocking(look).await {
                return path;
            }
        }
        std::future::pending().await
    }
}

/// Git replaces these in everyday use, and the guard compares them whether or not they have a mount.
fn is_git_config(path: &Path) -> bool {
    (path.ends_with("config") || path.ends_with("config.worktree"))
        && path.with_file_name("HEAD").exists()
}

fn identity(path: &Path) -> Option<FileIdentity> {
    path.symlink_metadata().ok().map(|found| (found.ino(), found.created().ok()))
}
