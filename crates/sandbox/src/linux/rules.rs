//! Turns a layout into Landlock rules.
//!
//! Landlock only grants, and a grant covers all below it. So a folder with something hidden or
//! read-only inside is granted entry by entry.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::OFlags;
use volery_fs::open_exact;
use volery_spec::Network;

use super::holes::Holes;
use crate::layout::{Access, Layout};

/// The first ABI that covers truncation (Linux 6.2).
pub(super) const ABI_TRUNCATE: i32 = 3;
/// The first that covers binding and connecting TCP sockets (Linux 6.7).
pub(super) const ABI_TCP: i32 = 4;
/// The first that keeps signals and abstract sockets inside the sandbox (Linux 6.12).
pub(super) const ABI_SCOPES: i32 = 6;
/// The first that covers connecting to a Unix socket by its path.
pub(super) const ABI_UNIX_PATHS: i32 = 9;

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const SHARED_MEMORY: &str = "/dev/shm";

/// The kernel's Landlock version, or 0.
#[expect(unsafe_code)]
pub(crate) fn landlock_abi() -> i32 {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory and makes nothing.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    i32::try_from(version.max(0)).unwrap_or_default()
}

/// Rules that only shut out abstract sockets outside the sandbox.
pub(super) fn abstract_sockets_only() -> io::Result<RulesetCreated> {
    let ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket);
    ruleset.and_then(Ruleset::create).map_err(io::Error::other)
}

pub(super) fn for_layout(
    layout: &Layout,
    holes: Option<&Holes>,
    network: Network,
    version: i32,
) -> io::Result<RulesetCreated> {
    let abi = ABI::from(version);
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi));
    if version >= ABI_TCP && network == Network::Off {
        // No port is granted, so only the broker can do either.
        let tcp = AccessNet::BindTcp | AccessNet::ConnectTcp;
        ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(tcp));
    }
    if version >= ABI_SCOPES {
        ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::from_all(abi)));
    }
    let ruleset = ruleset.and_then(Ruleset::create).map_err(io::Error::other)?;
    let hidden = layout.rules.iter().filter(|rule| rule.access == Access::Hidden);
    let mut grants = Grants { ruleset, abi, hidden: hidden.map(|rule| &*rule.path).collect() };
    for folder in &layout.listable {
        grants.add(folder, AccessFs::ReadDir.into())?;
    }

    for rule in &layout.rules {
        match (rule.access, layout.access(&rule.path)) {
            (_, Some(Access::Hidden)) | (Access::Hidden | Access::Protected, _) => {}
            (Access::Read, _) => grants.read(&rule.path)?,
            (Access::Write, _) => grants.write(&rule.path, holes.map_or(&[], |it| &it.paths))?,
        }
    }
    for (spare, _) in holes.iter().flat_map(|it| &it.spares) {
        grants.write(spare, &[])?;
    }
    // Landlock itself closes the memory, environment and descriptors of outside processes.
    grants.read(Path::new("/proc"))?;
    for device in DEVICES {
        grants.add(Path::new(device), AccessFs::from_file(abi))?;
    }
    // POSIX semaphores live here, and Python's multiprocessing needs them. Listing stays shut.
    if !layout.rules.iter().any(|rule| rule.path.starts_with(SHARED_MEMORY)) {
        use AccessFs::{MakeReg, ReadFile, RemoveFile, Truncate, WriteFile};
        let files = MakeReg | ReadFile | RemoveFile | Truncate | WriteFile;
        grants.add(Path::new(SHARED_MEMORY), files & AccessFs::from_all(abi))?;
    }
    Ok(grants.ruleset)
}

struct Grants<'a> {
    ruleset: RulesetCreated,
    abi: ABI,
    hidden: Vec<&'a Path>,
}

impl Grants<'_> {
    fn write(&mut self, path: &Path, holes: &[PathBuf]) -> io::Result<()> {
        if !holes.iter().any(|hole| hole.starts_with(path)) {
            return self.add(path, AccessFs::from_all(self.abi));
        }
        if holes.iter().any(|hole| hole == path) {
            return Ok(());
        }
        let mut entries = std::fs::read_dir(path).into_iter().flatten().flatten();
        entries.try_for_each(|entry| self.write(&entry.path(), holes))
    }

    fn read(&mut self, path: &Path) -> io::Result<()> {
        let holes: Vec<_> = self.hidden.iter().filter(|hole| hole.starts_with(path)).collect();
        if holes.is_empty() {
            return self.add(path, AccessFs::from_read(self.abi));
        }
        if holes.iter().any(|hole| **hole == path) {
            return Ok(());
        }
        // The right to list reaches into hidden folders too, where only `/etc` can afford it.
        if path.starts_with("/etc") || !holes.iter().any(|hole| hole.is_dir()) {
            self.add(path, AccessFs::ReadDir.into())?;
        }
        for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
            self.read(&entry.path())?;
        }
        Ok(())
    }

    /// A symlink, or a path that is gone, gets no rule and so no rights.
    fn add(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let Ok(fd) = open_exact(path, OFlags::PATH) else { return Ok(()) };
        // The crate drops the rights that mean nothing for a file.
        let rule: PathBeneath<OwnedFd> = PathBeneath::new(fd, rights);
        (&mut self.ruleset).add_rule(rule).map(drop).map_err(io::Error::other)
    }
}
