//! How the guarded paths of one writable folder were before a command.
//!
//! The record is on disk while a command runs, with a copy of each file, so that the next process
//! can compare them if this one is killed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use volery_fs::unlock;

use super::git::{self, GitRole, Trace};
use super::secret_files::SecretFile;
use super::swap::PointerSwap;
use crate::drafts::DraftFile;
use crate::git_files;
use crate::layout::Access;
use crate::survey::{Find, Finds, Survey};

/// A write through a memory map may leave a file's times as they were.
const ALWAYS_COMPARED_BYTES: u64 = 64 << 10;

/// The state of a guarded folder before a command. Paths are `OsString`s, since a command may
/// choose names that are not text.
#[derive(Serialize, Deserialize)]
pub(super) struct FolderRecord {
    pub survey: Survey,
    /// The root's names inside a sandbox.
    pub aliases: Vec<PathBuf>,
    /// Paths below the root that no command can write.
    pub closed: Vec<OsString>,
    /// The protected paths. Even their removal is undone.
    pub protected: Vec<(OsString, GitRole)>,
    /// The protected paths that a mount keeps read-only, so that a change there is the user's.
    pub mounted: Vec<OsString>,
    pub files: Vec<(OsString, FileStamp)>,
    /// Their text is in the record itself, so that no copy of a secret outlasts the command.
    #[serde(default)]
    pub secret_files: Vec<SecretFile>,
    /// Paths that a command may not make, but that existed before it ran.
    pub tolerated: Vec<OsString>,
    /// The inode of the root's `.git`.
    pub git_dir: Option<u64>,
    /// Where the other guarded `.git` folders keep submodules and worktrees.
    #[serde(default)]
    pub guarded_beside: Vec<PathBuf>,
    #[serde(default)]
    pub swap: Option<PointerSwap>,
    /// By then the command has ended.
    pub deadline: SystemTime,
    pub copies: PathBuf,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum FileStamp {
    Link(OsString),
    File { device: u64, inode: u64, changed: (i64, i64), size: u64, mode: u32, names: u64 },
}

impl FolderRecord {
    /// Fills in what is on disk now.
    pub fn take(&mut self, finds: &Finds) -> io::Result<()> {
        let mut files = BTreeMap::new();
        self.trace(finds, |path, role| {
            // A mounted folder may be large. Its hooks are visited one by one, as a copy of a hook
            // is told from a new one by its text.
            if !(self.is_mounted(path) && path.is_dir()) {
                list(path, role, &mut files);
            }
        });
        for (path, stamp) in &files {
            self.keep_copy(path, stamp)?;
        }
        self.files = files.into_iter().map(|(path, stamp)| (path.into(), stamp)).collect();
        let forbidden = finds.iter().filter(|(path, find)| self.forbids(path, *find));
        self.tolerated = forbidden.map(|(path, _)| path.into()).collect();
        let git_dir = self.survey.root.join(".git").symlink_metadata();
        self.git_dir = git_dir.ok().filter(Metadata::is_dir).map(|it| it.ino());
        Ok(())
    }

    /// Visits every guarded path that a command could write.
    pub fn trace(&self, finds: &Finds, mut visitor: impl FnMut(&Path, GitRole)) {
        let mut trace = Trace::new(|path: &Path, role| {
            if self.is_writable(path) {
                visitor(path, role);
            }
        });
        trace.swaps.extend(self.swap.clone());
        for (path, role) in &self.protected {
            trace.reach(Path::new(path), *role);
        }
        let of_kind = |kind| finds.iter().filter(move |(_, find)| *find == kind).map(|it| &it.0);
        of_kind(Find::LinkInGitDir).for_each(|link| trace.link(link));
        self.survey.root.parent().into_iter().for_each(|above| trace.around(above));
        of_kind(Find::WorkTree).for_each(|top| trace.work_tree(top));
        of_kind(Find::GitDir).for_each(|git_dir| trace.git_dir(git_dir));
    }

    /// Whether a command may not make this.
    pub fn forbids(&self, path: &Path, find: Find) -> bool {
        match find {
            Find::Denied(Access::Read) | Find::TooDeep => true,
            Find::Denied(_) => self.survey.matcher.forbids_writing(path),
            Find::WorkTree | Find::GitDir | Find::LinkInGitDir => false,
        }
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        path.starts_with(&self.survey.root) && !self.closed.iter().any(|it| path.starts_with(it))
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        self.protected.iter().any(|(it, _)| path.starts_with(it))
    }

    pub fn is_mounted(&self, path: &Path) -> bool {
        self.mounted.iter().any(|it| path.starts_with(it))
    }

    pub fn copy_of(&self, stamp: &FileStamp) -> Option<PathBuf> {
        let FileStamp::File { device, inode, changed: (seconds, nanos), size, .. } = stamp else {
            return None;
        };
        Some(self.copies.join(format!("{device}-{inode}-{seconds}.{nanos}-{size}")))
    }

    /// Each swap gives the file a new stamp, so its copy is of no use to a later record.
    pub fn discard_copy_of_swapped(&self) {
        let is_swapped = |path: &OsString| self.swap.as_ref().is_some_and(|it| it.path == *path);
        for (_, stamp) in self.files.iter().filter(|(path, _)| is_swapped(path)) {
            let _ = self.copy_of(stamp).map(fs::remove_file);
        }
    }

    /// Whether the file at `path`, which is `now`, does all that `before` did and no more.
    pub fn is_same(&self, before: &FileStamp, path: &Path, now: &FileStamp) -> bool {
        let (
            FileStamp::File { size, mode, names, .. },
            FileStamp::File { size: size_now, mode: mode_now, names: names_now, .. },
        ) = (before, now)
        else {
            return before == now;
        };
        // A new hard link would let the file tools write the file.
        if size != size_now || mode & 0o111 != mode_now & 0o111 || names_now > names {
            return false;
        }
        let copy = self.copy_of(before).filter(|copy| copy.exists());
        match copy.filter(|_| before != now || *size <= ALWAYS_COMPARED_BYTES) {
            Some(copy) => {
                git_files::read(path).is_some_and(|it| fs::read(copy).is_ok_and(|was| it == was))
            }
            None => before == now,
        }
    }

    fn keep_copy(&self, path: &Path, stamp: &FileStamp) -> io::Result<()> {
        let Some(copy) = self.copy_of(stamp).filter(|copy| !copy.exists()) else { return Ok(()) };
        let Some(mut file) = git_files::open(path) else { return Ok(()) };
        let draft = DraftFile::new_in(&self.copies, 0o600)?;
        io::copy(&mut file, &mut draft.file() as &mut &File)?;
        match draft.keep_as(&copy) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            kept => kept,
        }
    }
}

/// Adds the file at `path`, or those in a folder of programs.
pub(super) fn list(path: &Path, role: GitRole, files: &mut BTreeMap<PathBuf, FileStamp>) {
    let Ok(found) = path.symlink_metadata() else { return };
    if let Ok(target) = path.read_link() {
        files.insert(path.into(), FileStamp::Link(target.into()));
    } else if !found.is_dir() {
        let stamp = FileStamp::File {
            device: found.dev(),
            inode: found.ino(),
            changed: (found.ctime(), found.ctime_nsec()),
            size: found.size(),
            mode: found.mode(),
            names: found.nlink(),
        };
        files.insert(path.into(), stamp);
    } else if role == GitRole::Program {
        unlock(path, &found, 0o500);
        let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|it| it.path());
        entries.filter(|it| !git::is_sample(it)).for_each(|it| list(&it, role, files));
    }
}
