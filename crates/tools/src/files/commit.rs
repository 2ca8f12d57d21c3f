//! Puts a set of changes on disk: all of them, or none.
//!
//! Whatever can fail for lack of space or rights happens first, in temporary files that have no name
//! yet. Then each change is one rename, so that a reader, or a crash, never finds a file half written.
//! A file is written in place only if a rename would break its hard links or change its owner.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, Mode, OFlags, accessat, mkdirat, openat, renameat, unlinkat};
use volery_fs::{name_file, open_exact, open_folder_exact, unnamed_file};
use volery_spec::ToolError;

use super::text::FileText;
use crate::paths::{open, reason};

pub(super) enum FileChange {
    Write(FileText),
    Delete,
}

/// Takes real paths, already judged writable. The files in `linked` change under all their names.
pub(super) fn commit(
    changes: &BTreeMap<PathBuf, FileChange>,
    linked: &[&Path],
    create_dirs: bool,
) -> Result<(), ToolError> {
    let mut folders = CreatedFolders { may_make: create_dirs, made: Vec::new() };
    let outcome = stage_and_apply(changes, linked, &mut folders);
    if outcome.is_err() {
        for (parent, name) in folders.made.iter().rev() {
            let _ = unlinkat(parent, *name, AtFlags::REMOVEDIR);
        }
    }
    outcome
}

fn stage_and_apply<'a>(
    changes: &'a BTreeMap<PathBuf, FileChange>,
    linked: &[&Path],
    folders: &mut CreatedFolders<'a>,
) -> Result<(), ToolError> {
    let unchanged =
        |path: &Path, error| format!("Nothing was changed. {}: {}", path.display(), reason(error));
    let mut steps = Vec::new();
    for (path, change) in changes {
        let step = StagedChange::stage(path, change, linked.contains(&path.as_path()), folders);
        steps.push(step.map_err(|error| unchanged(path, error))?);
    }
    for (index, step) in steps.iter().enumerate() {
        let Err(error) = step.apply() else { continue };
        // A write in place can fail halfway.
        let begun = index + usize::from(matches!(step.how, WriteMethod::InPlace { .. }));
        let stuck = steps[..begun].iter().rev().filter(|step| step.undo().is_err());
        let stuck: Vec<_> = stuck.map(|step| step.path.to_string_lossy()).collect();
        return Err(if stuck.is_empty() {
            unchanged(step.path, error).into()
        } else {
            let (path, stuck) = (step.path.display(), stuck.join(", "));
            format!("{path}: {}. These changes could not be undone: {stuck}", reason(error)).into()
        });
    }
    Ok(())
}

/// One change. Dropping it removes what has its spare name.
struct StagedChange<'a> {
    path: &'a Path,
    folder: OwnedFd,
    name: &'a OsStr,
    spare_name: String,
    how: WriteMethod,
}

enum WriteMethod {
    /// An open file can still be read once it has been replaced.
    Replace {
        new: TempFile,
        old: Option<(File, Metadata)>,
    },
    InPlace {
        file: File,
        new: Vec<u8>,
        old: Vec<u8>,
    },
    /// Moves it to the spare name.
    Delete,
}

enum TempFile {
    Unnamed(File),
    /// Not every file system has unnamed files.
    Named,
}

impl<'a> StagedChange<'a> {
    fn stage(
        path: &'a Path,
        change: &FileChange,
        is_linked: bool,
        folders: &mut CreatedFolders<'a>,
    ) -> io::Result<Self> {
        let (folder, name) = split(path)?;
        let spare_name = format!(".volery-{:016x}.tmp", fastrand::u64(..));
        let mut step = Self {
            path,
            folder: folders.open(folder)?,
            name,
            spare_name,
            how: WriteMethod::Delete,
        };
        let FileChange::Write(text) = change else { return Ok(step) };
        let old = match open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        step.how = match old {
            Some((_, like)) if is_linked || like.nlink() == 1 && !step.can_replace(&like) => {
                let (mut file, mut old) =
                    (File::from(open_exact(path, OFlags::RDWR | OFlags::NONBLOCK)?), Vec::new());
                if file.metadata()?.ino() != like.ino() {
                    return Err(io::Error::other("it was replaced meanwhile"));
                }
                file.read_to_end(&mut old)?;
                WriteMethod::InPlace { file, new: text.bytes().into(), old }
            }
            old => WriteMethod::Replace {
                new: step.spare(&*text.bytes(), old.as_ref().map(|it| &it.1))?,
                old,
            },
        };
        Ok(step)
    }

    /// Whether a new file can be made in its folder, with the same owner.
    fn can_replace(&self, file: &Metadata) -> bool {
        let user = rustix::process::geteuid();
        (user.is_root() || user.as_raw() == file.uid())
            && accessat(&self.folder, ".", Access::WRITE_OK, AtFlags::empty()).is_ok()
    }

    fn apply(&self) -> io::Result<()> {
        match &self.how {
            WriteMethod::Replace { new, .. } => self.put(new),
            WriteMethod::InPlace { file, new, .. } => overwrite(file, new),
            WriteMethod::Delete => self.rename(self.name, self.spare_name.as_ref()),
        }
    }

    fn undo(&self) -> io::Result<()> {
        match &self.how {
            WriteMethod::Replace { old: Some((file, like)), .. } => {
                self.put(&self.spare(file, Some(like))?)
            }
            WriteMethod::Replace { old: None, .. } => {
                Ok(unlinkat(&self.folder, self.name, AtFlags::empty())?)
            }
            WriteMethod::InPlace { file, old, .. } => overwrite(file, old),
            WriteMethod::Delete => self.rename(self.spare_name.as_ref(), self.name),
        }
    }

    fn spare(&self, mut content: impl Read, like: Option<&Metadata>) -> io::Result<TempFile> {
        let mode = if like.is_some() { 0o600_u16 } else { 0o666 };
        let unnamed = unnamed_file(&self.folder, ".".as_ref(), u32::from(mode)).ok();
        let is_named = unnamed.is_none();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let named =
            || openat(&self.folder, &self.spare_name, flags, Mode::from_raw_mode(mode.into()));
        let mut file = unnamed.map_or_else(|| named().map(File::from), Ok)?;
        io::copy(&mut content, &mut file)?;
        if let Some(like) = like {
            // Only root can give a file away, and only root needs to.
            let _ = std::os::unix::fs::fchown(&file, Some(like.uid()), Some(like.gid()));
            // Without the setuid bits, which new content must not inherit.
            file.set_permissions(PermissionsExt::from_mode(like.mode() & 0o777))?;
        }
        Ok(if is_named { TempFile::Named } else { TempFile::Unnamed(file) })
    }

    fn put(&self, spare: &TempFile) -> io::Result<()> {
        if let TempFile::Unnamed(file) = spare {
            name_file(file, &self.folder, self.spare_name.as_ref())?;
        }
        self.rename(self.spare_name.as_ref(), self.name)
    }

    fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(renameat(&self.folder, from, &self.folder, to)?)
    }
}

impl Drop for StagedChange<'_> {
    fn drop(&mut self) {
        let _ = unlinkat(&self.folder, &self.spare_name, AtFlags::empty());
    }
}

fn overwrite(file: &File, content: &[u8]) -> io::Result<()> {
    file.write_all_at(content, 0)?;
    file.set_len(content.len() as u64)
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::ErrorKind::IsADirectory.into())
}

struct CreatedFolders<'a> {
    may_make: bool,
    /// Each by its parent and name, outermost first.
    made: Vec<(OwnedFd, &'a OsStr)>,
}

impl<'a> CreatedFolders<'a> {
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
