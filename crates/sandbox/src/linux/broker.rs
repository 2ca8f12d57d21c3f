//! Decides the system calls that Landlock does not cover and real work needs.
//!
//! Landlock lets a command change the mode, owner and times of any file of its user. Seccomp
//! hands those calls here. The broker opens the file, checks where it really lies and changes it
//! through that descriptor, so a command gains nothing by swapping the path meanwhile.
//! Before Linux 6.12, signals come here too.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_long, seccomp_notif, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::{Errno, Result};

use super::tree;
use crate::{Access, Layout};

const FCHMODAT2: c_long = 452;

pub(super) const FILE_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
];

/// Each takes its target as the first argument.
pub(super) const SIGNAL_CALLS: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

/// Answers calls until no process is left under the filter.
#[expect(unsafe_code)]
pub(super) fn serve(listener: &OwnedFd, layout: &Layout) {
    loop {
        let mut polled = [PollFd::new(listener, PollFlags::IN)];
        if poll(&mut polled, None).is_ok() && polled[0].revents().contains(PollFlags::HUP) {
            return;
        }
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        let fd = listener.as_raw_fd();
        // SAFETY: this request fills in one `seccomp_notif`.
        if unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
            // The caller was killed or interrupted.
            continue;
        }
        let mut answer = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        let outcome = if SIGNAL_CALLS.contains(&call.data.nr.into()) {
            // The kernel may go ahead, as the target is in a register and cannot change.
            check_signal(&call).map(|()| answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as _)
        } else {
            change_file(&call, layout)
        };
        answer.error = outcome.err().map_or(0, |errno| -errno.raw_os_error());
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails if the caller is gone.
        unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
    }
}

fn check_signal(call: &seccomp_notif) -> Result<()> {
    let inside = match call.data.args[0] as i32 {
        // The caller's own group, which is part of the command's session.
        0 => Some(true),
        -1 => Some(false),
        group @ ..0 => {
            let members = tree::descendants();
            members.iter().any(|process| process.group == group.wrapping_neg()).then_some(true)
        }
        id => tree::is_descendant(id),
    };
    inside.ok_or(Errno::SRCH)?.then_some(()).ok_or(Errno::PERM)
}

enum Change {
    Mode(u64),
    Owner(u64, u64),
    /// The address of two `timespec`s, or 0 for now.
    Times(u64),
}

fn change_file(call: &seccomp_notif, layout: &Layout) -> Result<()> {
    let caller = Caller(PathBuf::from(format!("/proc/{}", call.pid)));
    let [a, b, c, d, e, _] = call.data.args;
    #[cfg(target_arch = "x86_64")]
    let (cwd, no_follow) = (libc::AT_FDCWD as u64, libc::AT_SYMLINK_NOFOLLOW as u64);
    let (file, change) = match c_long::from(call.data.nr) {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (caller.open_at(cwd, a, 0)?, Change::Mode(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (caller.open_at(cwd, a, 0)?, Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (caller.open_at(cwd, a, no_follow)?, Change::Owner(b, c)),
        libc::SYS_fchmod => (caller.descriptor(a)?, Change::Mode(b)),
        libc::SYS_fchmodat => (caller.open_at(a, b, 0)?, Change::Mode(c)),
        FCHMODAT2 => (caller.open_at(a, b, d)?, Change::Mode(c)),
        libc::SYS_fchown => (caller.descriptor(a)?, Change::Owner(b, c)),
        libc::SYS_fchownat => (caller.open_at(a, b, e)?, Change::Owner(c, d)),
        libc::SYS_utimensat if b == 0 => (caller.descriptor(a)?, Change::Times(c)),
        libc::SYS_utimensat => (caller.open_at(a, b, d)?, Change::Times(c)),
        _ => return Err(Errno::NOSYS),
    };

    let handle = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let place = handle.read_link().map_err(|_| Errno::PERM)?;
    // Pipes and files in memory have no place that could be outside.
    let nameless = place.is_relative() || rustix::fs::fstat(&file)?.st_nlink == 0;
    if !nameless && layout.access(&place) != Some(Access::Write) {
        return Err(Errno::PERM);
    }
    match change {
        Change::Mode(mode) => rustix::fs::chmod(&handle, Mode::from_raw_mode(mode as u32)),
        Change::Owner(user, group) => {
            let given = |id: u64| Some(id as u32).filter(|id| *id != u32::MAX);
            let (user, group) = (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
            rustix::fs::chownat(&file, "", user, group, AtFlags::EMPTY_PATH)
        }
        Change::Times(address) => {
            rustix::fs::utimensat(CWD, &handle, &caller.times(address)?, AtFlags::empty())
        }
    }
}

/// The calling thread's folder in `/proc`.
struct Caller(PathBuf);

impl Caller {
    fn descriptor(&self, fd: u64) -> Result<OwnedFd> {
        let name = match fd as i32 {
            libc::AT_FDCWD => "cwd".into(),
            fd => format!("fd/{fd}"),
        };
        let opened = rustix::fs::open(self.0.join(name), OFlags::PATH, Mode::empty());
        opened.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    fn open_at(&self, folder: u64, address: u64, flags: u64) -> Result<OwnedFd> {
        let flags = AtFlags::from_bits_retain(flags as u32);
        let path = self.path(address)?;
        if path.as_os_str().is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.descriptor(folder);
        }
        let mut how = OFlags::PATH;
        how.set(OFlags::NOFOLLOW, flags.contains(AtFlags::SYMLINK_NOFOLLOW));
        // libc changes an open file by this name, which here would mean the broker.
        match path.strip_prefix(Path::new("/proc/self")) {
            Ok(rest) => rustix::fs::open(self.0.join(rest), how, Mode::empty()),
            Err(_) if path.is_absolute() => rustix::fs::open(path, how, Mode::empty()),
            Err(_) => rustix::fs::openat(self.descriptor(folder)?, path, how, Mode::empty()),
        }
    }

    fn path(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = self.memory(address, libc::PATH_MAX as usize)?;
        let end = bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
        bytes.truncate(end);
        Ok(OsString::from_vec(bytes).into())
    }

    fn times(&self, address: u64) -> Result<Timestamps> {
        let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        if address == 0 {
            return Ok(Timestamps { last_access: now, last_modification: now });
        }
        let bytes = self.memory(address, 32)?;
        let (&[a, b, c, d], _) = bytes.as_chunks() else { return Err(Errno::FAULT) };
        let time = |seconds, nanoseconds| Timespec {
            tv_sec: i64::from_ne_bytes(seconds),
            tv_nsec: i64::from_ne_bytes(nanoseconds) as _,
        };
        Ok(Timestamps { last_access: time(a, b), last_modification: time(c, d) })
    }

    /// Fewer than `length` bytes where the mapping ends.
    fn memory(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let memory = File::open(self.0.join("mem")).map_err(|_| Errno::PERM)?;
        let mut bytes = vec![0; length];
        let count = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(count);
        Ok(bytes)
    }
}
