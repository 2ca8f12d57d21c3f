//! File and process primitives that the standard library lacks.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod system;

use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

pub(crate) use system::{
    die_with_parent, is_plainly_real, name_file, running_executable, unnamed_file,
};
pub use system::{end_with_host, open_exact, open_folder_exact};

/// Gives the user these rights to a folder of theirs. A command could take them away to keep
/// Volery from seeing what it has put there.
pub(crate) fn unlock(folder: &Path, found: &Metadata, rights: u32) {
    if found.mode() & rights != rights && found.uid() == rustix::process::geteuid().as_raw() {
        let _ = fs::set_permissions(folder, Permissions::from_mode(found.mode() | rights));
    }
}

/// A service manager sends TERM to every process at once. A helper that cleans up must survive that,
/// and acts when its pipe or socket closes.
#[expect(unsafe_code)]
pub(crate) fn survive_termination_signals() {
    // Unlike an ignored signal, a handled one is back to normal in the command.
    extern "C" fn do_nothing(_: libc::c_int) {}
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGIO] {
        // SAFETY: a handler that does nothing is safe at any point of the program.
        unsafe { libc::signal(signal, do_nothing as *const () as libc::sighandler_t) };
    }
}
