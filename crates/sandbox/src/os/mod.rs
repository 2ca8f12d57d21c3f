//! Process primitives that the standard library lacks.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod system;

pub use system::end_with_host;
pub(crate) use system::{die_with_parent, is_plainly_real, running_executable};

/// Frees the terminal on standard input for another session. This process gets a hang-up.
#[expect(unsafe_code)]
pub(crate) fn give_up_terminal() {
    // SAFETY: this request takes no argument.
    unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCNOTTY as _) };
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
