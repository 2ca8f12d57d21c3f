//! What every command gets from this machine: system folders, toolchains and a few variables.
//!
//! The machine is looked at once, when the first command runs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use volery_spec::{CERTIFICATE_VARIABLES, Network};

use crate::command::Command;
use crate::isolation::Isolation;
use crate::layout::{Access, Layout, SYSTEM_FOLDERS};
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
    env: Vec<(String, String)>,
    env_online: Vec<(String, String)>,
}

/// The real path of a program that came with the system.
pub(crate) fn system_program(name: &str) -> Option<PathBuf> {
    let folders = SYSTEM_PROGRAMS.iter().filter_map(|folder| fs::canonicalize(folder).ok());
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

impl Machine {
    fn discover() -> Self {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let toolchains = Toolchains::discover(home.as_deref());

        let mut readable: Vec<_> = SYSTEM_FOLDERS.iter().flat_map(fs::canonicalize).collect();
        let mut private = toolchains.credentials.clone();
        // Without capabilities root still owns `/etc/shadow`, and others may be in its group.
        find_private(Path::new("/etc"), &mut private);
        private.extend(fs::canonicalize("/etc/environment").into_iter().filter(|file| {
            // It sets variables for the whole machine, which may be secret. It is usually empty.
            file.metadata().is_ok_and(|metadata| metadata.len() > 0)
        }));
        // A service account may have its home in `/opt`. A home that root owns is a placeholder
        // such as `/usr/sbin`, and is not hidden.
        private.extend(home.filter(|home| {
            readable.iter().any(|folder| home.starts_with(folder))
                && home.metadata().is_ok_and(|metadata| metadata.uid() != 0)
        }));
        readable.extend(toolchains.folders.iter().cloned());

        let host_path = std::env::var_os("PATH").unwrap_or_default();
        let mut programs = Vec::new();
        let candidates = std::env::split_paths(&host_path)
            .filter(|folder| folder.is_absolute())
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
        Self { shell, toolchains, readable, readable_online, private, programs, env, env_online }
    }

    /// Adds the machine to an agent's layout. Paths that the agent's own rules cover are left as
    /// they are.
    pub(crate) fn extend(&self, layout: &mut Layout, network: Network, isolation: Isolation) {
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
    }

    /// The command's whole environment, but for `TMPDIR`.
    pub(crate) fn environment(
        &self,
        command: &Command,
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

/// Collects what this user can read below `folder` and other users cannot.
fn find_private(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            continue;
        }
        let Ok(metadata) = entry.metadata() else { continue };
        let path = entry.path();
        if metadata.mode() & 0o004 == 0 {
            let readable = rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok();
            if readable && (metadata.is_dir() || metadata.len() > 0) {
                found.push(path);
            }
        } else if metadata.is_dir() {
            find_private(&path, found);
        }
    }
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
        let mut found = Vec::new();
        find_private(etc.path(), &mut found);
        found.sort();
        assert_eq!(found, ["shadow", "ssl/private"].map(|name| etc.path().join(name)));
    }
}
