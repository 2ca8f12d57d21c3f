//! Where commands run, and what they see.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Deferred, NetworkSetting, Runner};

/// The sandbox and the models.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Backend {
    /// Where commands run: a sandbox on this machine, a container, or with `host` no sandbox. See
    /// docs/reference/sandbox.md. Unwritten: `local`; with an `image`, `docker-chat`.
    pub kind: BackendKind,
    /// Which sandbox `local` uses. `auto` is bubblewrap where it works, else Landlock.
    pub sandbox: LocalSandbox,
    /// What sandboxed commands can reach: nothing, everything, or listed hosts and those that you
    /// approve. See docs/guides/network.md. Unwritten: empty lists, but see docs/guides/docker.md#network.
    pub network: NetworkSetting,
    /// Shell commands that prepare each new workspace, in the sandbox. They may download from any
    /// public host. See docs/guides/worktrees.md#setup.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    /// Bounds on what a sandboxed command takes of the machine. See
    /// docs/reference/sandbox.md#limits.
    #[serde(skip_serializing_if = "CommandLimits::is_unwritten")]
    pub limits: CommandLimits,
    /// Any Docker image with `sh` on its `PATH`. Unwritten: one that Volery builds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Where scripts in a container call the API, while `volery serve` runs. See
    /// docs/guides/docker.md#scripts-in-containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_url: Option<String>,
    /// Mounts, and the containers' settings. See docs/guides/docker.md.
    pub docker: Docker,
    /// The model loop, and its models.
    pub runner: Runner,
}

impl Backend {
    /// `controller_url`, if it has a form at which Volery can listen. The back end says whether
    /// it is used.
    pub fn controller_origin(&self) -> Option<Url> {
        let url = Url::parse(self.controller_url.as_ref()?).ok()?;
        let is_bare = url.as_str() == format!("{}/", url.origin().ascii_serialization());
        (url.scheme() == "http" && is_bare).then_some(url)
    }
}

/// `local` is a sandbox on this machine, `docker-chat` a container, `host` no sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BackendKind {
    #[default]
    Local,
    DockerChat,
    #[serde(rename = "host")]
    Unconfined,
}

impl BackendKind {
    /// Whether its commands have fewer rights than the user. A kind that does not needs trust.
    pub fn confines(self) -> bool {
        match self {
            Self::Local | Self::DockerChat => true,
            Self::Unconfined => false,
        }
    }

    /// Whether `image`, `controller_url` and the containers' settings under `docker` apply to it.
    pub fn takes_container_settings(self) -> bool {
        match self {
            Self::DockerChat => true,
            Self::Local | Self::Unconfined => false,
        }
    }
}

/// `auto` is bubblewrap where it works, else Landlock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LocalSandbox {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandLimits {
    /// The memory in MiB of one command with all that it starts. 0 is no limit. Containers have
    /// `docker.memory_mb` instead. Unwritten: three quarters of the machine's, and at least 1024.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u32>,
    /// The most processes and threads of one command. 0 is no limit. Containers have `docker.pids`
    /// instead. Unwritten: 512 for each core, and at least 4096.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids: Option<u32>,
    /// The size in MiB of an agent's temporary folder. 0 is no limit. Unwritten: a tenth of its disk,
    /// and at least 4096.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temp_mb: Option<u32>,
}

/// The defaults grow with the machine, but no machine's are below these. So a higher value may be a
/// raise, and needs trust.
impl CommandLimits {
    pub const LEAST_MEMORY_MB: u32 = 1024;
    pub const LEAST_PIDS: u32 = 4096;
    pub const LEAST_TEMP_MB: u32 = 4096;

    fn is_unwritten(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Docker {
    /// A network mode or name, such as `bridge`, `host` or `my-net`, which must exist. `none` is the
    /// same as `backend.network: off`. Unwritten: the engine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// Files or folders on your machine that every agent sees, with any `backend.kind`.
    pub mounts: Vec<Mount>,
    /// The proxy that containers use. See docs/guides/docker.md#proxies.
    pub proxy: Proxy,
    /// A container's memory in MiB, with no swap. 0 is no limit. Unwritten: 4096.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u32>,
    /// How many CPU cores a container may use, up to what the Docker engine has. 0 is no limit.
    /// Unwritten: 4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<f64>,
    /// The most processes and threads in a container. 0 is no limit. Unwritten: 2048.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids: Option<u32>,
}

impl Docker {
    pub fn memory_mb(&self) -> u32 {
        self.memory_mb.unwrap_or(4096)
    }

    pub fn cpus(&self) -> f64 {
        self.cpus.unwrap_or(4.0)
    }

    pub fn pids(&self) -> u32 {
        self.pids.unwrap_or(2048)
    }
}

/// A file or folder on your machine that an agent sees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// The path on your machine, relative to the top-level project file or to `~/`. A path that is
    /// missing, or that contains your home folder, gives a notice.
    pub source: PathBuf,
    /// The path that the agent uses, such as `/mnt/reference`. It must be absolute and unique, and
    /// have no `..`. It may not be `/`, or be in `/workspace`, `/artifacts`, `/activation`, `/proc`
    /// or `/dev`.
    pub target: PathBuf,
    /// Whether the agent can only read it.
    #[serde(default = "yes")]
    pub readonly: bool,
    /// Shown to the agent in its prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

pub(crate) fn yes() -> bool {
    true
}

/// Proxy addresses for containers. Each sets its variable in both lower and upper case. An address
/// that is only an unset `${VAR}` counts as not given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Proxy {
    /// Takes each address that is not given here from Volery's own environment, unless it holds a
    /// password.
    pub inherit_env: bool,
    /// Rewrites a loopback proxy address to `host.docker.internal`, or Podman's
    /// `host.containers.internal`. This does not apply with `docker.network: host`.
    pub rewrite_localhost: bool,
    /// Sets `http_proxy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Deferred>,
    /// Sets `https_proxy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https: Option<Deferred>,
    /// Sets `all_proxy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<Deferred>,
    /// Sets `no_proxy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_proxy: Option<Deferred>,
}

impl Default for Proxy {
    fn default() -> Self {
        Self {
            inherit_env: true,
            rewrite_localhost: true,
            http: None,
            https: None,
            all: None,
            no_proxy: None,
        }
    }
}
