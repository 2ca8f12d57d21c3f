//! Turns a layout into a `bwrap` command line whose first process is the supervisor.
//!
//! The line holds paths only. The command and its environment reach the supervisor later.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::thread::move_into_link_name_space;
use volery_fs::open_exact;
use volery_spec::Network;

use super::devices;
use crate::bubblewrap_setup::BubblewrapSetup;
use crate::layout::{Access, Layout, SYSTEM_FOLDERS};
use crate::mounts::BindMount;

/// With `network`, the sandbox joins that user namespace's network instead of getting its own.
pub(crate) fn bubblewrap(
    program: &Path,
    executable: &Path,
    layout: &Layout,
    setup: &BubblewrapSetup,
    network: Option<&[File; 2]>,
) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.args(["--unshare-all", "--cap-drop", "ALL", "--new-session", "--as-pid-1"]);
    command.args(devices::arguments());
    if let Some([owner, network]) = network {
        let namespaces = [owner.try_clone()?, network.try_clone()?];
        let join = move || {
            Ok(namespaces.iter().try_for_each(|it| move_into_link_name_space(it.as_fd(), None))?)
        };
        #[expect(unsafe_code)]
        // SAFETY: the closure only makes system calls, on descriptors that it owns.
        unsafe {
            command.pre_exec(join)
        };
    }
    if setup.network == Network::On || network.is_some() {
        command.arg("--share-net");
    }
    let mut mounts = setup.mounts.clone();
    let root = mounts.remove_entry(Path::new("/"));

    let mut sources = Vec::new();
    let mut masks = Vec::new();
    let mut mount = |command: &mut Command, target: PathBuf, BindMount { source, access }| {
        let bind = if access == Access::Write { "--bind" } else { "--ro-bind" };
        if access == Access::Hidden && source.is_dir() {
            if layout.tracked.contains(&source) {
                command.args(["--perms", "0444"]);
            }
            command.arg("--tmpfs");
            masks.push(target.clone());
        } else if access == Access::Hidden {
            // Devices do not open on such a mount, so reading fails rather than finds nothing.
            command.args(["--ro-bind", "/dev/null"]);
        } else if layout.lies_in_writable(&source) {
            // Another command could swap this path for a symlink before bwrap reads it.
            let fd = open_exact(&source, OFlags::PATH)?;
            command.arg(format!("{bind}-fd")).arg(fd.as_raw_fd().to_string());
            sources.push(fd);
        } else {
            command.arg(bind).arg(source);
        }
        command.arg(target);
        io::Result::Ok(())
    };
    let has_own_root = root.is_none();
    if let Some((target, root)) = root {
        mount(&mut command, target, root)?;
    } else {
        for folder in SYSTEM_FOLDERS {
            if let Ok(target) = Path::new(folder).read_link() {
                command.arg("--symlink").arg(target).arg(folder);
            }
        }
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    // Root may write the kernel's settings even with no capabilities.
    command.args(["--ro-bind", "/proc/sys", "/proc/sys"]);
    if rustix::process::geteuid().is_root() {
        // It also owns files such as `meminfo`, whose modes are the whole machine's.
        command.args(["--remount-ro", "/proc"]);
    }
    if Path::new("/proc/sys/fs/mqueue").exists() {
        // Only this shows the supervisor a message queue that a command has left.
        command.args(["--mqueue", "/dev/mqueue"]);
    }
    for (target, entry) in mounts {
        mount(&mut command, target, entry)?;
    }
    // Last, because mount points had to be made in them. A write there would silently vanish.
    for folder in masks.into_iter().chain(has_own_root.then(|| "/".into())) {
        command.arg("--remount-ro").arg(folder);
    }

    // The executable comes in as standard input, so it needs no path that a command could see.
    command.stdin(File::open(executable)?).args(["--", "/proc/self/fd/0"]);
    if !sources.is_empty() {
        #[expect(unsafe_code)]
        // SAFETY: the closure only makes system calls, on descriptors that it owns.
        unsafe {
            command.pre_exec(move || {
                Ok(sources.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
            });
        }
    }
    Ok(command)
}
