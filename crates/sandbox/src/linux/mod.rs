//! Confines and tracks processes on Linux. `portable.rs` offers the same names elsewhere.

mod baseline;
mod broker;
mod bubblewrap;
mod caller;
mod confine;
mod devices;
mod holes;
mod loopback;
mod oom;
mod own_servers;
mod rules;
mod seccomp;
mod tree;
mod usage;

use std::io;

use rustix::process::DumpableBehavior;

pub(crate) use baseline::Baseline;
pub(crate) use bubblewrap::bubblewrap;
pub(crate) use confine::spawn_confined;
pub(crate) use oom::killed_first;
pub(crate) use rules::landlock_abi;
pub(crate) use tree::signal_tree;
pub(crate) use usage::{UsageWatch, cap_processes};

/// Whether a supervisor with no child knows that its whole tree has ended.
pub(crate) const ADOPTS_ORPHANS: bool = true;

pub(crate) fn become_supervisor() -> io::Result<()> {
    // Descriptors that the caller inherited would lead out of any sandbox.
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        #[expect(unsafe_code)]
        // SAFETY: this runs first in `main`, so nothing in the program owns a descriptor yet.
        unsafe {
            libc::close(fd)
        };
    }
    oom::open_score();
    devices::seal()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    // Keeps a command of the same user from tracing this process or opening its descriptors.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(rustix::thread::set_name(c"supervisor")?)
}
