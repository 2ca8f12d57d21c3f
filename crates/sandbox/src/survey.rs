//! Finds the repositories and the denied paths below a folder.
//!
//! That is needed around every command, so each folder's listing is remembered, and a folder that
//! has not changed costs one `stat`. Threads share a large tree.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use volery_fs::{ChangeStamp, FolderVisit, Listed, OpenTree, descend, unlock};

use crate::layout::Access;
use crate::matcher::Matcher;

const MOST_LEVELS: usize = 200;
const LONGEST_PATH: usize = 3000;
/// The step of the coarsest clock of a file system, with a margin.
const CLOCK_TICK: Duration = Duration::from_secs(3);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const CHILDREN_WORTH_OPENING: usize = 8;
const FOLDERS_WORTH_A_THREAD: usize = 150;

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
    stamp: Option<ChangeStamp>,
    finds: Finds,
    children: Vec<(OsString, SurveyedFolder)>,
    is_git_dir: bool,
    /// Whether the patterns make it read-only.
    is_read_only: bool,
}

/// What a folder takes over from those above it.
#[derive(Clone, Copy)]
struct WalkPosition {
    level: usize,
    in_git_dir: bool,
    /// The access that the patterns allow to the folder.
    access: Access,
}

/// Subfolders of one parent. They are visited together, since a `stat` from the parent is short.
struct SiblingFolders<'a> {
    parent: PathBuf,
    folders: &'a mut [(OsString, SurveyedFolder)],
    position: WalkPosition,
}

type SurveyVisit<'a> = FolderVisit<SiblingFolders<'a>, (PathBuf, Find)>;
type ListingCache = HashMap<Survey, (Instant, Arc<Mutex<SurveyedFolder>>)>;
static MEMORY: LazyLock<Mutex<ListingCache>> = LazyLock::new(Mutex::default);

impl Survey {
    pub fn run(&self) -> Finds {
        let top = {
            let (mut memory, now) = (MEMORY.lock(), Instant::now());
            memory.retain(|_, (used, _)| now - *used < REMEMBERED_FOR);
            let (used, top) = memory.entry(self.clone()).or_insert_with(|| (now, Arc::default()));
            *used = now;
            top.clone()
        };
        self.refresh(&mut top.lock())
    }

    fn refresh(&self, top: &mut SurveyedFolder) -> Finds {
        let Some(tree) = unlocked(&self.root).and_then(|_| OpenTree::open(&self.root).ok()) else {
            return Finds::new();
        };
        let mut first = FolderVisit::default();
        let position = WalkPosition { level: 0, in_git_dir: false, access: Access::Write };
        self.enter(&tree, &self.root, top, position, &mut first);
        let threads = |level: &[SiblingFolders]| {
            level.iter().map(|it| it.folders.len()).sum::<usize>() / FOLDERS_WORTH_A_THREAD
        };
        first.found.extend(descend(first.below, threads, |it| self.enter_each(&tree, it)));
        first.found
    }

    fn enter_each<'a>(&self, tree: &OpenTree, siblings: SiblingFolders<'a>) -> SurveyVisit<'a> {
        let SiblingFolders { parent, folders, position } = siblings;
        let is_wide = folders.len() >= CHILDREN_WORTH_OPENING;
        let nearer = is_wide.then(|| tree.subtree(&parent).ok()).flatten();
        let (mut path, mut visit) = (parent, FolderVisit::default());
        for (name, folder) in folders {
            path.push(&*name);
            let access = if folder.is_read_only { Access::Read } else { position.access };
            let position = WalkPosition { access, ..position };
            self.enter(nearer.as_ref().unwrap_or(tree), &path, folder, position, &mut visit);
            path.pop();
        }
        visit
    }

    fn enter<'a>(
        &self,
        tree: &OpenTree,
        path: &Path,
        folder: &'a mut SurveyedFolder,
        above: WalkPosition,
        visit: &mut SurveyVisit<'a>,
    ) {
        if above.level > MOST_LEVELS || path.as_os_str().len() > LONGEST_PATH {
            return visit.found.push((path.into(), Find::TooDeep));
        }
        if folder.stamp.is_none() || folder.stamp != tree.stamp(path) {
            let Some(found) = unlocked(path) else { return };
            let settled = ChangeStamp::of(&found).settled(CLOCK_TICK);
            let listing = tree.list(path);
            folder.stamp = settled.filter(|_| listing.is_ok());
            self.note(path, listing.into_iter().flatten().flatten().collect(), folder, above);
        }
        visit.found.extend(folder.finds.iter().cloned());
        let in_git_dir = above.in_git_dir || folder.is_git_dir;
        let position = WalkPosition { level: above.level + 1, in_git_dir, ..above };
        let parts = folder.children.chunks_mut(FOLDERS_WORTH_A_THREAD);
        visit.below.extend(parts.map(|folders| SiblingFolders {
            parent: path.into(),
            folders,
            position,
        }));
    }

    /// Remembers what a folder's entries amount to.
    fn note(
        &self,
        path: &Path,
        entries: Vec<Listed>,
        folder: &mut SurveyedFolder,
        above: WalkPosition,
    ) {
        let has = |wanted: &str| entries.iter().any(|it| it.name().eq_ignore_ascii_case(wanted));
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
        for listed in entries {
            let (name, kind) = (listed.name(), listed.kind);
            if kind.is_symlink() && (is_git_dir || above.in_git_dir) {
                folder.finds.push((path.join(name), Find::LinkInGitDir));
            }
            let mut access = above.access;
            if !self.matcher.is_empty() {
                let entry = path.join(name);
                access = self.matcher.access(&entry, kind.is_dir());
                if access != Access::Write && access != above.access {
                    folder.finds.push((entry, Find::Denied(access)));
                }
            }
            let is_entered = kind.is_dir()
                && access != Access::Hidden
                && !(is_dot_git && name == "objects")
                && !self.hidden.iter().any(|it| it.ends_with(name) && it.parent() == Some(path));
            if is_entered {
                let known = earlier.remove(name).unwrap_or_default();
                let is_read_only = access == Access::Read;
                folder.children.push((name.into(), SurveyedFolder { is_read_only, ..known }));
            }
        }
    }
}

/// Makes the folder readable. `None` if it is no folder.
fn unlocked(path: &Path) -> Option<Metadata> {
    let found = path.symlink_metadata().ok().filter(Metadata::is_dir)?;
    unlock(path, &found, 0o500);
    Some(found)
}

pub(crate) fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// As if each folder had been listed long after its last change.
    fn settle(path: &Path, folder: &mut SurveyedFolder) {
        folder.stamp = Some(ChangeStamp::of(&path.metadata().unwrap()));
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
            let mut found: Vec<_> = survey.refresh(top).into_iter().map(|(path, _)| path).collect();
            found.sort();
            found
        };
        let mut top = SurveyedFolder::default();
        assert!(look(&mut top).is_empty());
        settle(&root, &mut top);
        let mut planted: Vec<_> = leaves.into_iter().step_by(41).collect();
        planted.sort();
        for leaf in &planted {
            let changed = || ChangeStamp::of(&leaf.metadata().unwrap());
            let before = changed();
            while changed() == before {
                let _ = fs::remove_file(leaf.join(".git"));
                fs::write(leaf.join(".git"), "").unwrap();
            }
        }
        assert_eq!(look(&mut top), planted);
    }
}
