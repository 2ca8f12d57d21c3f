//! Process primitives on Linux. `macos.rs` offers the same names.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::OFlags;
use rustix::process::Signal;
use volery_fs::open_exact;

/// Has the process get TERM when the thread that starts it ends, as when this process is killed.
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

/// Whether the path has no symlink, found with one system call instead of a walk. `false` means
/// that the caller must walk it.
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
