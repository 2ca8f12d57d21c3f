//! Puts a set of changes on disk: all of them, or none.
//!
//! Whatever can fail for lack of space or rights happens first, in spare files beside the
//! targets. Then each change is one rename, and so is its undoing. A reader, or a crash, never
//! finds a file half written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use volery_sandbox::open_folder_exact;

use super::{open, reason};

pub(super) enum Change {
    Write(String),
    Delete,
}

/// Takes real paths, already judged writable.
pub(super) fn commit(changes: &BTreeMap<PathBuf, Change>, create_dirs: bool) -> Result<(), String> {
    let mut folders = Folders { may_make: create_dirs, made: Vec::new() };
    let outcome = stage_and_apply(changes, &mut folders);
    if outcome.is_err() {
        for (parent, name) in folders.made.iter().rev() {
            let _ = unlinkat(parent, *name, AtFlags::REMOVEDIR);
        }
    }
    outcome
}

fn stage_and_apply<'a>(
    changes: &'a BTreeMap<PathBuf, Change>,
    folders: &mut Folders<'a>,
) -> Result<(), String> {
    let unchanged =
        |path: &Path, error| format!("Nothing was changed. {}: {}", path.display(), reason(error));
    let mut steps = Vec::new();
    for (index, (path, change)) in changes.iter().enumerate() {
        let may_be_undone = index + 1 < changes.len();
        let step = Step::stage(path, change, may_be_undone, folders);
        steps.push(step.map_err(|error| unchanged(path, error))?);
    }
    for (index, step) in steps.iter().enumerate() {
        let Err(error) = step.apply() else { continue };
        let stuck = steps[..index].iter().rev().filter(|step| step.undo().is_err());
        let stuck: Vec<_> = stuck.map(|step| step.path.to_string_lossy()).collect();
        return Err(if stuck.is_empty() {
            unchanged(step.path, error)
        } else {
            let (path, stuck) = (step.path.display(), stuck.join(", "));
            format!("{path}: {}. These changes could not be undone: {stuck}", reason(error))
        });
    }
    Ok(())
}

/// One change. Dropping it removes its spare files.
struct Step<'a> {
    path: &'a Path,
    folder: OwnedFd,
    name: &'a OsStr,
    /// The spare file with the new content. A deletion has none.
    new: Option<String>,
    /// The spare file with the old content, if there was any and it may be needed.
    old: Option<String>,
}

impl<'a> Step<'a> {
    fn stage(
        path: &'a Path,
        change: &Change,
        may_be_undone: bool,
        folders: &mut Folders<'a>,
    ) -> io::Result<Self> {
        let (folder, name) = split(path)?;
        let folder = folders.open(folder)?;
        let mut step = Self { path, folder, name, new: None, old: None };
        let Change::Write(text) = change else {
            step.old = Some(spare_name());
            return Ok(step);
        };
        let existing = match open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let like = existing.as_ref().map(|(_, metadata)| metadata);
        write_spare(&step.folder, step.new.insert(spare_name()), text.as_bytes(), like)?;
        if let Some((file, _)) = existing.as_ref().filter(|_| may_be_undone) {
            write_spare(&step.folder, step.old.insert(spare_name()), file, like)?;
        }
        Ok(step)
    }

    fn apply(&self) -> io::Result<()> {
        match (&self.new, &self.old) {
            (Some(new), _) => self.rename(new.as_ref(), self.name),
            (None, old) => old.iter().try_for_each(|old| self.rename(self.name, old.as_ref())),
        }
    }

    fn undo(&self) -> io::Result<()> {
        match &self.old {
            Some(old) => self.rename(old.as_ref(), self.name),
            None => Ok(unlinkat(&self.folder, self.name, AtFlags::empty())?),
        }
    }

    fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(renameat(&self.folder, from, &self.folder, to)?)
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        for spare in self.new.iter().chain(&self.old) {
            let _ = unlinkat(&self.folder, spare, AtFlags::empty());
        }
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::ErrorKind::IsADirectory.into())
}

struct Folders<'a> {
    may_make: bool,
    /// Each by its parent and name, outermost first.
    made: Vec<(OwnedFd, &'a OsStr)>,
}

impl<'a> Folders<'a> {
    fn open(&mut self, folder: &'a Path) -> io::Result<OwnedFd> {
        match open_folder_exact(folder) {
            Err(error) if self.may_make && error.kind() == io::ErrorKind::NotFound => {
                let (parent, name) = split(folder)?;
                let parent = self.open(parent)?;
                mkdirat(&parent, name, Mode::from_raw_mode(0o777))?;
                self.made.push((parent, name));
                open_folder_exact(folder)
            }
            opened => opened,
        }
    }
}

fn spare_name() -> String {
    format!(".volery-{:016x}.tmp", fastrand::u64(..))
}

fn write_spare(
    folder: &OwnedFd,
    name: &str,
    mut content: impl Read,
    like: Option<&Metadata>,
) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
    let mut file = File::from(openat(folder, name, flags, mode)?);
    io::copy(&mut content, &mut file)?;
    if let Some(like) = like {
        // Only root can give a file away, and only root needs to.
        let _ = std::os::unix::fs::fchown(&file, Some(like.uid()), Some(like.gid()));
        // Without the setuid bits, which new content must not inherit.
        file.set_permissions(PermissionsExt::from_mode(like.mode() & 0o777))?;
    }
    Ok(())
}
