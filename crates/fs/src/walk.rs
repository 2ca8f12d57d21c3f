//! Reads a folder while agents change it. Each entry is opened from its parent and no symlink is
//! followed, so a link that appears meanwhile leads nowhere either.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, readlinkat, statat};
use rustix::io::Errno;

/// Each level holds a descriptor.
pub const MOST_LEVELS: usize = 200;

pub enum Entry {
    File(File),
    Folder(File),
    Link(PathBuf),
    /// A socket, pipe or device.
    Other,
}

pub fn open(folder: &File, name: &Path) -> Result<Entry, Errno> {
    match FileType::from_raw_mode(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
        FileType::Symlink => {
            let target = readlinkat(folder, name, Vec::new())?;
            Ok(Entry::Link(OsStr::from_bytes(target.as_bytes()).into()))
        }
        FileType::RegularFile | FileType::Directory => open_with(folder, name, OFlags::NOFOLLOW),
        _ => Ok(Entry::Other),
    }
}

/// Opens what a link leads to. Only for one that no agent could have made.
pub fn follow(folder: &File, name: &Path) -> Result<Entry, Errno> {
    open_with(folder, name, OFlags::empty())
}

fn open_with(folder: &File, name: &Path, flags: OFlags) -> Result<Entry, Errno> {
    // It may have become a named pipe, whose opening would block.
    let flags = flags | OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = openat(folder, name, flags, Mode::empty())?;
    Ok(match FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode) {
        FileType::RegularFile => Entry::File(opened.into()),
        FileType::Directory => Entry::Folder(opened.into()),
        _ => Entry::Other,
    })
}
