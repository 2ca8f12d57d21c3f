//! What `volery doctor` says about the bounds.

use volery_spec::CommandLimits;

use crate::backend::HealthCheck;
use crate::bounds::Bounds;
use crate::cgroup::Cgroup;

/// For a sandbox on this machine.
pub(crate) fn memory_and_processes(limits: CommandLimits) -> [HealthCheck; 2] {
    let Bounds { memory_mb, pids, .. } = Bounds::of(limits);
    let check = |subject, most: Option<u32>, unit, without_cgroup| {
        let means = Cgroup::kind().unwrap_or(without_cgroup);
        let bounded = most.map(|most| format!("{most}{unit} for each command, by {means}"));
        HealthCheck::ok(subject, bounded.unwrap_or_else(|| "no limit".into()))
    };
    let watching = "watching, as there is no cgroup to use";
    // The kernel does not apply that limit to root.
    let counting =
        if rustix::process::geteuid().is_root() { watching } else { "watching and RLIMIT_NPROC" };
    [check("memory", memory_mb, " MiB", watching), check("processes", pids, "", counting)]
}

pub(crate) fn temporary_space(limits: CommandLimits) -> HealthCheck {
    let detail = match limits.temp_mb {
        Some(0) => "no limit".into(),
        Some(mb) => format!("{mb} MiB for each agent, by watching"),
        None => "a tenth of the disk for each agent, by watching".into(),
    };
    HealthCheck::ok("temporary space", detail)
}
