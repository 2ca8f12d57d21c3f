//! The supervisor of every process on this machine: commands in bubblewrap, under Landlock or
//! unconfined, and programs. It is this same executable in a helper role.
//!
//! The caller and the supervisor share a socket, which is the supervisor's standard output:
//!
//! 1. The caller sends one byte with the child's ends of the pipes, and a `Job` as a line of JSON.
//! 2. The supervisor sends one byte before it starts the child. So a caller that gets none can safely
//!    offer the job to another supervisor.
//! 3. The caller may send one byte, which stops the child.
//! 4. When the whole process tree is gone, the supervisor answers with a line of JSON.
//!
//! If the socket closes first, for whatever reason, the supervisor ends the tree and exits. Unlike a
//! parent-death signal, that does not depend on any one thread of the caller.

mod connection;
mod held_network;
mod serve;
mod watch;

use std::io;
use std::process::{Command, Stdio};

pub(crate) use self::connection::IdleSupervisor;
pub(crate) use self::held_network::{HOLDER, HeldNetwork, run_holder};
pub(crate) use self::serve::main;
use crate::helper::HelperName;

pub(crate) const ROLE: HelperName = HelperName("supervisor");

/// Starts a supervisor outside bubblewrap.
pub(crate) fn command() -> io::Result<Command> {
    let mut command = ROLE.command()?;
    command.stdin(Stdio::null());
    Ok(command)
}
