//! Lists a folder that is already open, so that its path cannot come to mean another.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, Dir, DirEntry, FileType, statat};
use rustix::io::Result;

pub struct Listed {
    entry: DirEntry,
    /// A symlink's own kind, and not that of its target.
    pub kind: FileType,
}

impl Listed {
    pub fn name(&self) -> &OsStr {
        OsStr::from_bytes(self.entry.file_name().to_bytes())
    }
}

/// All but `.` and `..`, in no order.
pub fn list(folder: impl Into<OwnedFd>) -> Result<impl Iterator<Item = Result<Listed>>> {
    Ok(entries(Dir::new(folder.into())?))
}

pub fn sorted_names(folder: impl AsFd) -> Result<Vec<PathBuf>> {
    let names = entries(Dir::read_from(folder)?).map(|entry| Ok(entry?.name().into()));
    let mut names: Vec<PathBuf> = names.collect::<Result<_>>()?;
    names.sort();
    Ok(names)
}

fn entries(mut folder: Dir) -> impl Iterator<Item = Result<Listed>> {
    let all = std::iter::from_fn(move || {
        Some(folder.read()?.map(|entry| Listed { kind: kind_of(&folder, &entry), entry }))
    });
    all.filter(|entry| !entry.as_ref().is_ok_and(|it| it.name() == "." || it.name() == ".."))
}

/// Some file systems leave the kind out of their listings.
fn kind_of(folder: &Dir, entry: &DirEntry) -> FileType {
    match entry.file_type() {
        FileType::Unknown => (folder.fd())
            .and_then(|folder| statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW))
            .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
        kind => kind,
    }
}
