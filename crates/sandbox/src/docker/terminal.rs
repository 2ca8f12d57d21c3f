//! Gives a container's command one of this machine's terminals.
//!
//! The terminal itself is passed in, so keys, signals and changes of size need no relay.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tokio::net::UnixListener;

use super::helper::{HelperChannel, SOCKET_FOLDER};
use crate::helper::HelperName;
use crate::proxy_link::SOCKET;
use crate::streams::ChildEnds;

/// Takes a program and its arguments, and becomes that program.
pub(crate) const TERMINAL_TAKER: HelperName = HelperName("terminal-taker");

/// Waits for the helper, which is then the only process of the container's command.
pub(super) fn send(
    channel: &HelperChannel,
    terminal: OwnedFd,
) -> io::Result<impl Future<Output = io::Result<()>> + use<>> {
    let listener = UnixListener::from_std(channel.socket.try_clone()?)?;
    Ok(async move {
        let helper = listener.accept().await?.0.into_std()?;
        ChildEnds { stdin: Some(terminal), ..ChildEnds::default() }.send(&helper)
    })
}

pub(crate) fn run_terminal_taker(args: &[OsString]) -> i32 {
    let Err(error) = take(args);
    let _ = writeln!(io::stderr(), "volery: the container did not get its terminal: {error}");
    127
}

fn take(args: &[OsString]) -> io::Result<std::convert::Infallible> {
    let (program, args) = args.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let socket = UnixStream::connect(Path::new(SOCKET_FOLDER).join(SOCKET))?;
    let terminal = ChildEnds::receive(&socket)?.stdin.ok_or(io::ErrorKind::UnexpectedEof)?;
    // It leads a session already if the image has `setsid`.
    let _ = rustix::process::setsid();
    rustix::process::ioctl_tiocsctty(&terminal)?;
    let mut command = Command::new(program);
    command.args(args).stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    Err(command.exec())
}
