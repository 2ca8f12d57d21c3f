//! Writes changes to the disk. It follows no symlink, replaces each file in one step, and overwrites
//! nothing that it did not expect.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, Mode, OFlags, RawMode, RenameFlags, fchmod, fstat, mkdirat, openat, renameat,
    renameat_with, symlinkat, unlinkat,
};
use rustix::io::Errno;
use volery_fs::open_exact;

use crate::{Change, Error, Store, TreeNode};

/// One name, so that a draft which a kill has left is cleared by the next try.
const DRAFT: &str = ".volery-undo";

/// `changes` are sorted by path. Returns those that failed.
pub(crate) fn apply(
    store: &Store,
    root: &Path,
    changes: &[Change],
    progress: impl Fn(),
) -> Vec<(PathBuf, Error)> {
    let mut failed: Vec<(PathBuf, Error)> = Vec::new();
    let mut attempt = |change: &Change, work: &dyn Fn(&OwnedFd, &OsStr) -> Result<(), Error>| {
        if let Err(error) = in_folder(&root.join(&change.path), work)
            && failed.iter().all(|(path, _)| *path != change.path)
        {
            failed.push((change.path.clone(), error));
        }
        progress();
    };
    let changes = || changes.iter().filter(|change| change.omission().is_none());
    for change in changes().rev().filter(|it| it.old.is_some() && !is_replaced_in_place(it)) {
        attempt(change, &|folder, name| remove(change, folder, name));
    }
    for change in changes().filter(|it| it.new.is_some()) {
        attempt(change, &|folder, name| write(store, change, folder, name));
    }
    for change in changes().rev() {
        if let Some(TreeNode::Folder { mode }) = change.new {
            attempt(change, &|folder, name| {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                Ok(fchmod(openat(folder, name, flags, Mode::empty())?, permissions(mode))?)
            });
        }
    }
    failed
}

fn is_folder(node: &Option<TreeNode>) -> bool {
    matches!(node, Some(TreeNode::Folder { .. }))
}

fn is_replaced_in_place(change: &Change) -> bool {
    change.old.is_some() && change.new.is_some() && is_folder(&change.old) == is_folder(&change.new)
}

fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode(mode as RawMode)
}

/// A read-only folder is made writable for as long as the work takes.
fn in_folder(
    path: &Path,
    work: &dyn Fn(&OwnedFd, &OsStr) -> Result<(), Error>,
) -> Result<(), Error> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let folder = open_exact(folder, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let mode = Mode::from_raw_mode(fstat(&folder)?.st_mode);
    if mode.contains(Mode::WUSR) {
        return work(&folder, name);
    }
    fchmod(&folder, mode | Mode::WUSR)?;
    let done = work(&folder, name);
    fchmod(&folder, mode)?;
    done
}

/// A folder stays if it holds the user's files, or a cache.
fn remove(change: &Change, folder: &OwnedFd, name: &OsStr) -> Result<(), Error> {
    let flags = if is_folder(&change.old) { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    match unlinkat(folder, name, flags) {
        Err(Errno::NOTEMPTY | Errno::EXIST) if change.new.is_none() => Ok(()),
        Err(Errno::NOENT) => Ok(()),
        done => Ok(done?),
    }
}

fn write(store: &Store, change: &Change, folder: &OwnedFd, name: &OsStr) -> Result<(), Error> {
    let _ = unlinkat(folder, DRAFT, AtFlags::empty());
    let draft = || match &change.new {
        Some(TreeNode::File { mode, content }) => {
            let bytes = store.get(*content)?;
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(folder, DRAFT, flags, permissions(0o600))?);
            file.write_all(&bytes)?;
            Ok(fchmod(&file, permissions(*mode))?)
        }
        Some(TreeNode::Link(target)) => Ok(symlinkat(&**target, folder, DRAFT)?),
        _ => Err(Error::from(io::Error::from(io::ErrorKind::InvalidInput))),
    };
    let done = match (is_folder(&change.new), is_replaced_in_place(change)) {
        (true, true) => return Ok(()),
        (true, false) => return Ok(mkdirat(folder, name, permissions(0o700))?),
        (false, true) => draft().and_then(|()| Ok(renameat(folder, DRAFT, folder, name)?)),
        (false, false) => draft()
            .and_then(|()| Ok(renameat_with(folder, DRAFT, folder, name, RenameFlags::NOREPLACE)?)),
    };
    if done.is_err() {
        let _ = unlinkat(folder, DRAFT, AtFlags::empty());
    }
    done
}
