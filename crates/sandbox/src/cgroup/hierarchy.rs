//! Finds where this process may make cgroups that bound both memory and processes.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::Access;

use super::sweeper::{CGROUP_SWEEPER, CgroupSweeper};
use crate::helper::installed_executable;
use crate::machine::system_program;

const MOUNT: &str = "/sys/fs/cgroup";
/// In version 2, a cgroup that hands controllers down can hold no process itself. Those move here.
const LEAF: &str = "volery";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CgroupVersion {
    V1,
    V2,
}

pub(super) struct Hierarchy {
    pub version: CgroupVersion,
    /// The cgroups below which ours are made: that for memory first, and that for processes last.
    pub parents: Vec<PathBuf>,
    pub sweeper: CgroupSweeper,
}

impl Hierarchy {
    pub fn find() -> Option<Self> {
        let sweeper = || {
            let mut command = CGROUP_SWEEPER.command().ok()?;
            command.env_clear();
            CgroupSweeper::start(command).ok()
        };
        if let (Some(memory), Some(pids)) = (cgroup_of("self", "memory"), cgroup_of("self", "pids"))
        {
            let parents = vec![memory, pids];
            let sweeper = parents.iter().all(|it| is_writable(it)).then(sweeper)??;
            return Some(Self { version: CgroupVersion::V1, parents, sweeper });
        }
        let own = cgroup_of("self", "").filter(|own| has_both(&own.join("cgroup.controllers")));
        let own = own.map(|own| if own.ends_with(LEAF) { own.with_file_name("") } else { own });
        let (parent, sweeper) = match own.filter(|own| is_ours(own) && hand_down(own).is_ok()) {
            Some(own) => (own, sweeper()?),
            None => scope_from_systemd()?,
        };
        Some(Self { version: CgroupVersion::V2, parents: vec![parent], sweeper })
    }
}

/// The sweeper runs in a scope that systemd delegates, and that systemd removes when it has ended.
/// This process stays where it is, since its session may be what keeps it alive.
fn scope_from_systemd() -> Option<(PathBuf, CgroupSweeper)> {
    let is_root = rustix::process::geteuid().is_root();
    // A user can move a process only within the cgroups of their own service manager.
    let can_enter = is_root || cgroup_of("self", "")?.to_str()?.contains("/user@");
    if !(can_enter && Path::new("/run/systemd/system").exists()) {
        return None;
    }
    let mut command = Command::new(system_program("systemd-run")?);
    let bus = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
    command.env_clear().envs(bus.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.args((!is_root).then_some("--user"));
    command.args(["--scope", "--quiet", "--collect", "--property=Delegate=yes", "--"]);
    command.arg(installed_executable().ok()?).args(CGROUP_SWEEPER.args().ok()?);
    let sweeper = CgroupSweeper::start(command).ok()?;
    let scope = cgroup_of(&sweeper.started().ok()?.to_string(), "")?;
    let is_new = Some(&scope) != cgroup_of("self", "").as_ref();
    (is_new && has_both(&scope.join("cgroup.controllers")) && hand_down(&scope).is_ok())
        .then_some((scope, sweeper))
}

/// The folder of a process's cgroup. Version 2 has no controller's name.
fn cgroup_of(process: &str, controller: &str) -> Option<PathBuf> {
    let listed = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    let path = listed.lines().find_map(|line| {
        let (name, path) = line.split_once(':')?.1.split_once(":/")?;
        (name == controller).then_some(path)
    })?;
    Some(Path::new(MOUNT).join(controller).join(path))
}

/// Whether it was delegated, or hands the controllers down already. Root could write to any cgroup,
/// but must leave those that a service manager runs as they are.
fn is_ours(cgroup: &Path) -> bool {
    let is_delegated = rustix::fs::getxattr(cgroup, "user.delegate", &mut [0_u8; 1]).is_ok();
    is_writable(cgroup) && (is_delegated || has_both(&cgroup.join("cgroup.subtree_control")))
}

fn hand_down(cgroup: &Path) -> io::Result<()> {
    let (control, leaf) = (cgroup.join("cgroup.subtree_control"), cgroup.join(LEAF));
    if has_both(&control) {
        return Ok(());
    }
    fs::create_dir_all(&leaf)?;
    for process in fs::read_to_string(cgroup.join("cgroup.procs"))?.lines() {
        // It may have ended. If it has not, the next step fails.
        let _ = fs::write(leaf.join("cgroup.procs"), process);
    }
    fs::write(control, "+memory +pids")
}

fn has_both(controllers: &Path) -> bool {
    let listed = fs::read_to_string(controllers).unwrap_or_default();
    ["memory", "pids"].iter().all(|name| listed.split_whitespace().any(|it| it == *name))
}

fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, Access::WRITE_OK).is_ok()
}
