//! Reads the arguments of a system call that waits for the broker.

use std::ffi::OsString;
use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::seccomp_notif;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// A name that leads to this very file, whatever is renamed meanwhile.
pub(super) fn handle(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where the file really lies.
pub(super) fn place_of(file: &OwnedFd) -> Result<PathBuf> {
    handle(file).read_link().map_err(|_| Errno::PERM)
}

/// The calling thread's folder in `/proc`.
pub(super) struct CallingThread(PathBuf);

impl CallingThread {
    pub fn of(call: &seccomp_notif) -> Self {
        Self(format!("/proc/{}", call.pid).into())
    }

    /// The mode that was asked for, less the caller's umask.
    pub fn mode(&self, asked: u64) -> Option<Mode> {
        let umask = u32::from_str_radix(&self.status("Umask:")?, 8).ok()?;
        Some(Mode::from_raw_mode(asked as u32 & 0o7777 & !umask))
    }

    fn status(&self, label: &str) -> Option<String> {
        let status = std::fs::read(self.0.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| Some(line.strip_prefix(label)?.trim().into()))
    }

    pub fn descriptor(&self, fd: u64) -> Result<OwnedFd> {
        let name = match fd as i32 {
            libc::AT_FDCWD => "cwd".into(),
            fd => format!("fd/{fd}"),
        };
        let opened = rustix::fs::open(self.0.join(name), OFlags::PATH, Mode::empty());
        opened.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// The open file itself, which a socket's name in `/proc` does not lead to.
    pub fn duplicate(&self, fd: u64) -> Result<OwnedFd> {
        let process = self.status("Tgid:").and_then(|id| Pid::from_raw(id.parse().ok()?));
        let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        pidfd_getfd(process, fd as i32, PidfdGetfdFlags::empty())
    }

    /// Reads a `sockaddr_in` or a `sockaddr_in6`, less the latter's flow and device.
    pub fn address(&self, address: u64, length: u64) -> Result<SocketAddr> {
        let bytes = self.memory(address, (length as u32 as usize).min(24))?;
        let (&[family, port], _) = bytes.get(..4).ok_or(Errno::INVAL)?.as_chunks() else {
            return Err(Errno::INVAL);
        };
        let ip = match i32::from(u16::from_ne_bytes(family)) {
            libc::AF_INET => bytes[4..].first_chunk::<4>().map(|it| IpAddr::from(*it)),
            libc::AF_INET6 if bytes.len() == 24 => bytes.last_chunk::<16>().map(|it| (*it).into()),
            _ => return Err(Errno::AFNOSUPPORT),
        };
        Ok(SocketAddr::new(ip.ok_or(Errno::INVAL)?, u16::from_be_bytes(port)))
    }

    pub fn open_at(&self, folder: u64, address: u64, flags: u64) -> Result<OwnedFd> {
        let flags = AtFlags::from_bits_retain(flags as u32);
        let path = self.path(address)?;
        if path.as_os_str().is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.descriptor(folder);
        }
        let mut how = OFlags::empty();
        how.set(OFlags::NOFOLLOW, flags.contains(AtFlags::SYMLINK_NOFOLLOW));
        self.open_path(folder, &path, how)
    }

    /// Opens the path as the caller would resolve it, with `O_PATH`.
    pub fn open_path(&self, folder: u64, path: &Path, how: OFlags) -> Result<OwnedFd> {
        let how = how | OFlags::PATH;
        // libc changes an open file by this name, which here would mean the broker.
        match path.strip_prefix(Path::new("/proc/self")) {
            Ok(rest) => rustix::fs::open(self.0.join(rest), how, Mode::empty()),
            Err(_) if path.is_absolute() => rustix::fs::open(path, how, Mode::empty()),
            Err(_) => rustix::fs::openat(self.descriptor(folder)?, path, how, Mode::empty()),
        }
    }

    pub fn path(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = self.memory(address, libc::PATH_MAX as usize)?;
        let end = bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
        bytes.truncate(end);
        Ok(OsString::from_vec(bytes).into())
    }

    pub fn times(&self, address: u64) -> Result<Timestamps> {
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

    /// Reads the caller's memory. Returns fewer than `length` bytes where the mapping ends.
    fn memory(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let memory = File::open(self.0.join("mem")).map_err(|_| Errno::PERM)?;
        let mut bytes = vec![0; length];
        let count = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(count);
        Ok(bytes)
    }
}
