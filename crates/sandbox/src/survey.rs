//! Finds the repositories and the denied paths below a folder.
//!
//! That is needed around every command, so each folder's listing is remembered, and a folder that
//! has not changed costs one `stat`. Threads share a large tree.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{AtFlags, CWD};
use serde::{Deserialize, Serialize};
use volery_fs::{open_folder_exact, unlock};

use crate::layout::Access;
use crate::matcher::Matcher;
use crate::sync::locked;

const MOST_LEVELS: usize = 200;
const LONGEST_PATH: usize = 3000;
/// The coarsest clock of a file system. A folder may change again within it, and keep its time.
const CLOCK_TICK_SECONDS: i64 = 2;
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const CHILDREN_WORTH_OPENING: usize = 8;
const FOLDERS_WORTH_A_THREAD: usize = 300;
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |it| it.get().min(8)));

/// An inode and its change time.
type FolderStamp = (u64, i64, i64);

/// Where to look, and for what.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub root: PathBuf,
    /// Folders below the root that are not entered.
    pub hidden: Vec<PathBuf>,
    pub matcher: Matcher,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Find {
    /// A folder that has a `.git`.
    WorkTree,
    /// A folder that Git would take for a repository, by whatever name.
    GitDir,
    /// Git makes no symlink in a repository's own folder.
    LinkInGitDir,
    /// A denied path, with the access that is still allowed.
    Denied(Access),
    /// A folder that is too deep to be searched.
    TooDeep,
}

/// Each folder comes before what is in it.
pub(crate) type Finds = Vec<(PathBuf, Find)>;

#[derive(Default)]
struct SurveyedFolder {
    /// Set once the stamp is old enough to prove that the listing is up to date.
    stamp: Option<FolderStamp>,
    /// How many folders it had in the last search, with all below it.
    size: usize,
    finds: Finds,
    children: Vec<(OsString, SurveyedFolder)>,
    is_git_dir: bool,
}

#[derive(Clone, Copy)]
struct WalkPosition<'a> {
    level: usize,
    in_git_dir: bool,
    /// The access that the patterns allow to the parent folder.
    access: Access,
    /// An open folder above, and the length of its path. A `stat` from there has fewer steps.
    base: Option<(BorrowedFd<'a>, usize)>,
    threads: usize,
}

type ListingCache = HashMap<Survey, (Instant, Arc<Mutex<SurveyedFolder>>)>;
static MEMORY: LazyLock<Mutex<ListingCache>> = LazyLock::new(Mutex::default);

impl Survey {
    pub fn run(&self) -> Finds {
        let top = {
            let (mut memory, now) = (locked(&MEMORY), Instant::now());
            memory.retain(|_, (used, _)| now - *used < REMEMBERED_FOR);
            let (used, top) = memory.entry(self.clone()).or_insert_with(|| (now, Arc::default()));
            *used = now;
            top.clone()
        };
        let mut finds = Vec::new();
        let mut top = locked(&top);
        let threads = if top.size > FOLDERS_WORTH_A_THREAD { *THREADS } else { 1 };
        let position = WalkPosition {
            level: 0,
            in_git_dir: false,
            access: Access::Write,
            base: None,
            threads,
        };
        self.enter(&mut self.root.clone(), &mut top, position, &mut finds);
        finds
    }

    fn enter(
        &self,
        path: &mut PathBuf,
        folder: &mut SurveyedFolder,
        above: WalkPosition,
        finds: &mut Finds,
    ) {
        if above.level > MOST_LEVELS || path.as_os_str().len() > LONGEST_PATH {
            return finds.push((path.clone(), Find::TooDeep));
        }
        if folder.stamp.is_none() || folder.stamp != above.stamp_of(path) {
            let Some(found) = path.symlink_metadata().ok().filter(Metadata::is_dir) else { return };
            let stamp = (found.ino(), found.ctime(), found.ctime_nsec());
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
            unlock(path, &found, 0o500);
            self.list(path, folder, above);
            folder.stamp = (now - found.ctime() > CLOCK_TICK_SECONDS).then_some(stamp);
        }
        finds.extend(folder.finds.iter().cloned());
        let is_wide = folder.children.len() >= CHILDREN_WORTH_OPENING;
        let opened = is_wide.then(|| open_folder_exact(path).ok()).flatten();
        let position = WalkPosition {
            level: above.level + 1,
            in_git_dir: above.in_git_dir || folder.is_git_dir,
            base: opened.as_ref().map(|it| (it.as_fd(), path.as_os_str().len())).or(above.base),
            ..above
        };
        self.enter_each(path, &mut folder.children, &folder.finds, position, finds);
        folder.size = 1 + size_of_all(&folder.children);
    }

