//! Finds the secret files below a folder, and notices when they change.
//!
//! A folder is listed again, and a file read again, only if its stamp has changed. So a second look
//! costs one `stat` for each folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use volery_fs::{CACHE_MARKS, ChangeStamp, FolderVisit, OpenTree, descend, holds_packages};
use volery_spec::secret_files::secrecy;

use crate::Secrets;
use crate::scan_state::Scan;

/// The most paths to watch. The shallowest are kept, since that is where secret files usually are.
const MAX_WATCHED: usize = 50_000;
const PATHS_WORTH_A_THREAD: usize = 32;

impl Secrets {
    /// Learns the secret files at or below `root` as they are now. It blocks.
    pub fn scan(&self, root: &Path) {
        let scan = self.scans.of(root);
        scan.lock().refresh(root, self, true);
    }

    /// Like `scan`, and returns the secret files.
    pub fn scan_for_files(&self, root: &Path) -> Vec<PathBuf> {
        self.scan(root);
        let scan = self.scans.of(root);
        let scan = scan.lock();
        scan.near.keys().filter(|path| crate::is_secret_file(path)).cloned().collect()
    }

    /// The files at or below `root` in which scans have found a secret, the shallowest first.
    pub fn files_with_secrets(&self, root: &Path) -> Vec<PathBuf> {
        let scan = self.scans.of(root);
        let scan = scan.lock();
        let mut files = Vec::from_iter(scan.with_secrets.iter().cloned());
        files.sort_by_key(|path| path.iter().count());
        files
    }

    /// Like `scan` the first time. Later it looks only at the root and at the files that it already
    /// knows.
    pub fn scan_quickly(&self, root: &Path) {
        self.scans.of(root).lock().refresh(root, self, false);
    }
}

impl Scan {
    fn refresh(&mut self, root: &Path, secrets: &Secrets, is_thorough: bool) {
        let mut due = Vec::new();
        for watched in [&mut self.near].into_iter().chain(is_thorough.then_some(&mut self.folders))
        {
            watched.retain(|path, known| {
                let current = fs::metadata(path).ok().map(|it| ChangeStamp::of(&it));
                if current.is_some() && current != *known {
                    due.push(path.clone());
                }
                current.is_some()
            });
        }
        due.extend((!self.near.contains_key(root)).then(|| root.to_owned()));
        if due.is_empty() {
            return;
        }
        // The root may be a file.
        let tree = OpenTree::open(root).ok();
        let watched = AtomicUsize::new(self.near.len() + self.folders.len());
        let look = |path: PathBuf| {
            let found = fs::metadata(&path).ok();
            let settled =
                found.as_ref().and_then(|it| ChangeStamp::of(it).settled(ChangeStamp::CLOCK_STEP));
            let is_folder = found.is_some_and(|it| it.is_dir());
            let mut below = match &tree {
                Some(tree) if is_folder => worth_watching(tree, &path),
                _ => Vec::new(),
            };
            below.retain(|it| !self.near.contains_key(it) && !self.folders.contains_key(it));
            below.truncate(MAX_WATCHED.saturating_sub(watched.fetch_add(below.len(), Relaxed)));
            FolderVisit { found: vec![(path, is_folder, settled)], below }
        };
        for (path, is_folder, settled) in
            descend(due, |level| level.len() / PATHS_WORTH_A_THREAD, look)
        {
            if !is_folder
                && (path != root || crate::is_secret_file(root))
                && secrets.learn_file(&path)
            {
                self.with_secrets.insert(path.clone());
            }
            if is_folder && path != root { &mut self.folders } else { &mut self.near }
                .insert(path, settled);
        }
    }
}

/// The folders and secret files in a folder. A symlink counts if it leads to a file.
fn worth_watching(tree: &OpenTree, folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut path) = (Vec::new(), PathBuf::new());
    for entry in tree.list(folder).into_iter().flatten().flatten() {
        folder.clone_into(&mut path);
        path.push(entry.name());
        let name = entry.name().to_string_lossy();
        if CACHE_MARKS.contains(&&*name) {
            return Vec::new();
        } else if name == ".git" {
            // A remote's URL may hold a token, which `git remote -v` prints.
            found.push(path.join("config"));
        } else if entry.kind.is_dir() {
            // The keys in installed packages are only their test data.
            found.extend((!holds_packages(&name)).then(|| path.clone()));
        } else if secrecy(&path).is_some() && path.is_file() {
            found.push(path.clone());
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
