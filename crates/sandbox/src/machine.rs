//! What every command gets from this machine: system folders, toolchains and a few variables.
//!
//! The machine is looked at once, when the first command runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use volery_spec::{CERTIFICATE_VARIABLES, Network};

use crate::command::SandboxCommand;
use crate::isolation::Isolation;
use crate::layout::{Access, Layout, SYSTEM_FOLDERS};
use crate::path_folders::{PathFolder, is_windows_drive};
use crate::path_search::is_program;
use crate::proxy_link::ProxyLink;
use crate::toolchains::Toolchains;

/// Only the administrator writes here, unlike the folders on `PATH`.
const SYSTEM_PROGRAMS: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin", "/run/current-system/sw/bin"];

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub(crate) static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::discover);

pub(crate) struct Machine {
    pub(crate) shell: PathBuf,
    pub(crate) toolchains: Toolchains,
    readable: Vec<PathBuf>,
    /// Name servers and certificates, which may lie outside the system folders.
    readable_online: Vec<PathBuf>,
    private: Vec<PathBuf>,
    programs: Vec<PathBuf>,
    /// The folders of `PATH` that are not among the readable ones.
    path_folders: Vec<PathFolder>,
    env: Vec<(String, String)>,
    env_online: Vec<(String, String)>,
}

