//! The supervisor's own watch on the bounds that no cgroup holds.
//!
//! No rlimit serves for memory: each counts one process, and counts the address space that Node, the
//! JVM and sanitizers reserve and never use.

use std::cmp::Reverse;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use super::tree::{ProcessStat, descendants};
use crate::bounds::{Bounds, Pace};
use crate::cgroup::IN_CGROUP;
use crate::exceeded::Exceeded;
use crate::job::{Exec, Job};

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct UsageWatch {
    bounds: Bounds,
    tmpfs: Vec<String>,
    pace: Pace,
    exceeded: Option<Exceeded>,
}

impl UsageWatch {
    /// `None` if there is nothing to watch.
    pub(crate) fn of(job: &Job) -> Option<Self> {
        let Exec::Shell(exec) = &job.exec else { return None };
        let mut bounds = unheld(exec.bounds?);
        let tmpfs = exec.tmpfs.clone();
        bounds.tmpfs_mb.take_if(|_| tmpfs.is_empty());
        let watch = Self { bounds, tmpfs, pace: Pace::up_to(LONGEST_PAUSE), exceeded: None };
        bounds.memory_mb.or(bounds.pids).or(bounds.tmpfs_mb).map(|_| watch)
    }

    pub(crate) fn due(&self) -> Instant {
        self.pace.due
    }

    /// Looks if that is due, and returns whether the command must end.
    pub(crate) fn must_end(&mut self) -> bool {
        if Instant::now() < self.pace.due {
            return false;
        }
        let (fatal, cost) = Pace::timed(|| self.check_processes().or_else(|| self.check_tmpfs()));
        self.pace.looked(cost);
        self.exceeded = fatal.or(self.exceeded);
        fatal.is_some()
    }

    /// Called when the command has ended.
    pub(crate) fn exceeded(self) -> Option<Exceeded> {
        self.exceeded.or_else(|| self.check_tmpfs())
    }

    fn check_processes(&mut self) -> Option<Exceeded> {
        self.bounds.memory_mb.or(self.bounds.pids)?;
        let processes = descendants();
        let tasks: u64 = processes.iter().map(|process| process.threads).sum();
        if let Some(most) = self.bounds.pids.filter(|most| tasks > u64::from(*most)) {
            return Some(Exceeded::Processes { most });
        }
        let mb = self.bounds.memory_mb?;
        if kill_largest(&processes, u64::from(mb) << 20) {
            self.exceeded = Some(Exceeded::Memory { mb });
        }
        None
    }

    fn check_tmpfs(&self) -> Option<Exceeded> {
        let mb = self.bounds.tmpfs_mb?;
        let used = |folder: &str| {
            let found = rustix::fs::statvfs(folder).ok()?;
            Some(found.f_blocks.saturating_sub(found.f_bfree) * found.f_frsize)
        };
        let bytes: u64 = self.tmpfs.iter().filter_map(|folder| used(folder)).sum();
        (bytes > u64::from(mb) << 20).then_some(Exceeded::Tmpfs { mb })
    }
}

/// Stops a fork bomb between two looks. `RLIMIT_NPROC` may count all of the user's processes, so it
/// leaves room for every one on the machine, and enough more that the watch sees the bound passed.
#[expect(unsafe_code)]
pub(crate) fn cap_processes(command: &mut Command, bounds: Option<Bounds>) {
    let Some(most) = bounds.and_then(|bounds| unheld(bounds).pids) else { return };
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let running = load.split(['/', ' ']).nth(4).and_then(|count| count.parse::<u64>().ok());
    let Some(cap) = running.map(|running| running + 2 * u64::from(most)) else { return };
    let lowered = |own: Option<u64>| Some(own.map_or(cap, |own| own.min(cap)));
    let Rlimit { current, maximum } = getrlimit(Resource::Nproc);
    let limit = Rlimit { current: lowered(current), maximum: lowered(maximum) };
    // SAFETY: the closure only makes a system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nproc, limit)?)) };
}

fn unheld(bounds: Bounds) -> Bounds {
    match std::env::var_os(IN_CGROUP) {
        Some(_) => Bounds { memory_mb: None, pids: None, ..bounds },
        None => bounds,
    }
}

/// Does as the kernel would in a cgroup, so a coding CLI outlives a command of its own that is too
/// large. Returns whether it killed any.
fn kill_largest(processes: &[ProcessStat], most_bytes: u64) -> bool {
    let page = rustix::param::page_size() as u64;
    if processes.iter().map(|process| process.pages * page).sum::<u64>() <= most_bytes {
        return false;
    }
    let sized = processes.iter().map(|it| (own_bytes(it.id).unwrap_or(it.pages * page), it.id));
    let mut sized: Vec<_> = sized.collect();
    sized.sort_unstable_by_key(|(bytes, _)| Reverse(*bytes));
    let total: u64 = sized.iter().map(|(bytes, _)| bytes).sum();
    let mut excess = total.saturating_sub(most_bytes);
    for (bytes, id) in sized {
        let Some(id) = Pid::from_raw(id).filter(|_| excess > 0) else { break };
        let _ = kill_process(id, Signal::KILL);
        excess = excess.saturating_sub(bytes);
    }
    total > most_bytes
}

/// Its share of the memory that no file on a disk backs. That takes long to work out, but the
/// resident size counts mapped files, and counts a page once for each fork that has it.
fn own_bytes(id: i32) -> Option<u64> {
    let report = match fs::read_to_string(format!("/proc/{id}/smaps_rollup")) {
        Ok(report) => report,
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return None,
        // It has ended since it was listed.
        Err(_) => return Some(0),
    };
    let kib = |key: &str| {
        let value = report.lines().find_map(|line| line.strip_prefix(key))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    Some((kib("Pss_Anon:")? + kib("Pss_Shmem:")?) << 10)
}
