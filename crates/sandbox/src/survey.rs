//! Finds the repositories and the denied paths below a folder.
//!
//! That is needed around every command, so each folder's listing is remembered, and a folder that
//! has not changed costs one `stat`.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::denied::Matcher;
use crate::{Access, locked};

const MOST_LEVELS: usize = 200;
const LONGEST_PATH: usize = 3000;
/// The coarsest clock of a file system. A folder may change again within it, and keep its time.
const CLOCK_TICK_SECONDS: i64 = 2;
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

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
    /// With the access that is left.
    Denied(Access),
    /// A folder that is too deep to be searched.
    TooDeep,
}

/// Each folder comes before what is in it.
pub(crate) type Finds = Vec<(PathBuf, Find)>;

#[derive(Default)]
struct Folder {
    /// Its inode and change time, once those prove that the listing still holds.
    stamp: Option<(u64, i64, i64)>,
    finds: Finds,
    children: Vec<(OsString, Folder)>,
    is_git_dir: bool,
}

#[derive(Clone, Copy)]
struct Position {
    level: usize,
    in_git_dir: bool,
    /// What the patterns leave of the folder above.
    access: Access,
}

type Memory = HashMap<Survey, (Instant, Arc<Mutex<Folder>>)>;
static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);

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
        let position = Position { level: 0, in_git_dir: false, access: Access::Write };
        self.enter(&mut self.root.clone(), &mut locked(&top), position, &mut finds);
        finds
    }

    fn enter(&self, path: &mut PathBuf, folder: &mut Folder, above: Position, finds: &mut Finds) {
        if above.level > MOST_LEVELS || path.as_os_str().len() > LONGEST_PATH {
            return finds.push((path.clone(), Find::TooDeep));
        }
        let Some(found) = path.symlink_metadata().ok().filter(Metadata::is_dir) else { return };
        let stamp = (found.ino(), found.ctime(), found.ctime_nsec());
        if folder.stamp != Some(stamp) {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
            unlock(path, &found, 0o500);
            self.list(path, folder, above);
            folder.stamp = (now - found.ctime() > CLOCK_TICK_SECONDS).then_some(stamp);
        }
        finds.extend(folder.finds.iter().cloned());
        let (level, in_git_dir) = (above.level + 1, above.in_git_dir || folder.is_git_dir);
        for (name, child) in &mut folder.children {
            path.push(&*name);
            let is_read_only = folder.finds.iter().any(|(denied, find)| {
                *find == Find::Denied(Access::Read) && denied.as_os_str() == path.as_os_str()
            });
            let access = if is_read_only { Access::Read } else { above.access };
            self.enter(path, child, Position { level, in_git_dir, access }, finds);
            path.pop();
        }
    }

    fn list(&self, path: &Path, folder: &mut Folder, above: Position) {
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

pub(crate) fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Gives the user these rights to a folder of theirs. A command could take them away, and so keep
/// the host from what it has put there.
pub(crate) fn unlock(folder: &Path, found: &Metadata, rights: u32) {
    if found.mode() & rights != rights && found.uid() == rustix::process::geteuid().as_raw() {
        let _ = fs::set_permissions(folder, Permissions::from_mode(found.mode() | rights));
    }
}
