//! What a pane's helper processes share, and the one that puts a program on a terminal.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use volery_sandbox::{HelperName, installed_executable};

/// Takes the terminal's path, the program and its arguments.
pub(crate) const ON_TERMINAL: HelperName = HelperName("on-terminal");

/// The supervisor has made this process the leader of a session, so it may take a terminal.
pub(crate) fn run_on_terminal(args: &[OsString]) -> io::Result<()> {
    let [terminal, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let terminal = File::options().read(true).write(true).open(terminal)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    let mut command = Command::new(program);
    command.args(args).stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    Err(io::Error::other(format!("cannot run {}: {}", program.display(), command.exec())))
}

/// Shows a helper's error in the pane.
pub(crate) fn exit_code(result: io::Result<()>) -> i32 {
    let Err(error) = result else { return 0 };
    let _ = writeln!(io::stderr(), "volery: {error}");
    127
}

/// The start of a command line by which another program runs this executable in `role`.
pub(crate) fn command_line(role: HelperName) -> io::Result<Vec<String>> {
    let executable = installed_executable()?.to_string_lossy().into_owned();
    Ok([executable].into_iter().chain(role.args()?.map(String::from)).collect())
}
