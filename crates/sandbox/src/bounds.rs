//! The bounds on a command's memory, processes and temporary space, and how often a watcher looks.
//!
//! A cgroup holds memory and processes where Volery can make one (`cgroup/`), and elsewhere the
//! supervisor watches them (`linux/usage.rs`). No disk offers a quota to an ordinary user, so the
//! temporary folder is always watched (`temp_watch.rs`).

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use volery_spec::CommandLimits;

/// Leaves the rest of the machine a quarter of its memory.
static USUAL_MEMORY_MB: LazyLock<u32> = LazyLock::new(|| {
    let report = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let total = report.lines().find_map(|line| line.strip_prefix("MemTotal:"));
    let kib = total.and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok());
    kib.map_or(0, |kib| megabytes((kib << 10) / 4 * 3).max(CommandLimits::LEAST_MEMORY_MB))
});

/// Test runners start a worker for each core, and a browser or a JVM has hundreds of threads.
static USUAL_PIDS: LazyLock<u32> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    u32::try_from(cores * 512).unwrap_or(u32::MAX).max(CommandLimits::LEAST_PIDS)
});

/// The bounds of one command with all that it starts. `None` is no bound.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub memory_mb: Option<u32>,
    pub pids: Option<u32>,
    /// For a sandbox's own file systems in memory, together.
    pub tmpfs_mb: Option<u32>,
}

impl Bounds {
    pub fn of(limits: CommandLimits) -> Self {
        let memory_mb = bound(limits.memory_mb, || *USUAL_MEMORY_MB);
        // Killing a process frees none of it, so it must leave room for the processes.
        let half = memory_mb.map(|mb| mb.div_ceil(2));
        let tmpfs_mb = half.into_iter().chain(bound(limits.temp_mb, || 0)).min();
        Self { memory_mb, pids: bound(limits.pids, || *USUAL_PIDS), tmpfs_mb }
    }
}

/// The bound of a temporary folder. Unless it is written, it is a tenth of the folder's disk.
pub(crate) fn temp_mb(limits: CommandLimits, folder: &Path) -> Option<u32> {
    bound(limits.temp_mb, || {
        let bytes = rustix::fs::statvfs(folder).map(|it| it.f_blocks.saturating_mul(it.f_frsize));
        megabytes(bytes.unwrap_or_default() / 10).max(CommandLimits::LEAST_TEMP_MB)
    })
}

fn bound(written: Option<u32>, usual: impl FnOnce() -> u32) -> Option<u32> {
    Some(written.unwrap_or_else(usual)).filter(|most| *most > 0)
}

fn megabytes(bytes: u64) -> u32 {
    u32::try_from(bytes >> 20).unwrap_or(u32::MAX)
}

/// When a watcher looks next. Most commands have ended before its first look.
pub(crate) struct Pace {
    pub due: Instant,
    pause: Duration,
    longest: Duration,
}

impl Pace {
    const FIRST: Duration = Duration::from_millis(20);
    /// A pause is at least this many times as long as the look before it.
    const REST: u32 = 20;

    pub fn up_to(longest: Duration) -> Self {
        Self { due: Instant::now() + Self::FIRST, pause: Self::FIRST, longest }
    }

    /// Notes a look that has just ended. On a machine that a hog has stalled, any look is slow, so
    /// only its time on a processor counts.
    pub fn looked(&mut self, cost: Duration) {
        self.pause = (self.pause * 2).min(self.longest);
        self.due = Instant::now() + self.pause.max(cost * Self::REST);
    }

    /// Does the work, and says how long this thread spent on it.
    pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
        let spent = || {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
            Duration::try_from(time).unwrap_or_default()
        };
        let before = spent();
        (work(), spent().saturating_sub(before))
    }
}
