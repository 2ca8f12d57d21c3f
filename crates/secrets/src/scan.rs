//! Finds the secret files below a folder, and notices when they change.
//!
//! A folder is listed again, and a file read again, only if its stamp has changed. So a second look
//! costs one `stat` for each folder.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use volery_fs::{CACHE_MARKS, holds_packages};
use volery_spec::secret_files::secrecy;

use crate::Secrets;
use crate::scan_state::{Scan, Stamp};

/// The most paths to watch. The shallowest are kept, since that is where secret files usually are.
const MAX_WATCHED: usize = 50_000;
/// A file system's clock moves in steps, so a second change this soon may leave the stamp as it is.
const CLOCK_STEP: Duration = Duration::from_millis(20);

impl Secrets {
    /// Learns the secret files at or below `root` as they are now. It blocks.
    pub fn scan(&self, root: &Path) {
        let scan = self.scans.of(root);
        scan.lock().unwrap_or_else(PoisonError::into_inner).refresh(root, self, true);
    }

    /// Like `scan`, and returns the secret files.
    pub fn scan_for_files(&self, root: &Path) -> Vec<PathBuf> {
        self.scan(root);
        let scan = self.scans.of(root);
        let scan = scan.lock().unwrap_or_else(PoisonError::into_inner);
        scan.near.keys().filter(|path| crate::is_secret_file(path)).cloned().collect()
    }

    /// Like `scan` the first time. Later it looks only at the root and at the files that it already
    /// knows.
    pub fn scan_quickly(&self, root: &Path) {
        self.scans
            .of(root)
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .refresh(root, self, false);
    }
}

impl Scan {
    fn refresh(&mut self, root: &Path, secrets: &Secrets, is_thorough: bool) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut due = VecDeque::new();
        for watched in [&mut self.near].into_iter().chain(is_thorough.then_some(&mut self.folders))
        {
            watched.retain(|path, known| {
                let current = stamp(path);
                if current.is_some() && current != *known {
                    due.push_back(path.clone());
                }
                current.is_some()
            });
        }
        due.extend((!self.near.contains_key(root)).then(|| root.to_owned()));
        while let Some(path) = due.pop_front() {
            let settled = stamp(&path).filter(|(_, changed)| now.abs_diff(*changed) > CLOCK_STEP);
            let is_folder = path.is_dir();
            if is_folder {
                let is_new =
                    |it: &PathBuf| !self.near.contains_key(it) && !self.folders.contains_key(it);
                let room =
                    MAX_WATCHED.saturating_sub(self.near.len() + self.folders.len() + due.len());
                due.extend(worth_watching(&path).into_iter().filter(is_new).take(room));
            } else if path != root || crate::is_secret_file(root) {
                secrets.learn_file(&path);
            }
            if is_folder && path != root { &mut self.folders } else { &mut self.near }
                .insert(path, settled);
        }
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let found = fs::metadata(path).ok()?;
    let changed =
        Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
    Some((found.ino(), changed))
}

/// The folders and secret files in a folder. A symlink counts if it leads to a file.
fn worth_watching(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if CACHE_MARKS.contains(&&*name) {
            return Vec::new();
        } else if name == ".git" {
            // A remote's URL may hold a token, which `git remote -v` prints.
            found.push(entry.path().join("config"));
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            // The keys in installed packages are only their test data.
            found.extend((!holds_packages(&name)).then(|| entry.path()));
        } else if secrecy(&entry.path()).is_some() && entry.path().is_file() {
            found.push(entry.path());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MASK;

    #[test]
    fn a_second_scan_finds_new_and_changed_files_at_any_depth() {
        let (root, secrets) = (tempfile::tempdir().unwrap(), Secrets::default());
        for (name, value, is_secret) in [
            (".env", "first-Zk8q2LmP", true),
            (".env", "again-Zk8q2LmP", true),
            ("apps/web/.env.local", "inner-Zk8q2LmP", true),
            ("apps/web/.env.example", "shown-Zk8q2LmP", false),
            ("node_modules/a/.env", "their-Zk8q2LmP", false),
        ] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("\u{feff}API_TOKEN={value}\r\n")).unwrap();
            secrets.scan(root.path());
            assert_eq!(secrets.mask(value.into()), if is_secret { MASK } else { value });
        }
    }
}