/// The real path of a program that came with the system.
pub(crate) fn system_program(name: &str) -> Option<PathBuf> {
    let folders = SYSTEM_PROGRAMS.iter().filter_map(|folder| fs::canonicalize(folder).ok());
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

fn users_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// What the user's `PATH` offers and a local sandbox lacks: folders, hidden programs, and the folders
/// that a program is a symlink into. `given` are the folders that agents see anyway.
pub fn unseen_on_path(checkout: &Path, given: &[&Path]) -> BTreeSet<PathBuf> {
    let mut layout = Layout::default();
    for folder in given.iter().chain([&checkout]).flat_map(fs::canonicalize) {
        layout.add(folder, Access::Read);
    }
    MACHINE.extend(&mut layout, Some(checkout), Network::Off, Isolation::Bubblewrap);
    let is_seen = |real: &Path| layout.access(real) == Some(Access::Read);
    let mut unseen = BTreeSet::new();
    let is_system = |real: &PathBuf| SYSTEM_FOLDERS.iter().any(|folder| real.starts_with(folder));
    for folder in users_path().iter().flat_map(fs::canonicalize) {
        if is_windows_drive(&folder) || is_system(&folder) && is_seen(&folder) {
            continue;
        }
        let files = fs::read_dir(&folder).into_iter().flatten().flatten().map(|it| it.path());
        let programs = files.filter(|file| is_program(file));
        for real in
            programs.flat_map(fs::canonicalize).filter(|it| !is_seen(it) || !is_seen(&folder))
        {
            let holder = real.parent().filter(|holder| !is_seen(holder)).unwrap_or(&real);
            unseen.insert(if is_seen(&folder) { holder.into() } else { folder.clone() });
        }
    }
    unseen
}

impl Machine {
    fn discover() -> Self {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let toolchains = Toolchains::discover(home.as_deref());

        let mut readable: Vec<_> = SYSTEM_FOLDERS.iter().flat_map(fs::canonicalize).collect();
        let mut private = toolchains.credentials.clone();
        // Without capabilities root still owns `/etc/shadow`, and others may be in its group.
        private.extend(find_private(Path::new("/etc")));
        private.extend(fs::canonicalize("/etc/environment").into_iter().filter(|file| {
            // It sets variables for the whole machine, which may be secret. It is usually empty.
            file.metadata().is_ok_and(|metadata| metadata.len() > 0)
        }));
        // A service account may have its home in `/opt`. A home that root owns is a placeholder
        // such as `/usr/sbin`, and is not hidden.
        private.extend(home.clone().filter(|home| {
            readable.iter().any(|folder| home.starts_with(folder))
                && home.metadata().is_ok_and(|metadata| metadata.uid() != 0)
        }));
        readable.extend(toolchains.folders.iter().cloned());

        let is_readable = |real: PathBuf| readable.iter().any(|folder| real.starts_with(folder));
        let others =
            users_path().into_iter().filter(|it| !it.canonicalize().is_ok_and(is_readable));
        let path_folders = others.filter_map(|it| PathFolder::of(&it, home.as_deref())).collect();
        let mut programs = Vec::new();
        let candidates = (users_path().into_iter())
            .chain(toolchains.programs.iter().cloned())
            .chain(SYSTEM_PROGRAMS.map(PathBuf::from));
        for folder in candidates.flat_map(fs::canonicalize) {
            if !programs.contains(&folder) {
                programs.push(folder);
            }
        }

        let mut readable_online = Vec::from_iter(fs::canonicalize("/etc/resolv.conf"));
        let (mut env, mut env_online) = (Vec::new(), Vec::new());
        for (name, value) in std::env::vars_os() {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            if matches!(&*name, "LANG" | "LANGUAGE" | "TZ" | "USER" | "LOGNAME") || is_locale(&name)
            {
                env.push((name, value));
            } else if CERTIFICATE_VARIABLES.contains(&&*name) || name == "SSL_CERT_DIR" {
                let Ok(real) = fs::canonicalize(value) else { continue };
                env_online.push((name, real.to_string_lossy().into_owned()));
                readable_online.push(real);
            } else if PROXY_VARIABLES.contains(&&*name.to_lowercase()) && !value.contains('@') {
                env_online.push((name, value));
            }
        }

        let shell = system_program("bash").unwrap_or_else(|| "/bin/sh".into());
        Self {
            shell,
            toolchains,
            readable,
            readable_online,
            private,
            programs,
            path_folders,
            env,
            env_online,
        }
    }

    /// Adds the machine to an agent's layout. Paths that the agent's own rules cover are left as
    /// they are.
    pub(crate) fn extend(
        &self,
        layout: &mut Layout,
        checkout: Option<&Path>,
        network: Network,
        isolation: Isolation,
    ) {
        let online = self.readable_online.iter().filter(|_| network == Network::On);
        // Landlock refuses a file but does not hide that it exists. Cargo looks for settings in
        // every folder above the workspace, and stops at one that it cannot read.
        let settings = self.toolchains.settings.iter().filter(|_| isolation == Isolation::Landlock);
        let uncovered: Vec<_> = (self.readable.iter().chain(online).chain(settings))
            .filter(|path| layout.access(path).is_none())
            .collect();
        for path in &self.private {
            if layout.rules.iter().all(|rule| rule.path != *path) {
                layout.add(path.clone(), Access::Hidden);
            }
        }
        for path in uncovered {
            if layout.access(path) != Some(Access::Read) {
                layout.add(path.clone(), Access::Read);
            }
        }
        let checkout = checkout.filter(|_| !self.path_folders.is_empty());
        if let Some(checkout) = checkout.and_then(|it| it.canonicalize().ok()) {
            self.add_path_folders(layout, &checkout);
        }
    }

    /// A worktree's commands must not run the checkout's `.venv`, and with it the user's code.
    fn add_path_folders(&self, layout: &mut Layout, checkout: &Path) {
        let is_free = |layout: &Layout, path: &Path| {
            layout.access(path).is_none()
                && !path.starts_with(checkout)
                && !checkout.starts_with(path)
        };
        for PathFolder { folder, beside, hidden } in &self.path_folders {
            if !is_free(layout, folder) {
                continue;
            }
            for path in hidden {
                if layout.access(path).is_none() {
                    layout.add(path.clone(), Access::Hidden);
                }
            }
            for path in beside.iter().chain([folder]) {
                if is_free(layout, path) {
                    layout.add(path.clone(), Access::Read);
                }
            }
        }
    }

    /// The command's whole environment, but for `TMPDIR`.
    pub(crate) fn environment(
        &self,
        command: &SandboxCommand,
        home: &Path,
        layout: &Layout,
        isolation: Isolation,
    ) -> BTreeMap<String, String> {
        let reachable = self.programs.iter().filter(|folder| {
            isolation == Isolation::None
                || layout.access(folder).is_some_and(|access| access != Access::Hidden)
        });
        let own = [".local/bin", ".cargo/bin", "go/bin"].map(|folder| home.join(folder));
        let path: Vec<_> = reachable.chain(&own).map(|folder| folder.to_string_lossy()).collect();

        let fixed = [
            ("PATH", path.join(":")),
            ("HOME", home.to_string_lossy().into_owned()),
            ("SHELL", self.shell.to_string_lossy().into_owned()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "dumb".into()),
        ];

        // With no sandbox there is always a network, whatever the setting.
        let network = if isolation == Isolation::None { Network::On } else { command.network };
        let online = self.env_online.iter().filter(|_| network == Network::On);
        let downloads = if command.proxy.is_some() { Network::On } else { network };
        (fixed.into_iter().chain(self.toolchains.variables(downloads)))
            .map(|(name, value)| (name.to_owned(), value))
            .chain(command.proxy.iter().flat_map(ProxyLink::variables))
            .chain(self.env.iter().chain(online).chain(&command.env).cloned())
            .collect()
    }
}

/// Only the real locale variables. People put other values in `LC_` names, because ssh forwards
/// them.
fn is_locale(name: &str) -> bool {
    let categories = ["ALL", "COLLATE", "CTYPE", "MESSAGES", "MONETARY", "NUMERIC", "TIME"];
    name.strip_prefix("LC_").is_some_and(|category| categories.contains(&category))
}

/// What this user can read below `folder` and other users cannot.
fn find_private(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_public = |entry: &fs::DirEntry| entry.metadata().is_ok_and(|it| it.mode() & 0o004 != 0);
    let entries = volery_fs::entries_below(folder, is_public).flatten();
    entries.filter_map(|entry| {
        let found =
            entry.metadata().ok().filter(|it| !it.is_symlink() && it.mode() & 0o004 == 0)?;
        rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).ok()?;
        (found.is_dir() || found.len() > 0).then(|| entry.path())
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn what_other_users_cannot_read_is_private() {
        let etc = tempfile::tempdir().unwrap();
        let entries =
            [("hosts", 0o644), ("shadow", 0o640), ("ssl/", 0o755), ("ssl/private/", 0o710)];
        for (name, mode) in entries {
            let path = etc.path().join(name);
            if name.ends_with('/') { fs::create_dir(&path) } else { fs::write(&path, "x") }
                .unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        let mut found: Vec<_> = find_private(etc.path()).collect();
        found.sort();
        assert_eq!(found, ["shadow", "ssl/private"].map(|name| etc.path().join(name)));
    }
}
