//! Finds the engine, and learns what it can do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use volery_spec::NotReady;
use volery_spec::text::one_line;

const GREETING_TIME: Duration = Duration::from_secs(20);

pub(super) struct Engine {
    pub api: Docker,
    pub address: String,
    /// Such as `Docker 28.2.2 at unix:///var/run/docker.sock`.
    pub name: String,
    pub is_podman: bool,
    pub info: bollard::models::SystemInfo,
}

impl Engine {
    /// An error says what the user must do.
    pub async fn connect() -> Result<Self, NotReady> {
        let address = address()?;
        let greeting = tokio::time::timeout(GREETING_TIME, Self::greet(&address)).await;
        Ok(greeting.unwrap_or(Err(Error::RequestTimeoutError)).map_err(|error| {
            let why = error_text(&error);
            let remedy = match is_permission_denied(&error) {
                true => "Join the group that owns the socket, or use a rootless engine",
                false => "Start it, correct DOCKER_HOST, or set `backend.kind: local`",
            };
            format!("the Docker engine at {address} does not answer ({why}). {remedy}")
        })?)
    }

    async fn greet(address: &str) -> Result<Self, Error> {
        let api = Docker::connect_with_host(address)?.negotiate_version().await?;
        let version = api.version().await?;
        let is_podman = version.components.iter().flatten().any(|it| it.name.contains("Podman"));
        let product = if is_podman { "Podman" } else { "Docker" };
        let name = format!("{product} {} at {address}", version.version.unwrap_or_default());
        Ok(Self { info: api.info().await?, api, address: address.into(), name, is_podman })
    }

    /// Whether one of its security options has this name.
    pub fn uses(&self, option: &str) -> bool {
        let mut options = self.info.security_options.iter().flatten();
        options.any(|it| it.strip_prefix("name=") == Some(option))
    }

    /// Whether it has seccomp, with no profile of an administrator's.
    pub fn has_stock_seccomp(&self) -> bool {
        let mut options = self.info.security_options.iter().flatten();
        let profile = options.find_map(|it| it.strip_prefix("name=seccomp"));
        profile.is_some_and(|it| {
            let name = it.trim_start_matches(",profile=");
            ["", "default", "builtin", "unconfined", "/usr/share/containers/seccomp.json"]
                .contains(&name)
        })
    }

    /// The user and group that commands run as. A rootless engine maps its root to the user.
    pub fn user(&self) -> String {
        match self.uses("rootless") {
            true => "0:0".into(),
            false => {
                let (user, group) = (rustix::process::getuid(), rustix::process::getgid());
                format!("{}:{}", user.as_raw(), group.as_raw())
            }
        }
    }

    /// Fails if `docker.network` names a network that it lacks, with what the person must do.
    pub async fn check_network(&self, docker: &volery_spec::Docker) -> Result<(), NotReady> {
        const MODES: [&str; 7] =
            ["default", "bridge", "host", "none", "private", "slirp4netns", "pasta"];
        let is_name = |it: &&String| !MODES.contains(&it.as_str()) && !it.contains(':');
        let Some(name) = docker.network.as_ref().filter(is_name) else { return Ok(()) };
        match self.api.inspect_network(name, None).await {
            Err(error) if is_not_found(&error) => Err(format!(
                "the engine has no network `{name}`. Create it with `{} network create`, or \
                 correct `backend.docker.network`",
                if self.is_podman { "podman" } else { "docker" }
            )
            .into()),
            _ => Ok(()),
        }
    }
}

/// `DOCKER_HOST`, else Docker's current context, else the first usual socket that exists.
fn address() -> Result<String, NotReady> {
    let chosen = bollard::context::resolve_host("")
        .map_err(|error| format!("{error}. Choose another with `docker context use`"))?;
    let is_plain_tcp = chosen.starts_with("tcp://")
        && std::env::var_os("DOCKER_TLS_VERIFY").is_none_or(|value| value.is_empty());
    if chosen.starts_with("unix://") || is_plain_tcp {
        return Ok(chosen);
    }
    if !chosen.is_empty() {
        return Err("Volery does not reach a Docker engine over SSH or TLS, since containers \
                    mount this machine's folders. Set DOCKER_HOST to a `unix://` socket"
            .into());
    }
    let own = std::env::var_os("XDG_RUNTIME_DIR").map_or_else(
        || PathBuf::from(format!("/run/user/{}", rustix::process::getuid().as_raw())),
        PathBuf::from,
    );
    let sockets = [
        Path::new("/var/run/docker.sock").into(),
        own.join("docker.sock"),
        own.join("podman/podman.sock"),
        Path::new("/run/podman/podman.sock").into(),
    ];
    let is_open = |it: &&PathBuf| rustix::fs::access(*it, rustix::fs::Access::WRITE_OK).is_ok();
    let found = sockets.iter().find(is_open).or(sockets.iter().find(|it| it.exists()));
    found.map(|socket| format!("unix://{}", socket.display())).ok_or_else(|| {
        "there is no Docker or Podman socket. Start Docker, or Podman's socket with `systemctl \
         --user start podman.socket`; set DOCKER_HOST; or set `backend.kind: local`"
            .into()
    })
}

/// The engine's own message, or else the innermost cause.
pub(super) fn error_text(error: &Error) -> String {
    let text = match error {
        Error::DockerResponseServerError { message, .. } => message.clone(),
        Error::DockerStreamError { error } => error.clone(),
        Error::SocketNotFoundError(_) => "there is no such socket".into(),
        other => {
            let first: &dyn std::error::Error = other;
            let causes = std::iter::successors(Some(first), |error| error.source());
            causes.last().unwrap_or(first).to_string()
        }
    };
    one_line(&text, 600)
}

fn is_permission_denied(error: &Error) -> bool {
    let first: &(dyn std::error::Error + 'static) = error;
    let mut causes = std::iter::successors(Some(first), |error| error.source());
    causes.any(|cause| {
        let io = cause.downcast_ref::<std::io::Error>();
        io.is_some_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied)
    })
}

pub(super) fn is_not_found(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}
