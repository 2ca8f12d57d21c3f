//! Helper processes: this same executable, started in another role.
//!
//! Each crate declares its roles as a `HELPER_ROLES` constant, and `main` passes all of them to
//! [`run_helper_if_asked`].

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use crate::os;

const FLAG: &str = "--internal-role";

static ROLES: OnceLock<Vec<&'static str>> = OnceLock::new();

/// Names a job that this executable does in place of its usual `main`, and starts it.
#[derive(Clone, Copy)]
pub struct HelperName(pub &'static str);

/// One row of the table of roles.
#[derive(Clone, Copy)]
pub struct HelperRole {
    name: &'static str,
    main: fn(&[OsString]) -> i32,
}

/// Takes on the role that this process was started for, if any, and then never returns.
///
/// Must come first in `main`, before any thread starts or any file is opened.
pub fn run_helper_if_asked(table: &[&[HelperRole]]) {
    let roles = table.concat();
    ROLES.get_or_init(|| roles.iter().map(|role| role.name).collect());
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let [flag, name, args @ ..] = &args[..] else { return };
    if flag != FLAG {
        return;
    }
    let Some(role) = roles.iter().find(|role| name == role.name) else {
        let _ = writeln!(io::stderr(), "volery: there is no role `{}`", name.display());
        std::process::exit(1)
    };
    std::process::exit((role.main)(args))
}

impl HelperName {
    /// `main` gets the arguments after the role's name, and returns the exit code.
    pub const fn runs(self, main: fn(&[OsString]) -> i32) -> HelperRole {
        HelperRole { name: self.0, main }
    }

    /// Starts the code that is running now in this role, even if an upgrade has replaced its file.
    pub fn command(self) -> io::Result<Command> {
        let mut command = Command::new(os::running_executable()?);
        command.args(self.args()?);
        Ok(command)
    }

    /// The arguments that put [`installed_executable`] in this role.
    pub fn args(self) -> io::Result<[&'static str; 2]> {
        // An executable that lacks the role would run its usual `main` again, perhaps without end.
        match ROLES.get().is_some_and(|roles| roles.contains(&self.0)) {
            true => Ok([FLAG, self.0]),
            false => Err(io::Error::other(format!(
                "this program's `main` does not give the role `{}` to `run_helper_if_asked`",
                self.0
            ))),
        }
    }
}

/// The path at which other programs can start this one. After an upgrade it is the new version's.
pub fn installed_executable() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this to the name of a file that has been replaced.
    let installed = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(installed.map_or_else(|| path.clone(), |bytes| OsStr::from_bytes(bytes).into()))
}
