//! A cgroup for one supervisor and its commands.
//!
//! The supervisor is inside, because moving a process can take longer than a whole call. It runs one
//! command at a time, and the kernel kills every process of that command before it.

mod hierarchy;
mod sweeper;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::SystemTime;

use self::hierarchy::{CgroupVersion, Hierarchy};
pub(crate) use self::sweeper::{CGROUP_SWEEPER, run_cgroup_sweeper};
use crate::bounds::Bounds;
use crate::exceeded::Exceeded;

/// This variable tells a supervisor that the kernel holds its bounds on memory and processes.
pub(crate) const IN_CGROUP: &str = "VOLERY_IN_CGROUP";

/// A name goes on with the second at which the cgroup was made, and a random part.
const PREFIX: &str = "volery-command-";
/// For bubblewrap's own process, and the supervisor's threads.
const OWN_TASKS: u32 = 4;

static HIERARCHY: LazyLock<Option<Hierarchy>> = LazyLock::new(|| {
    let found = Hierarchy::find()?;
    remove_abandoned(&found);
    can_enter(&found).then_some(found)
});

/// Once it is dropped, the cgroup goes with its last process.
pub(crate) struct Cgroup {
    hierarchy: &'static Hierarchy,
    folders: Vec<PathBuf>,
    bounds: Bounds,
    oom_kills: u64,
    refused_forks: u64,
}

impl Cgroup {
    /// Has the program start in a new cgroup, if the machine gives one.
    pub fn around(program: &mut Command, bounds: Bounds) -> Option<Self> {
        let hierarchy = HIERARCHY.as_ref()?;
        let folders = fresh_folders(hierarchy);
        let cgroup = Self { hierarchy, folders, bounds, oom_kills: 0, refused_forks: 0 };
        let entrances = make(hierarchy, &cgroup.folders).ok()?;
        cgroup.set_limits().ok()?;
        enter(program, entrances);
        Some(cgroup)
    }

    /// `None` if the machine gives no cgroup.
    pub fn kind() -> Option<&'static str> {
        HIERARCHY.as_ref().map(|it| match it.version {
            CgroupVersion::V1 => "cgroup v1",
            CgroupVersion::V2 => "cgroup v2",
        })
    }

    /// The bound that was hit since the last call, if any.
    pub fn take_exceeded(&mut self) -> Option<Exceeded> {
        let events = match self.hierarchy.version {
            CgroupVersion::V1 => "memory.oom_control",
            CgroupVersion::V2 => "memory.events",
        };
        let (kills, forks) = (self.count(events, "oom_kill "), self.count("pids.events", "max "));
        let has_killed = std::mem::replace(&mut self.oom_kills, kills) < kills;
        let has_refused = std::mem::replace(&mut self.refused_forks, forks) < forks;
        let memory = self.bounds.memory_mb.filter(|_| has_killed).map(|mb| Exceeded::Memory { mb });
        memory.or(self.bounds.pids.filter(|_| has_refused).map(|most| Exceeded::Processes { most }))
    }

    fn set_limits(&self) -> io::Result<()> {
        let set = |name, value: u64| fs::write(self.file(name), value.to_string());
        if let Some(bytes) = self.bounds.memory_mb.map(|mb| u64::from(mb) << 20) {
            // As much again may be swapped out, for the sake of small machines.
            let (memory, swap, with_swap) = match self.hierarchy.version {
                CgroupVersion::V1 => {
                    ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", 2 * bytes)
                }
                CgroupVersion::V2 => ("memory.max", "memory.swap.max", bytes),
            };
            set(memory, bytes)?;
            // Not every kernel accounts for swap.
            let _ = set(swap, with_swap);
        }
        // The kernel refuses a number above the most process ids that it can have.
        let tasks = self.bounds.pids.map(|most| most.saturating_add(OWN_TASKS).min(1 << 22));
        tasks.map_or(Ok(()), |tasks| set("pids.max", tasks.into()))
    }

    fn count(&self, file: &str, key: &str) -> u64 {
        let report = fs::read_to_string(self.file(file)).unwrap_or_default();
        report.lines().find_map(|line| line.strip_prefix(key)?.parse().ok()).unwrap_or_default()
    }

    fn file(&self, name: &str) -> PathBuf {
        let place = if name.starts_with("pids") { self.folders.len() - 1 } else { 0 };
        self.folders[place].join(name)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.folders.iter().for_each(|folder| self.hierarchy.sweeper.remove(folder));
    }
}

fn fresh_folders(hierarchy: &Hierarchy) -> Vec<PathBuf> {
    let name = format!("{PREFIX}{}-{:016x}", seconds_now(), fastrand::u64(..));
    hierarchy.parents.iter().map(|parent| parent.join(&name)).collect()
}

/// Returns the files through which a process enters.
fn make(hierarchy: &Hierarchy, folders: &[PathBuf]) -> io::Result<Vec<File>> {
    // Moving one thread takes no lock of the whole machine's, but only version 1 allows it.
    let entrance = if hierarchy.version == CgroupVersion::V1 { "tasks" } else { "cgroup.procs" };
    let make = |folder: &PathBuf| {
        hierarchy.sweeper.expect(folder)?;
        fs::create_dir(folder)?;
        File::options().write(true).open(folder.join(entrance))
    };
    folders.iter().map(make).collect()
}

#[expect(unsafe_code)]
fn enter(program: &mut Command, entrances: Vec<File>) {
    let enter = move || entrances.iter().try_for_each(|mut file| file.write_all(b"0"));
    // SAFETY: the closure only makes system calls, on descriptors that it owns.
    unsafe { program.pre_exec(enter) };
}

/// The right to make a cgroup is not yet the right to move a process there.
fn can_enter(hierarchy: &Hierarchy) -> bool {
    let (folders, mut trial) = (fresh_folders(hierarchy), Command::new("/bin/sh"));
    let status = make(hierarchy, &folders).and_then(|entrances| {
        enter(trial.args(["-c", ":"]).env_clear(), entrances);
        trial.status()
    });
    for folder in folders {
        let _ = fs::remove_dir(&folder);
        hierarchy.sweeper.remove(&folder);
    }
    status.is_ok_and(|status| status.success())
}

/// Removes those of a process that was killed together with its sweeper. The kernel refuses to remove
/// one that is in use, and each is in use within a moment of being made.
fn remove_abandoned(hierarchy: &Hierarchy) {
    let entries = hierarchy.parents.iter().flat_map(fs::read_dir).flatten().flatten();
    for entry in entries {
        let name = entry.file_name();
        let made = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
        if made.and_then(|it| it.parse().ok()).is_some_and(|it| seconds_now().abs_diff(it) > 60) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
