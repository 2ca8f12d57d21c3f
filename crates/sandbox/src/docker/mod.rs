//! The Docker back end, which also serves Podman. `docs/guides/docker.md` says what a command sees.

mod call;
mod container;
mod engine;
mod executable;
mod helper;
mod image;
mod job;
mod libraries;
mod network;
mod plan;
mod ports;
mod reaper;
mod seccomp;
mod settings;
mod shared_network;
mod spawner;
mod starter;
mod supervisor;
mod terminal;
mod thread;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use url::Url;
use volery_spec::{Backend, BackendKind, Deferred, Network, NetworkSetting, NotReady, Proxy};

use self::container::ContainerFilter;
use self::engine::Engine;
use self::executable::ExecutableCopy;
use self::image::Image;
pub(crate) use self::ports::{PORT_OPENER, run_port_opener};
pub(crate) use self::reaper::{REAPER, run_reaper};
use self::settings::DockerSettings;
use self::spawner::Containers;
pub(crate) use self::terminal::{TERMINAL_TAKER, run_terminal_taker};
use crate::backend::{HealthCheck, Owner, SandboxBackend, Severity, Unavailable};
use crate::bounds_health;
use crate::layout::SYSTEM_FOLDERS;
use crate::sandbox::Sandbox;

const NAME: &str = "Docker";
/// Where a container has what it is given of this machine's system folders.
const MACHINE_FOLDER: &str = "/dev/.volery-machine";

pub(crate) struct DockerBackend;

impl SandboxBackend for DockerBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::DockerChat
    }

    /// The engine is not tried until a command needs it.
    fn open(&self, settings: &Backend, owner: Owner) -> Result<Sandbox, Unavailable> {
        let containers = Containers::new(Arc::new(DockerSettings::new(settings, owner)));
        Ok(Sandbox::new(containers, None).within(settings.limits))
    }

    fn health<'a>(&self, settings: &'a Backend) -> BoxFuture<'a, Vec<HealthCheck>> {
        let is_needed = settings.kind == self.kind();
        Box::pin(async move {
            let silent =
                |_| Err("the Docker engine did not answer in 5 seconds. Restart it".into());
            let checked = tokio::time::timeout(Duration::from_secs(5), check(settings, is_needed));
            let checked = checked.await.unwrap_or_else(silent);
            let engine = checked
                .unwrap_or_else(|why| HealthCheck::unusable(NAME, is_needed, why.to_string()));
            let temp = is_needed.then(|| bounds_health::temporary_space(settings.limits));
            [engine].into_iter().chain(temp).collect()
        })
    }

    fn remove_orphans(&self, project: String) -> BoxFuture<'static, ()> {
        Box::pin(remove(ContainerFilter::OrphansOf(project)))
    }

    fn remove_all(&self, project: String) -> BoxFuture<'static, ()> {
        Box::pin(remove(ContainerFilter::Project(project)))
    }

    fn machine_address(&self, name: &str) -> Option<BoxFuture<'static, Result<IpAddr, NotReady>>> {
        if ![network::DOCKER_GATEWAY, network::PODMAN_GATEWAY].contains(&name) {
            return None;
        }
        Some(Box::pin(async { network::gateway_address().await.map(IpAddr::from) }))
    }

    fn controller_url(&self, settings: &Backend) -> Option<Url> {
        settings.controller_origin()
    }

    fn proxy_settings(&self, settings: &Backend) -> Vec<(String, Deferred)> {
        let Proxy { http, https, all, no_proxy, .. } = &settings.docker.proxy;
        let written = network::PROXY_VARIABLES.into_iter().zip([http, https, all, no_proxy]);
        written.filter_map(|(name, text)| Some((name.into(), text.clone()?))).collect()
    }

    fn uses_local_programs(&self) -> bool {
        false
    }

    fn machine_path(&self, real: &Path) -> Option<PathBuf> {
        let is_taken = SYSTEM_FOLDERS.iter().any(|folder| real.starts_with(folder));
        Some(Path::new(MACHINE_FOLDER).join(real.strip_prefix("/").ok()?)).filter(|_| is_taken)
    }

    fn own_executable(&self) -> Option<PathBuf> {
        Some(ExecutableCopy::launcher())
    }

    fn requires_mount_sources(&self) -> bool {
        true
    }

    fn uses_aliases(&self) -> bool {
        true
    }

    fn describe_shell(&self, shell: &str) -> String {
        format!(
            "{shell} runs in a container that is replaced often. Only these folders, $HOME and \
             /tmp are kept, so install what you need there."
        )
    }
}

/// An error says what the user must do.
async fn check(settings: &Backend, is_needed: bool) -> Result<HealthCheck, NotReady> {
    let engine = Engine::connect().await?;
    let image = Image::find(&engine, settings.image.as_deref()).await?;
    if !is_needed {
        return Ok(HealthCheck::ok(NAME, engine.name));
    }
    let needs_proxy = match settings.network {
        NetworkSetting::Lists(_) => true,
        NetworkSetting::Switch(network) => network == Network::Off && !settings.setup.is_empty(),
    };
    let proxy = if needs_proxy { helper::check_engine(&engine) } else { Ok(()) };
    Ok(match proxy.and(engine.check_network(&settings.docker).await) {
        Err(remedy) => HealthCheck::ok(NAME, engine.name).but(Severity::Fault, remedy),
        Ok(()) if image.is_present => {
            HealthCheck::ok(NAME, format!("{}, with {}", engine.name, image.name))
        }
        Ok(()) => HealthCheck::ok(NAME, format!("{}, without {}", engine.name, image.name))
            .but(Severity::Warning, "the first command pulls or builds it, which needs a network"),
    })
}

async fn remove(filter: ContainerFilter) {
    // With no engine there is nothing to remove, and the first command says what is wrong.
    let _ = thread::on_engine_thread(async move {
        if let Ok(engine) = Engine::connect().await {
            container::remove_all(&engine, &filter).await;
        }
    })
    .await;
}