    /// Searches each subfolder. `own` is what was found in the folder at `path` itself.
    fn enter_each(
        &self,
        path: &mut PathBuf,
        children: &mut [(OsString, SurveyedFolder)],
        own: &Finds,
        position: WalkPosition,
        finds: &mut Finds,
    ) {
        if let Some(middle) = (position.threads > 1).then(|| halve(children)).flatten() {
            let position = WalkPosition { threads: position.threads / 2, ..position };
            let (first, second) = children.split_at_mut(middle);
            let (mut other_path, mut later) = (path.clone(), Finds::new());
            let mut rest = || self.enter_each(&mut other_path, second, own, position, &mut later);
            let is_done = thread::scope(|scope| {
                let started = thread::Builder::new().spawn_scoped(scope, &mut rest);
                self.enter_each(path, first, own, position, finds);
                started.is_ok()
            });
            if !is_done {
                rest();
            }
            return finds.append(&mut later);
        }
        for (name, child) in children {
            path.push(&*name);
            let is_read_only = own.iter().any(|(denied, find)| {
                *find == Find::Denied(Access::Read) && denied.as_os_str() == path.as_os_str()
            });
            let access = if is_read_only { Access::Read } else { position.access };
            self.enter(path, child, WalkPosition { access, ..position }, finds);
            path.pop();
        }
    }

    fn list(&self, path: &Path, folder: &mut SurveyedFolder, above: WalkPosition) {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let entries: Vec<_> =
            entries.filter_map(|it| Some((it.file_name(), it.file_type().ok()?))).collect();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let is_dot_git = path.file_name().is_some_and(is_dot_git);
        let is_git_dir =
            is_dot_git || has("HEAD") && (has("commondir") || has("objects") && has("refs"));
        let mut earlier: HashMap<_, _> = folder.children.drain(..).collect();
        if std::mem::replace(&mut folder.is_git_dir, is_git_dir) != is_git_dir {
            earlier.clear();
        }
        folder.finds.clear();
        folder.finds.extend(has(".git").then(|| (path.into(), Find::WorkTree)));
        folder.finds.extend(is_git_dir.then(|| (path.into(), Find::GitDir)));
        for (name, kind) in entries {
            if kind.is_symlink() && (is_git_dir || above.in_git_dir) {
                folder.finds.push((path.join(&name), Find::LinkInGitDir));
            }
            let mut access = above.access;
            if !self.matcher.is_empty() {
                let entry = path.join(&name);
                access = self.matcher.access(&entry, kind.is_dir());
                if access != Access::Write && access != above.access {
                    folder.finds.push((entry, Find::Denied(access)));
                }
            }
            let is_entered = kind.is_dir()
                && access != Access::Hidden
                && !(is_dot_git && name == "objects")
                && !self.hidden.iter().any(|it| it.ends_with(&name) && it.parent() == Some(path));
            if is_entered {
                let known = earlier.remove(&name).unwrap_or_default();
                folder.children.push((name, known));
            }
        }
    }
}

impl WalkPosition<'_> {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    fn stamp_of(&self, path: &Path) -> Option<FolderStamp> {
        let whole = path.as_os_str().as_encoded_bytes();
        let below =
            |(folder, length): (_, usize)| Some((folder, whole[length..].strip_prefix(b"/")?));
        let (folder, name) = self.base.and_then(below).unwrap_or((CWD, whole));
        let found = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some((found.st_ino as u64, found.st_ctime as i64, found.st_ctime_nsec as i64))
    }
}

fn size_of_all(folders: &[(OsString, SurveyedFolder)]) -> usize {
    folders.iter().map(|(_, folder)| folder.size).sum()
}

/// Where to split these between two threads, if each would get a fair part that is worth it.
fn halve(folders: &[(OsString, SurveyedFolder)]) -> Option<usize> {
    let (total, mut first) = (size_of_all(folders), 0);
    let parts = folders.iter().enumerate().map(|(place, (_, folder))| {
        first += folder.size;
        (first.min(total - first), place + 1)
    });
    let (smaller, middle) = parts.max()?;
    (smaller >= FOLDERS_WORTH_A_THREAD.max(total / 4)).then_some(middle)
}

pub(crate) fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As if each folder had been listed long after its last change.
    fn settle(path: &Path, folder: &mut SurveyedFolder) {
        let found = path.metadata().unwrap();
        folder.stamp = Some((found.ino(), found.ctime(), found.ctime_nsec()));
        folder.children.iter_mut().for_each(|(name, child)| settle(&path.join(name), child));
    }

    #[test]
    fn threads_find_each_new_repository_in_a_remembered_tree() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let leaves: Vec<_> = (0..1600).map(|it| root.join(format!("a/{}/{it}", it % 40))).collect();
        leaves.iter().for_each(|leaf| fs::create_dir_all(leaf).unwrap());
        let survey = Survey { root: root.clone(), hidden: Vec::new(), matcher: Matcher::default() };
        let look = |top: &mut SurveyedFolder| {
            let (access, mut finds) = (Access::Write, Finds::new());
            let position =
                WalkPosition { level: 0, in_git_dir: false, access, base: None, threads: 4 };
            survey.enter(&mut root.clone(), top, position, &mut finds);
            let mut found: Vec<_> = finds.into_iter().map(|(path, _)| path).collect();
            found.sort();
            found
        };
        let mut top = SurveyedFolder::default();
        assert!(look(&mut top).is_empty());
        settle(&root, &mut top);
        assert!(halve(&top.children[0].1.children).is_some());
        let mut planted: Vec<_> = leaves.into_iter().step_by(41).collect();
        planted.sort();
        for leaf in &planted {
            let changed = || leaf.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
            let before = changed();
            while changed() == before {
                let _ = fs::remove_file(leaf.join(".git"));
                fs::write(leaf.join(".git"), "").unwrap();
            }
        }
        assert_eq!(look(&mut top), planted);
    }
}
