//! What `linux.rs` offers, for macOS.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Mode, OFlags};

/// Opens a real path, and fails if any part of it is a symlink.
pub fn open_exact(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let no_symlinks = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY.cast_unsigned());
    Ok(rustix::fs::open(path, flags | no_symlinks | OFlags::CLOEXEC, Mode::empty())?)
}

/// Like [`open_exact`], for a folder in which to make, rename and remove entries.
pub fn open_folder_exact(path: &Path) -> io::Result<OwnedFd> {
    open_exact(path, OFlags::RDONLY | OFlags::DIRECTORY)
}

pub(crate) fn unnamed_file(_: &Path, _: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn name_file(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Here a process cannot ask to be told of its parent's end.
pub fn end_with_host(_: &mut Command) {}

pub(crate) fn is_plainly_real(_: &Path) -> bool {
    false
}

pub(crate) fn running_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(())
}
