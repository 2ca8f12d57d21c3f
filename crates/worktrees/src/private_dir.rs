//! The Git directory that sandboxed commands use in a worktree.
//!
//! A command may have put anything in it, and may be changing it now. So Git is never run on it, and
//! each file in it is read and written in a way that follows no symlink. It lies in a folder beside
//! the worktree, with Volery's own notes on it, which no command can reach.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use serde::{Deserialize, Serialize};
use volery_fs::{open_folder_exact, remove_folder, unlock};
use volery_sandbox::DraftFile;

use crate::disk::{read_plain, resolved, write_if_changed};

/// What an operation leaves until it is finished, and what a killed Git leaves.
const LEFTOVERS: [&str; 12] = [
    "AUTO_MERGE",
    "CHERRY_PICK_HEAD",
    "HEAD.lock",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "index.lock",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

#[derive(Clone)]
pub(crate) struct PrivateDir {
    /// A real path.
    folder: PathBuf,
}

/// Where Volery last left the worktree's branch. A commit that differs from this is new work.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub commit: String,
    /// The branch, by its full name. A restored copy has another than the original.
    pub reference: String,
    /// The newest commit of the user's that the agent has taken in since the base.
    pub caught_up: Option<String>,
}

impl PrivateDir {
    pub fn of(worktree: &Path) -> Self {
        let name = worktree.file_name().unwrap_or_default().to_string_lossy();
        let folder = worktree.with_file_name(format!(".{name}.git"));
        Self { folder: resolved(&folder).unwrap_or(folder) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn git_dir(&self) -> PathBuf {
        self.folder.join("repository")
    }

    /// What commands see as the worktree's `.git`.
    pub fn pointer(&self) -> PathBuf {
        self.folder.join("pointer")
    }

    /// Holds the Git directories of submodules. The user's own Git enters those from the worktree,
    /// so they lie apart, in a folder that the sandbox guards as it does any `.git`.
    pub fn submodules(&self) -> PathBuf {
        self.folder.join("submodules/.git")
    }

    /// `None` until the directory has been made.
    pub fn last_handover(&self) -> Option<Handover> {
        serde_json::from_slice(&fs::read(self.folder.join("handover.json")).ok()?).ok()
    }

    pub fn note(&self, handover: &Handover) -> io::Result<()> {
        if self.last_handover().as_ref() == Some(handover) {
            return Ok(());
        }
        let draft = DraftFile::new_in(&self.folder, 0o600)?;
        draft.file().write_all(&serde_json::to_vec(handover)?)?;
        draft.file().sync_all()?;
        draft.replace(&self.folder.join("handover.json"))
    }

    /// Makes the folders that commands are given, and the file that leads there.
    pub fn make_folders(&self) -> io::Result<()> {
        fs::create_dir_all(self.git_dir())?;
        fs::create_dir_all(self.submodules())?;
        let _ = fs::create_dir(self.submodules().join("modules"));
        write_if_changed(&self.pointer(), &pointer_to(&self.git_dir()))
    }

    /// Makes a repository of it, with no commit. Nothing that is there is removed.
    pub fn initialise(&self, config: &str) -> io::Result<()> {
        self.put("config", config.as_bytes())?;
        let _ = symlink("../submodules/.git/modules", self.git_dir().join("modules"));
        let folders = ["hooks", "objects/pack", "refs/heads", "refs/tags"];
        folders.into_iter().try_for_each(|name| self.make_folder(name.as_ref()).map(drop))
    }

    /// Checks out the branch at the commit, which `index` must describe, and ends any operation.
    pub fn check_out(&self, handover: &Handover, index: &Path) -> io::Result<()> {
        // The time is kept, since Git rereads every file that is not older than the index.
        self.replace("index", &fs::read(index)?, Some(index.metadata()?.modified()?))?;
        self.put(&handover.reference, format!("{}\n", handover.commit).as_bytes())?;
        self.put("HEAD", format!("ref: {}\n", handover.reference).as_bytes())?;
        for leftover in LEFTOVERS.map(|name| self.git_dir().join(name)) {
            if leftover.symlink_metadata().is_ok() {
                fs::remove_file(&leftover).or_else(|_| remove_folder(&leftover))?;
            }
        }
        Ok(())
    }

    /// Under Landlock, a backup that was made during a command has a `.git` that leads here.
    pub fn point_away(worktree: &Path, registration: &Path) -> io::Result<()> {
        let (own, pointer) = (Self::of(worktree), worktree.canonicalize()?.join(".git"));
        match read_plain(&pointer) == Some(pointer_to(&own.git_dir())) {
            true => write_if_changed(&pointer, &pointer_to(registration)),
            false => Ok(()),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.git_dir().join(name).symlink_metadata().is_ok()
    }

    pub fn read(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&read_plain(&self.git_dir().join(name))?).into_owned())
    }

    pub fn put(&self, name: &str, text: &[u8]) -> io::Result<()> {
        match read_plain(&self.git_dir().join(name)).is_some_and(|old| old == text) {
            true => Ok(()),
            false => self.replace(name, text, None),
        }
    }

    fn replace(&self, name: &str, text: &[u8], time: Option<SystemTime>) -> io::Result<()> {
        let (name, draft) = (Path::new(name), self.folder.join("draft"));
        let mut file = File::create(&draft)?;
        file.write_all(text)?;
        time.map_or(Ok(()), |time| file.set_modified(time))?;
        let folder = self.make_folder(name.parent().unwrap_or(name))?;
        Ok(renameat(CWD, &draft, folder, name.file_name().unwrap_or_default())?)
    }

    /// Opens a folder in the directory. Any file or link on the way gives place to a folder.
    fn make_folder(&self, name: &Path) -> io::Result<OwnedFd> {
        let git_dir = self.git_dir();
        unlock(&git_dir, &git_dir.symlink_metadata()?, 0o700);
        let mut folder = open_folder_exact(&git_dir)?;
        for step in name {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let open = || openat(&folder, step, flags, Mode::empty());
            folder = open().or_else(|_| {
                let _ = unlinkat(&folder, step, AtFlags::empty());
                mkdirat(&folder, step, Mode::from_raw_mode(0o755)).and_then(|()| open())
            })?;
        }
        Ok(folder)
    }
}

/// Whether this path, from the folder that the worktrees lie in, is one that Volery keeps around a
/// private Git directory. What a command can write is not.
pub fn holds_private_dir(path: &Path) -> bool {
    let steps: Vec<_> = path.iter().map(|step| step.to_str().unwrap_or_default()).collect();
    match steps[..] {
        [top, _] | [top, "submodules", _] => top.starts_with('.') && top.ends_with(".git"),
        _ => false,
    }
}

fn pointer_to(git_dir: &Path) -> Vec<u8> {
    [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat()
}
