//! Starts this same executable in another role.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub(crate) const FLAG: &str = "--internal-role";

/// Where this program is installed, also after an upgrade has replaced the file.
pub(crate) fn executable() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let installed = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(installed.map_or(path.clone(), |bytes| std::ffi::OsStr::from_bytes(bytes).into()))
}

pub(crate) fn command(role: &str) -> io::Result<Command> {
    let mut command = Command::new(executable()?);
    command.args([FLAG, role]).stdin(Stdio::null());
    Ok(command)
}
