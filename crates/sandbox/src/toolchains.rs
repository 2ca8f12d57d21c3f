//! The user's compilers, interpreters and package caches, which commands may read.
//!
//! Only named folders are shared, so a credential file beside them stays out of sight. Whatever
//! a package manager writes goes to the command's own home.

use std::path::{Path, PathBuf};

use volery_spec::Network;

struct Known {
    /// The variable that moves the root, and whether the command needs it to find its way.
    variable: Variable,
    /// The usual root, below the user's home.
    root: &'static str,
    /// The shared parts of the root. An empty name is all of it.
    shared: &'static [&'static str],
    /// The part that belongs on `PATH`.
    programs: Option<&'static str>,
    /// Parts that may hold a token, for a root that is visible as a whole.
    credentials: &'static [&'static str],
}

enum Variable {
    None,
    Read(&'static str),
    Passed(&'static str),
}

const fn known(variable: Variable, root: &'static str, shared: &'static [&'static str]) -> Known {
    Known { variable, root, shared, programs: None, credentials: &[] }
}

impl Known {
    const fn programs(self, folder: &'static str) -> Self {
        Self { programs: Some(folder), ..self }
    }

    const fn credentials(self, credentials: &'static [&'static str]) -> Self {
        Self { credentials, ..self }
    }
}

const ALL: &[&str] = &[""];
const CARGO: &str = ".cargo";
const GO: &str = "go";
const UV: &str = ".local/share/uv";

const KNOWN: &[Known] = &[
    known(Variable::Read("CARGO_HOME"), CARGO, &["bin", "registry", "git"])
        .programs("bin")
        .credentials(&["credentials", "credentials.toml"]),
    known(Variable::Passed("RUSTUP_HOME"), ".rustup", ALL),
    known(Variable::Passed("PYENV_ROOT"), ".pyenv", ALL).programs("shims"),
    known(Variable::None, UV, &["python", "tools"]),
    known(Variable::Read("PIPX_HOME"), ".local/share/pipx", &["venvs", "shared"]),
    known(Variable::None, ".local/pipx", &["venvs", "shared"]),
    known(Variable::None, ".local", &["bin"]).programs("bin"),
    known(Variable::None, "miniconda3", &["bin", "envs", "include", "lib", "share", "ssl"]),
    known(Variable::None, "miniforge3", &["bin", "envs", "include", "lib", "share", "ssl"]),
    known(Variable::Read("NVM_DIR"), ".nvm", &["versions"]),
    known(Variable::Read("FNM_DIR"), ".local/share/fnm", &["node-versions"]),
    known(Variable::Passed("VOLTA_HOME"), ".volta", ALL),
    known(Variable::Passed("NODENV_ROOT"), ".nodenv", ALL),
    known(Variable::Read("PNPM_HOME"), ".local/share/pnpm", ALL),
    known(Variable::Read("BUN_INSTALL"), ".bun", &["bin"]).programs("bin"),
    known(Variable::Read("DENO_INSTALL"), ".deno", &["bin"]).programs("bin"),
    known(Variable::Read("GOPATH"), GO, &["bin", "pkg/mod"]).programs("bin"),
    known(Variable::Passed("GOROOT"), ".go", ALL).programs("bin"),
    known(Variable::Read("SDKMAN_DIR"), ".sdkman", &["candidates"]),
    known(Variable::Passed("JAVA_HOME"), ".jdk", ALL).programs("bin"),
    known(Variable::Passed("RBENV_ROOT"), ".rbenv", ALL).programs("shims"),
    known(Variable::Passed("GOENV_ROOT"), ".goenv", ALL),
    known(Variable::Passed("ASDF_DATA_DIR"), ".asdf", ALL),
    // asdf finds the user's default versions here, by looking in the folders above the workspace.
    known(Variable::None, "", &[".tool-versions"]),
    known(Variable::Read("MISE_DATA_DIR"), ".local/share/mise", &["installs"]),
    known(Variable::Passed("ELAN_HOME"), ".elan", ALL).programs("bin"),
];

/// Stands first on `PATH` as `cargo`, which has no setting for a second, read-only cache.
const CARGO_WRAPPER: &str = include_str!("cargo.sh");

#[derive(Default)]
pub(crate) struct Toolchains {
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) programs: Vec<PathBuf>,
    pub(crate) credentials: Vec<PathBuf>,
    /// Settings that a tool insists on reading once it has seen that they exist.
    pub(crate) settings: Vec<PathBuf>,
    passed: Vec<(&'static str, String)>,
    cargo_cache: Option<String>,
    go_downloads: Option<String>,
    uv_pythons: Option<String>,
}

impl Toolchains {
    pub(crate) fn discover(home: Option<&Path>) -> Self {
        let mut found = Self::default();
        for known in KNOWN {
            let Some(root) = known.find_root(home) else { continue };
            let real = |part: &&str| root.join(part).canonicalize().ok();
            let text = |part: &str| real(&part)?.into_os_string().into_string().ok();
            // A variable or symlink that names the whole home folder must not expose it.
            let narrow = |folder: &PathBuf| !home.unwrap_or(Path::new("/")).starts_with(folder);
            found.folders.extend(known.shared.iter().filter_map(real).filter(narrow));
            found.programs.extend(known.programs.iter().filter_map(real));
            found.credentials.extend(known.credentials.iter().filter_map(real));
            if let Variable::Passed(name) = known.variable {
                found.passed.extend(text("").map(|root| (name, root)));
            }
            match known.root {
                CARGO => {
                    found.cargo_cache = text("");
                    for file in ["config", "config.toml"].iter().filter_map(real) {
                        let plain = holds_no_secret(&file);
                        if plain { &mut found.settings } else { &mut found.credentials }.push(file);
                    }
                }
                GO => found.go_downloads = text("pkg/mod/cache/download"),
                UV => {
                    found.uv_pythons = text("python");
                    // Online, uv installs in the command's own home, and finds these on `PATH`.
                    let pythons = root.join("python").read_dir().into_iter().flatten().flatten();
                    let mut programs: Vec<_> = pythons.map(|it| it.path().join("bin")).collect();
                    programs.sort();
                    found.programs.extend(programs);
                }
                _ => {}
            }
        }
        found
    }

    /// Points each package manager at the user's cache, and stops it from waiting for a network.
    pub(crate) fn variables(&self, network: Network) -> Vec<(&'static str, String)> {
        let mut variables = self.passed.clone();
        variables.extend(self.cargo_cache.clone().map(|root| ("VOLERY_CARGO_CACHE", root)));
        let next = match network {
            Network::On => "https://proxy.golang.org,direct",
            Network::Off => "off",
        };
        let go_proxy = self.go_downloads.as_ref().map(|folder| format!("file://{folder},{next}"));
        variables.extend(go_proxy.map(|list| ("GOPROXY", list)));
        if network == Network::Off {
            let switches = ["CARGO_NET_OFFLINE", "UV_OFFLINE", "npm_config_offline"];
            variables.extend(switches.map(|name| (name, "true".into())));
            variables.push(("PIP_RETRIES", "0".into()));
            variables.extend(self.uv_pythons.clone().map(|root| ("UV_PYTHON_INSTALL_DIR", root)));
        }
        variables
    }

    /// Scripts to put first on `PATH`, by name.
    pub(crate) fn wrappers(&self) -> Vec<(String, String)> {
        self.cargo_cache.iter().map(|_| ("cargo".into(), CARGO_WRAPPER.into())).collect()
    }
}

impl Known {
    fn find_root(&self, home: Option<&Path>) -> Option<PathBuf> {
        let moved = match self.variable {
            Variable::None => None,
            Variable::Read(name) | Variable::Passed(name) => std::env::var_os(name),
        };
        let moved = moved.map(PathBuf::from).filter(|root| root.is_absolute());
        moved.or_else(|| Some(home?.join(self.root)))?.canonicalize().ok()
    }
}

/// If in doubt, the file counts as holding a secret.
fn holds_no_secret(file: &Path) -> bool {
    let signs = ["token", "secret", "passw", "key", "auth", "credential", "env", "@"];
    let text = std::fs::read_to_string(file).map(|text| text.to_lowercase());
    text.is_ok_and(|text| !signs.iter().any(|sign| text.contains(sign)))
}
