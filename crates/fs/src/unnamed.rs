//! Files with no name, which no interruption can leave behind. Only Linux has them, and not on every
//! file system, so a caller needs another way too.
//!
//! A relative path starts at `base`, which may be `rustix::fs::CWD`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, linkat};

/// The umask applies to `mode`.
#[cfg(target_os = "linux")]
pub fn unnamed_file(base: impl AsFd, folder: &Path, mode: u32) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags, openat};
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    Ok(openat(base, folder, flags, Mode::from_raw_mode(mode))?.into())
}

#[cfg(not(target_os = "linux"))]
pub fn unnamed_file(_: impl AsFd, _: &Path, _: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Fails with `AlreadyExists` rather than replace a file.
pub fn name_file(unnamed: &File, base: impl AsFd, path: &Path) -> io::Result<()> {
    let handle = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
    Ok(linkat(CWD, handle, base, path, AtFlags::SYMLINK_FOLLOW)?)
}
