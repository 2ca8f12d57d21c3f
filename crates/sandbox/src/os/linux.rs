//! File and process primitives on Linux. `macos.rs` offers the same names.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::process::Signal;

/// Opens a real path, and fails if any part of it is a symlink.
pub fn open_exact(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Like [`open_exact`], for a folder in which to make, rename and remove entries.
pub fn open_folder_exact(path: &Path) -> io::Result<OwnedFd> {
    open_exact(path, OFlags::PATH | OFlags::DIRECTORY)
}

pub(crate) fn unnamed_file(folder: &Path, mode: u32) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    Ok(rustix::fs::open(folder, flags, Mode::from_raw_mode(mode))?.into())
}

pub(crate) fn name_file(unnamed: &File, path: &Path) -> io::Result<()> {
    let handle = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, handle, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// Has the process get TERM when the thread that starts it ends, as when the host is killed.
#[expect(unsafe_code)]
pub fn end_with_host(command: &mut std::process::Command) {
    let host = rustix::process::getpid();
    let arm = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
        match rustix::process::getppid() == Some(host) {
            true => Ok(()),
            false => Err(rustix::io::Errno::SRCH.into()),
        }
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(arm) };
}

/// One system call that spares most paths a walk. `false` proves nothing.
pub(crate) fn is_plainly_real(path: &Path) -> bool {
    path.is_absolute()
        && path.components().all(|part| part != Component::ParentDir)
        && open_exact(path, OFlags::PATH)
            .map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |_| true)
}

/// Names the running program even after its file was replaced.
pub(crate) fn running_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
}
