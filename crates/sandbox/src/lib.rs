//! Starts processes that cannot outlive this one, and limits their rights.
//!
//! [`Sandbox::spawn`] starts a [`SandboxCommand`] on a back end, and [`Program::spawn`] starts a program
//! with the user's own rights. Both take [`SpawnOptions`] and give a [`Child`]. A supervisor stands
//! between this process and each child. It ends the whole process tree when the child exits, times
//! out, is stopped or dropped, and when this process dies.
//!
//! The local supervisor is this same executable, so `main` must begin with [`run_helper_if_asked`].
//! `backends.rs` lists the back ends, and `docs/reference/sandbox.md` says what a command sees.

mod backend;
mod backends;
mod blocking;
mod bounds;
mod bounds_health;
mod bubblewrap_setup;
mod capture;
mod cgroup;
mod child;
mod command;
mod denied;
mod descriptors;
mod docker;
mod drafts;
mod exceeded;
mod exit;
mod git_advice;
mod git_files;
mod git_index;
mod guard;
mod helper;
mod isolation;
mod job;
mod layout;
mod local;
mod lost_mounts;
mod machine;
mod masks;
mod matcher;
mod memory;
mod mounts;
mod os;
mod path_folders;
mod path_search;
mod program;
mod proxy_link;
mod sandbox;
mod streams;
mod supervisor;
mod survey;
mod temp_watch;
mod terminal;
mod toolchains;
mod watched;
mod worker;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod confinement;

pub use backend::{HealthCheck, Owner, SandboxBackend, Severity, Unavailable};
pub use backends::{backend, check_health, choose, controller_url, machine_address};
pub use capture::Captured;
pub use child::Child;
pub use command::SandboxCommand;
pub use denied::Denied;
pub use drafts::{DraftFile, DraftFolder};
pub use exceeded::Exceeded;
pub use exit::{ExitStatus, ProcessOutput, RunError, exit_note};
pub use guard::{Guard, Guarded};
pub use helper::{HelperName, HelperRole, installed_executable, run_helper_if_asked};
pub use isolation::Isolation;
pub use layout::{Access, FileView, Layout, Substitute, Temp, Visible};
pub use machine::unseen_on_path;
pub use masks::Masks;
pub use memory::release_free_heap;
pub use os::end_with_host;
pub use path_search::{find_program, is_program};
pub use program::Program;
pub use proxy_link::ProxyLink;
pub use sandbox::Sandbox;
pub use streams::{ChildInput, ChildOutput, InputMode, OutputMode, SpawnOptions};
pub use terminal::TerminalJob;
pub use watched::{OutputStream, OutputWatcher};
pub use worker::{Worker, WorkerError};

/// This crate's part of the table that `main` gives to [`run_helper_if_asked`].
pub const HELPER_ROLES: &[HelperRole] = &[
    supervisor::ROLE.runs(|_| supervisor::main()),
    supervisor::HOLDER.runs(supervisor::run_holder),
    terminal::ROLE.runs(terminal::main),
    drafts::SWEEPER.runs(|_| drafts::run_sweeper()),
    cgroup::CGROUP_SWEEPER.runs(|_| cgroup::run_cgroup_sweeper()),
    docker::REAPER.runs(|_| docker::run_reaper()),
    docker::PORT_OPENER.runs(docker::run_port_opener),
    docker::TERMINAL_TAKER.runs(docker::run_terminal_taker),
];
