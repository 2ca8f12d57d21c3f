//! The roles of this executable in a pane.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

const FLAG: &str = "--internal-role";
/// Takes the socket's path.
pub(crate) const KEEPER: &str = "pane";
/// Takes the terminal's path, the program and its arguments.
pub(crate) const ON_TERMINAL: &str = "on-terminal";

static ANSWERS_THE_FLAG: AtomicBool = AtomicBool::new(false);

/// Becomes part of a pane, and never returns, if the process was started as one.
///
/// Must come first in `main`. Includes `volery_sandbox::run_helper_if_asked`.
pub fn run_helper_if_asked() {
    volery_sandbox::run_helper_if_asked();
    ANSWERS_THE_FLAG.store(true, Ordering::Relaxed);
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let ended = match args.as_slice() {
        [flag, role, socket] if flag == FLAG && role == KEEPER => {
            crate::keeper::run(socket.as_ref())
        }
        [flag, role, terminal, program, args @ ..] if flag == FLAG && role == ON_TERMINAL => {
            become_program(terminal, program, args)
        }
        _ => return,
    };
    if let Err(error) = &ended {
        let _ = writeln!(io::stderr(), "volery: {error}");
    }
    std::process::exit(if ended.is_ok() { 0 } else { 127 })
}

/// The start of a command line that runs this executable in `role`.
pub(crate) fn command(role: &str) -> io::Result<Vec<String>> {
    if !ANSWERS_THE_FLAG.load(Ordering::Relaxed) {
        return Err(io::Error::other("this program's `main` does not call `run_helper_if_asked`"));
    }
    let own = std::env::current_exe()?.to_string_lossy().into_owned();
    // After an upgrade, Linux adds this to the name.
    let own = own.strip_suffix(" (deleted)").unwrap_or(&own);
    Ok(vec![own.into(), FLAG.into(), role.into()])
}

/// The tether has made this process the leader of a session, which may take a terminal.
fn become_program(terminal: &OsString, program: &OsString, args: &[OsString]) -> io::Result<()> {
    let terminal = File::options().read(true).write(true).open(terminal)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    let mut command = Command::new(program);
    command.args(args).stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    Err(io::Error::other(format!("cannot run {}: {}", program.display(), command.exec())))
}
