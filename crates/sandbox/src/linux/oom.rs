//! Makes a command the kernel's first choice when memory runs out.
//!
//! A child inherits its parent's score, and cannot set its own where `/proc` is read-only. So the
//! supervisor raises its own score for as long as it takes to start one.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::ptr::null;
use std::sync::OnceLock;

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

const SCORE: &CStr = c"/proc/self/oom_score_adj";

/// The open file, and the score with which this process began.
static OWN: OnceLock<(File, String)> = OnceLock::new();

/// Must come before the supervisor gives up its rights. If it fails, commands keep the user's score.
pub(super) fn open_score() {
    let opened = open().or_else(|error| match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem if rustix::process::getpid().is_init() => open_sealed(),
        _ => Err(error),
    });
    let mut usual = String::new();
    if let Ok(file) = opened.and_then(|mut file| file.read_to_string(&mut usual).map(|_| file)) {
        OWN.get_or_init(|| (file, usual));
    }
}

/// What `start` starts gets the highest score.
pub(crate) fn killed_first<T>(start: impl FnOnce() -> T) -> T {
    let Some((file, usual)) = OWN.get() else { return start() };
    // With this capability a new score is also the lowest one, and there would be no way back.
    if let Ok(mut sets) = capabilities(None)
        && sets.effective.contains(CapabilitySet::SYS_RESOURCE)
    {
        sets.effective.remove(CapabilitySet::SYS_RESOURCE);
        let _ = set_capabilities(None, sets);
    }
    let _ = file.write_at(b"1000", 0);
    let started = start();
    let _ = file.write_at(usual.as_bytes(), 0);
    started
}

fn open() -> io::Result<File> {
    File::options().read(true).write(true).open(&*SCORE.to_string_lossy())
}

/// In root's bubblewrap, through a writable mount of that one file, which no command ever sees.
#[expect(unsafe_code)]
fn open_sealed() -> io::Result<File> {
    let mount = |flags| {
        // SAFETY: both paths are C strings, and a bind mount reads none of the other pointers.
        match unsafe { libc::mount(SCORE.as_ptr(), SCORE.as_ptr(), null(), flags, null()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    mount(libc::MS_BIND)?;
    let kept = libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC;
    let opened = mount(libc::MS_REMOUNT | libc::MS_BIND | kept).and_then(|()| open());
    // SAFETY: the path is a C string.
    unsafe { libc::umount2(SCORE.as_ptr(), libc::MNT_DETACH) };
    opened
}
