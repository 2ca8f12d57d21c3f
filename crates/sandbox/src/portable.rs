//! What `linux/mod.rs` offers, for macOS. There is no sandbox, and a tree is a process group.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use volery_spec::Network;

use crate::Layout;
use crate::shape::{MountPoint, Shape};
use crate::supervisor::Confinement;

pub(crate) const ADOPTS_ORPHANS: bool = false;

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

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn landlock_abi() -> i32 {
    0
}

pub(crate) fn become_supervisor() -> io::Result<()> {
    Ok(())
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub(crate) fn signal_tree(leader: Pid, signal: Signal) {
    let _ = rustix::process::kill_process_group(leader, signal);
}

pub(crate) fn bubblewrap(_: &Path, _: &Path, _: &Layout, _: &Shape) -> io::Result<Command> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) enum Baseline {}

impl Baseline {
    pub(crate) fn take(_: Network, _: &[MountPoint]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn is_clean(&self) -> bool {
        match *self {}
    }

    pub(crate) fn has_mounts(&self, _: &[MountPoint]) -> bool {
        match *self {}
    }
}

pub(crate) fn spawn_confined(
    mut command: Command,
    confinement: &Confinement,
    _: Option<&Path>,
) -> io::Result<Child> {
    match confinement {
        Confinement::None => command.spawn(),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
