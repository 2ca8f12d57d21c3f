//! The processes below this one. A supervisor adopts orphans, so `setsid` does not hide any.

use std::collections::HashMap;

use rustix::process::{Pid, Signal, getpid, kill_process_group};

#[derive(Clone, Copy)]
pub(super) struct ProcessStat {
    pub(super) id: i32,
    pub(super) group: i32,
    parent: i32,
    pub(super) threads: u64,
    /// Its resident size.
    pub(super) pages: u64,
}

/// Sends the signal once to every descendant.
pub(crate) fn signal_tree(_leader: Pid, signal: Signal) {
    // Whole groups, because the kernel then includes a child that is being forked. They hold
    // only descendants, as the command began a session of its own.
    let mut groups: Vec<_> = descendants().iter().map(|process| process.group).collect();
    groups.sort_unstable();
    groups.dedup();
    // Group 1 would mean every process.
    for group in groups.into_iter().filter(|group| *group > 1).filter_map(Pid::from_raw) {
        let _ = kill_process_group(group, signal);
    }
}

pub(super) fn descendants() -> Vec<ProcessStat> {
    let mut children = HashMap::<_, Vec<_>>::new();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = Vec::new();
    let mut parents = vec![getpid().as_raw_pid()];
    while let Some(parent) = parents.pop() {
        let below = children.remove(&parent).unwrap_or_default();
        parents.extend(below.iter().map(|process| process.id));
        found.extend(below);
    }
    found
}

/// Whether this process or thread is a descendant. `None` if it does not exist.
pub(super) fn is_descendant(id: i32) -> Option<bool> {
    let own = getpid().as_raw_pid();
    let mut line = std::iter::successors(Some(read(id)?), |process| read(process.parent));
    Some(line.any(|process| process.parent == own))
}

fn read(id: i32) -> Option<ProcessStat> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    // The name before these fields may hold any byte, a bracket too.
    let fields = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(fields).ok()?.split_whitespace().skip(1);
    let (parent, group) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (threads, pages) = (fields.nth(14)?.parse().ok()?, fields.nth(3)?.parse().ok()?);
    Some(ProcessStat { id, group, parent, threads, pages })
}
