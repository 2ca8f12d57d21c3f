//! Turns a layout into a `bwrap` command line whose first process is the supervisor.
//!
//! The line holds paths only. The command and its environment reach the supervisor later.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd};
use volery_spec::Network;

use super::open_exact;
use crate::machine::SYSTEM_FOLDERS;
use crate::{Access, Layout};

#[derive(Clone)]
struct Mount {
    source: PathBuf,
    access: Access,
}

/// By the path inside the sandbox. The order of paths puts each folder before its contents.
type Mounts = BTreeMap<PathBuf, Mount>;

pub(crate) fn bubblewrap(
    program: &Path,
    executable: &Path,
    layout: &Layout,
    network: Network,
) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.args(["--unshare-all", "--cap-drop", "ALL", "--new-session", "--as-pid-1"]);
    if network == Network::On {
        command.arg("--share-net");
    }
    let mut mounts = real_mounts(layout);
    add_aliases(&mut mounts, layout);
    let root = mounts.remove_entry(Path::new("/"));

    let mut sources = Vec::new();
    let mut masks = Vec::new();
    let mut mount = |command: &mut Command, target: PathBuf, Mount { source, access }| {
        let bind = if access == Access::Write { "--bind" } else { "--ro-bind" };
        if access == Access::Hidden && source.is_dir() {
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

/// One mount wherever access differs from that of the folder above.
fn real_mounts(layout: &Layout) -> Mounts {
    let access_at = |path: &Path| match layout.access(path) {
        Some(Access::Protected) => Access::Read,
        access => access.unwrap_or(Access::Hidden),
    };
    let mut mounts = Mounts::new();
    for path in layout.rules.iter().map(|rule| &rule.path) {
        let access = access_at(path);
        if path.parent().map_or(Access::Hidden, access_at) == access
            || !path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink())
        {
            continue;
        }
        mounts.insert(path.clone(), Mount { source: path.clone(), access });
        // A mount point cannot be renamed. Moving a folder above would carry the path away
        // from its rule, and the next command would find it unguarded.
        for folder in path.ancestors().skip(1) {
            if access_at(folder) == Access::Write {
                mounts
                    .insert(folder.into(), Mount { source: folder.into(), access: Access::Write });
            }
        }
    }
    mounts
}

/// Repeats each aliased path under its second name, with all that is mounted inside it.
fn add_aliases(mounts: &mut Mounts, layout: &Layout) {
    let real = mounts.clone();
    let mut aliases: Vec<_> = layout.aliases.iter().collect();
    aliases.sort_by_key(|alias| &alias.name);
    for alias in aliases {
        // Real paths come first, and a mount point must not be made in a folder of the host.
        let covers_a_real_path = real.keys().any(|path| path.starts_with(&alias.name));
        let has_no_place = alias.name.ancestors().find_map(|folder| {
            let around = mounts.get(folder)?;
            let on_host = around.source.join(alias.name.strip_prefix(folder).ok()?);
            Some(!on_host.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()))
        });
        if covers_a_real_path || has_no_place == Some(true) {
            continue;
        }
        let access = layout.access(&alias.real).unwrap_or(Access::Hidden);
        let own = Mount { source: alias.real.clone(), access };
        for mount in real.values().chain([&own]) {
            let Ok(rest) = mount.source.strip_prefix(&alias.real) else { continue };
            let access = match mount.access {
                Access::Write if !alias.writable => Access::Read,
                access => access,
            };
            let target = alias.name.iter().chain(rest).collect();
            mounts.insert(target, Mount { source: mount.source.clone(), access });
        }
    }
}
