//! Other roles of this same executable, each in a process that outlives the one that started it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::background;
use crate::host::hooks;

const FLAG: &str = "--internal-role";

/// Takes on the role that the process was started for, if any, and then never returns. Must come
/// first in `main`.
pub fn run_helper_if_asked() {
    volery_panes::run_helper_if_asked();
    volery_tools::run_helper_if_asked();
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let [flag, role, rest @ ..] = &args[..] else { return };
    if flag != FLAG {
        return;
    }
    // Out of reach of the terminal's Ctrl-C and hang-up.
    let _ = rustix::process::setsid();
    let work = async {
        match (role.to_str(), rest) {
            (Some(background::ROLE), [folder]) => {
                background::serve(Path::new(folder)).await.map_err(io::Error::other)
            }
            (Some(hooks::ROLE), [seconds, script]) => {
                let seconds = seconds.to_string_lossy().parse().map_err(io::Error::other)?;
                hooks::supervise(seconds, &script.to_string_lossy()).await
            }
            _ => Err(io::Error::other("there is no such role")),
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.and_then(|runtime| runtime.block_on(work));
    if let Err(error) = &outcome {
        let _ = writeln!(io::stderr(), "{} {error}", crate::now());
    }
    std::process::exit(outcome.is_err().into())
}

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
