//! Decides the system calls that Landlock does not cover and real work needs.
//!
//! Landlock lets a command change the mode, owner and times of any file of its user. Seccomp
//! hands those calls here. The broker opens the file, checks where it really lies and changes it
//! through that descriptor, so a command gains nothing by swapping the path meanwhile.
//! Before Linux 6.12, signals come here too, and so does the work of [`Holes`] and [`Loopback`].

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use libc::{c_long, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{AtFlags, CWD, Gid, Mode, Uid};
use rustix::io::{Errno, Result};

use super::caller::{CallingThread, handle, place_of};
use super::holes::{self, Holes};
use super::loopback::{self, Loopback, SocketStep};
use super::tree;
use crate::layout::{Access, Layout};

const FCHMODAT2: c_long = 452;
/// Each waits in a thread of its own.
const MOST_CONNECTING: usize = 256;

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
pub(super) fn serve(
    listener: &Arc<OwnedFd>,
    layout: &Layout,
    mut holes: Option<Holes>,
    mut loopback: Loopback,
) {
    // The caller's umask is applied instead of the broker's.
    rustix::process::umask(Mode::empty());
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
        let go_ahead = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let outcome = if SIGNAL_CALLS.contains(&call.data.nr.into()) {
            // The kernel may go ahead, as the target is in a register and cannot change.
            check_signal(&call).map(|()| answer.flags = go_ahead)
        } else if holes::CALLS.contains(&call.data.nr.into()) {
            match holes.as_mut().and_then(|holes| holes.answer(&call)) {
                Some(Ok(Some(file))) => hand_over(listener, &call, file).map(|fd| answer.val = fd),
                Some(done) => done.map(drop),
                None => {
                    answer.flags = go_ahead;
                    Ok(())
                }
            }
        } else if loopback::CALLS.contains(&call.data.nr.into()) {
            match loopback.answer(&call) {
                Ok(SocketStep::Give(socket, closes_at_exec)) => {
                    hand_over(listener, &call, (socket, closes_at_exec)).map(|fd| answer.val = fd)
                }
                Ok(SocketStep::GoAhead) => {
                    answer.flags = go_ahead;
                    Ok(())
                }
                Ok(SocketStep::Connect(_)) if Arc::strong_count(listener) > MOST_CONNECTING => {
                    Err(Errno::AGAIN)
                }
                Ok(SocketStep::Connect(connect)) => {
                    let listener = listener.clone();
                    let finish = move || send(&listener, answer, connect());
                    match std::thread::Builder::new().spawn(finish) {
                        Ok(_) => continue,
                        Err(_) => Err(Errno::AGAIN),
                    }
                }
                Ok(SocketStep::Done) => Ok(()),
                Err(errno) => Err(errno),
            }
        } else {
            change_file(&call, layout)
        };
        send(listener, answer, outcome);
    }
}

#[expect(unsafe_code)]
fn send(listener: &OwnedFd, mut answer: seccomp_notif_resp, outcome: Result<()>) {
    answer.error = outcome.err().map_or(0, |errno| -errno.raw_os_error());
    // SAFETY: this request reads one `seccomp_notif_resp`. It fails if the caller is gone.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
}

/// Gives the caller a copy of the descriptor, and returns its number there.
#[expect(unsafe_code)]
fn hand_over(
    listener: &OwnedFd,
    call: &seccomp_notif,
    (file, closes_at_exec): (OwnedFd, bool),
) -> Result<i64> {
    let mut request = seccomp_notif_addfd {
        id: call.id,
        flags: 0,
        srcfd: file.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: if closes_at_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
    };
    // SAFETY: this request reads one `seccomp_notif_addfd`.
    let fd = unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw mut request)
    };
    if fd < 0 { Err(Errno::MFILE) } else { Ok(fd.into()) }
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
    let caller = CallingThread::of(call);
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

    let (handle, place) = (handle(&file), place_of(&file)?);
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
