//! What `linux/mod.rs` offers, for macOS. There is no sandbox, and a tree is a process group.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Instant;

use rustix::process::{Pid, Signal};
use volery_spec::Network;

use crate::bounds::Bounds;
use crate::bubblewrap_setup::{BubblewrapSetup, MountPoint};
use crate::exceeded::Exceeded;
use crate::job::{Confinement, Job};
use crate::layout::Layout;

pub(crate) const ADOPTS_ORPHANS: bool = false;

pub(crate) fn landlock_abi() -> i32 {
    0
}

pub(crate) fn become_supervisor() -> io::Result<()> {
    Ok(())
}

pub(crate) fn signal_tree(leader: Pid, signal: Signal) {
    let _ = rustix::process::kill_process_group(leader, signal);
}

pub(crate) fn bubblewrap(
    _: &Path,
    _: &Path,
    _: &Layout,
    _: &BubblewrapSetup,
    _: Option<&[File; 2]>,
) -> io::Result<Command> {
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

pub(crate) enum UsageWatch {}

impl UsageWatch {
    pub(crate) fn of(_: &Job) -> Option<Self> {
        None
    }

    pub(crate) fn due(&self) -> Instant {
        match *self {}
    }

    pub(crate) fn must_end(&mut self) -> bool {
        match *self {}
    }

    pub(crate) fn exceeded(self) -> Option<Exceeded> {
        match self {}
    }
}

pub(crate) fn cap_processes(_: &mut Command, _: Option<Bounds>) {}

pub(crate) fn killed_first<T>(start: impl FnOnce() -> T) -> T {
    start()
}

pub(crate) fn spawn_confined(
    mut command: Command,
    job: &Job,
    _: Option<&Path>,
    _: Option<OwnedFd>,
) -> io::Result<Child> {
    match job.confinement {
        Confinement::None => command.spawn(),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
