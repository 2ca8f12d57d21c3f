//! Bubblewrap shares a few of this machine's device files, which root owns. So a root with no
//! capabilities could still change their mode for the whole machine, unless they are read-only.
//! Bubblewrap cannot make them so and leave them usable, so the supervisor does.

use std::ffi::CStr;
use std::io;
use std::ptr::null;

use rustix::process::{Pid, geteuid, getpid};

use super::confine::drop_capabilities;

const DEVICES: [&CStr; 6] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];

/// What `bwrap` must leave the supervisor for [`seal`].
pub(super) fn arguments() -> &'static [&'static str] {
    match geteuid().is_root() {
        true => &["--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP"],
        false => &[],
    }
}

/// Does nothing outside bubblewrap, where a supervisor is not the first process.
#[expect(unsafe_code)]
pub(super) fn seal() -> io::Result<()> {
    if getpid() != Pid::INIT || !geteuid().is_root() {
        return Ok(());
    }
    let flags =
        libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY | libc::MS_NOSUID | libc::MS_NOEXEC;
    for device in DEVICES {
        // SAFETY: the path is a C string, and a remount reads none of the other pointers.
        let status = unsafe { libc::mount(null(), device.as_ptr(), null(), flags, null()) };
        let error = io::Error::last_os_error();
        // A mount of the user's may stand in the device's place.
        if status != 0 && !matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL)) {
            return Err(error);
        }
    }
    drop_capabilities()
}
