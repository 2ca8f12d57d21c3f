//! How a supervisor inside bubblewrap tells that its sandbox is as good as a new one.
//!
//! It repairs nothing. On any difference or doubt it exits, and the caller starts a new sandbox.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, makedev};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process_group};
use rustix::thread::{CpuSet, sched_getaffinity};
use volery_spec::Network;

use crate::bubblewrap_setup::{MountPoint, SCRATCH};
use crate::layout::TMP;

/// System V objects, and what a command can set for the supervisor and so for its later children.
const REPORTS: [&str; 6] = [
    "/proc/sysvipc/shm",
    "/proc/sysvipc/sem",
    "/proc/sysvipc/msg",
    "/proc/self/limits",
    "/proc/self/oom_score_adj",
    "/proc/self/coredump_filter",
];
/// A connection holds its port for a minute after it is closed, so any packet counts.
const PRIVATE_NETWORK: [&str; 2] = ["/proc/net/dev", "/proc/net/unix"];
const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// The sandbox before its first command.
pub(crate) struct Baseline {
    mount_table: Vec<u8>,
    reports: Vec<(&'static str, Result<Vec<u8>, io::ErrorKind>)>,
    entries: Vec<(PathBuf, EntryStamp)>,
    scheduling: Scheduling,
}

impl Baseline {
    pub(crate) fn take(network: Network, points: &[MountPoint]) -> io::Result<Self> {
        let mut entries = Vec::new();
        // A `/tmp` that is mounted from outside is meant to keep its files.
        let tmp = Some(TMP).filter(|tmp| points.iter().all(|point| point.target != **tmp));
        for folder in SCRATCH.into_iter().chain(tmp).map(Path::new) {
            if let Ok(metadata) = folder.symlink_metadata() {
                list(folder, metadata.dev(), &mut entries)?;
            }
        }
        let private = PRIVATE_NETWORK.into_iter().filter(|_| network == Network::Off);
        let reports = REPORTS.into_iter().chain(private).map(|path| (path, report(path)));
        Ok(Self {
            mount_table: fs::read(MOUNT_TABLE)?,
            reports: reports.collect(),
            entries,
            scheduling: Scheduling::own()?,
        })
    }

    /// Whether the commands so far have left nothing behind.
    pub(crate) fn is_clean(&self) -> bool {
        // Group 1 means every process but the first, which is this one.
        test_kill_process_group(Pid::INIT) == Err(Errno::SRCH)
            && self
                .entries
                .iter()
                .all(|(path, was)| EntryStamp::of(path).is_ok_and(|it| it == *was))
            && self.reports.iter().all(|(path, was)| report(path) == *was)
            && Scheduling::own().is_ok_and(|it| it == self.scheduling)
    }

    /// Whether the sandbox still has exactly these mounts. Linux drops a mount whose file is
    /// removed outside, and the next file of that name may well get the same inode number.
    pub(crate) fn has_mounts(&self, points: &[MountPoint]) -> bool {
        fs::read(MOUNT_TABLE).is_ok_and(|table| table == self.mount_table)
            && points.iter().all(is_mounted)
    }
}

fn is_mounted(point: &MountPoint) -> bool {
    let found = rustix::fs::statx(CWD, &point.target, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO);
    found.is_ok_and(|found| {
        let identity = (makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino);
        found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
            && (point.is_mask || point.identity == Some(identity))
    })
}

/// A kernel that lacks a feature also lacks its report.
fn report(path: &str) -> Result<Vec<u8>, io::ErrorKind> {
    fs::read(path).map_err(|error| error.kind())
}

/// Adds `path` and all below it that is on this device.
fn list(path: &Path, device: u64, entries: &mut Vec<(PathBuf, EntryStamp)>) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if metadata.dev() != device {
        return Ok(());
    }
    entries.push((path.into(), EntryStamp::of(path)?));
    if metadata.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| list(&entry?.path(), device, entries))?;
    }
    Ok(())
}

/// Has no times, because every call makes and removes a folder in `/dev/shm`.
#[derive(PartialEq)]
struct EntryStamp {
    inode: u64,
    mode: u32,
    /// In these file systems, a folder's size counts its entries.
    size: u64,
    attribute_bytes: Result<usize, Errno>,
}

impl EntryStamp {
    fn of(path: &Path) -> io::Result<Self> {
        let found = path.symlink_metadata()?;
        let attribute_bytes = rustix::fs::llistxattr(path, &mut [0_u8; 0]);
        Ok(Self { inode: found.ino(), mode: found.mode(), size: found.size(), attribute_bytes })
    }
}

#[derive(PartialEq)]
struct Scheduling {
    /// The kernel's `sched_attr`: policy, niceness and utilisation limits.
    attributes: [u64; 7],
    io_priority: libc::c_long,
    processors: CpuSet,
}

impl Scheduling {
    #[expect(unsafe_code)]
    fn own() -> io::Result<Self> {
        const IOPRIO_WHO_PROCESS: libc::c_int = 1;
        let mut attributes = [0_u64; 7];
        let size = size_of_val(&attributes);
        // SAFETY: the first call writes at most `size` bytes, and the second touches no memory.
        let (status, io_priority) = unsafe {
            (
                libc::syscall(libc::SYS_sched_getattr, 0, attributes.as_mut_ptr(), size, 0),
                libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0),
            )
        };
        if status < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { attributes, io_priority, processors: sched_getaffinity(None)? })
    }
}
