//! One container, from its creation to its removal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, ContainerSummary, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountBindOptions, MountType, SystemInfo,
};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
    WaitContainerOptions,
};
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use volery_spec::{Docker, Network, NotReady};

use super::engine::{Engine, error_text, is_not_found};
use super::helper::{HelperChannel, SocketFile};
use super::network::NetworkSetup;
use super::plan::MountPlan;
use super::ports::OpenPorts;
use super::seccomp::SeccompProfile;
use super::settings::DockerSettings;
use super::supervisor::{self, PATIENCE, Supervisor, random_name};
use super::thread::runtime;
use crate::guard::GuardedCall;
use crate::job::CANCEL_GRACE;
use crate::layout::Access;
use crate::proxy_link::ProxyLink;

const PROJECT_LABEL: &str = "volery.project";
const HOST_LABEL: &str = "volery.host";
const LOCK_LABEL: &str = "volery.lock";
/// Tells this process's containers from those of earlier processes.
pub(super) static THIS_HOST: LazyLock<String> = LazyLock::new(random_name);

/// A running container. Dropping it removes the container.
pub(super) struct Container {
    pub engine: Arc<Engine>,
    pub handle: ContainerHandle,
    pub setup: ContainerSetup,
    pub supervisor: Supervisor,
    /// Present with a link.
    pub helper: Option<HelperChannel>,
    _ports: Option<OpenPorts>,
}

/// A container serves every command with an equal setup.
#[derive(Clone, PartialEq)]
pub(super) struct ContainerSetup {
    pub plan: MountPlan,
    pub network: Network,
    pub link: Option<ProxyLink>,
    /// The container whose network it uses, with the link's ports open already.
    pub joins: Option<String>,
    /// Names the lock of an exclusive command.
    pub lock: Option<String>,
}

impl ContainerSetup {
    /// The link whose ports are to be opened in this container.
    fn own_link(&self) -> Option<&ProxyLink> {
        self.link.as_ref().filter(|_| self.joins.is_none())
    }
}

/// Dropping it removes the container of this name, if there is one.
pub(super) struct ContainerHandle {
    pub name: String,
    engine: Arc<Engine>,
    /// The call that is running. It is released only when the container is gone.
    pub guarded: Option<Arc<GuardedCall>>,
    /// The network that it has joined. Podman does not remove that one's container before this one.
    pub network: Option<Arc<dyn Send + Sync>>,
}

impl Container {
    /// An error says what the user must do.
    pub async fn start(
        engine: Arc<Engine>,
        settings: Arc<DockerSettings>,
        image: String,
        (setup, libraries): (ContainerSetup, Vec<PathBuf>),
    ) -> Result<Self, NotReady> {
        if setup.network == Network::On {
            engine.check_network(&settings.docker).await?;
        }
        let helper = setup.link.as_ref().map(|link| HelperChannel::open(&engine, link));
        let helper = OptionFuture::from(helper).await.transpose()?;
        let failed = |why| format!("a container of `{image}` did not start: {why}");
        let needs_shell = |why| failed(why) + ". The image needs `sh` on its PATH";
        let profile = SeccompProfile::of(&engine)
            .map_err(|error| failed(format!("its seccomp profile was not written: {error}")))?;
        let handle = ContainerHandle {
            name: random_name(),
            engine: engine.clone(),
            guarded: None,
            network: None,
        };
        let mounts = mounts(&setup.plan, helper.as_ref(), &libraries);
        let description =
            Self::description(&engine, &settings, &image, (&setup, mounts), profile.as_ref());
        let launched = Self::launch(&engine, &handle.name, description).await;
        let mut supervisor = launched.map_err(|error| match error_text(&error) {
            why if why.contains("executable file") => needs_shell(why),
            why => failed(why) + ". The engine must accept the mounts and `backend.docker`",
        })?;
        supervisor.ping().await.map_err(|why| needs_shell(why.into()))?;
        let helper = helper.map(|(channel, _)| channel);
        let ports = setup.own_link().zip(helper.as_ref());
        let ports = ports.map(|(link, helper)| OpenPorts::open(link, helper, &mut supervisor));
        let ports = OptionFuture::from(ports).await.transpose()?;
        Ok(Self { engine, handle, setup, supervisor, helper, _ports: ports })
    }

    async fn launch(
        Engine { api, .. }: &Engine,
        name: &str,
        description: ContainerCreateBody,
    ) -> Result<Supervisor, Error> {
        let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
        api.create_container(Some(options), description).await?;
        let (stream, stdin, stdout, stderr) = (true, true, true, true);
        let options =
            AttachContainerOptions { stream, stdin, stdout, stderr, ..Default::default() };
        let streams = api.attach_container(name, Some(options)).await?;
        api.start_container(name, None).await?;
        Ok(Supervisor::new(streams))
    }

    fn description(
        engine: &Engine,
        settings: &DockerSettings,
        image: &str,
        (setup, mounts): (&ContainerSetup, Vec<Mount>),
        profile: Option<&SeccompProfile>,
    ) -> ContainerCreateBody {
        let ContainerSetup { plan, network, joins, lock, .. } = setup;
        let (network_mode, extra_host) = match (joins, network) {
            (Some(holder), _) => (Some(format!("container:{holder}")), None),
            (None, Network::Off) => (Some("none".into()), None),
            (None, Network::On) => {
                let NetworkSetup { mode, extra_host, .. } = settings.network_setup(engine);
                (mode, extra_host)
            }
        };
        // Docker does this by itself, and Podman does not.
        let has_low_port = setup.own_link().is_some_and(ProxyLink::has_privileged_port);
        let low_ports = [("net.ipv4.ip_unprivileged_port_start".into(), "0".into())];
        let (masks, binds): (Vec<_>, Vec<_>) =
            plan.binds.iter().partition(|bind| bind.is_hidden_folder());
        // Podman would fill a mask with what it hides, and SELinux would refuse every mount.
        let (mask, label) = match engine.is_podman {
            true => ("ro,mode=755,notmpcopyup", Some("label=disable")),
            false => ("ro,mode=755", None),
        };
        let mut tmpfs: HashMap<_, _> =
            masks.iter().map(|it| (it.target.clone(), mask.to_owned())).collect();
        if binds.iter().all(|bind| bind.target != "/tmp") {
            // Killing a process frees none of it, so a /tmp that took all memory would stall the
            // container, and its supervisor too.
            let size = match u64::from(settings.docker.memory_mb()) {
                0 => String::new(),
                memory_mb => format!(",size={}m", memory_mb * 3 / 4),
            };
            tmpfs.insert("/tmp".into(), format!("exec,mode=1777{size}"));
        }
        tmpfs.insert(supervisor::FOLDER.into(), "exec,mode=1777,size=16m".into());
        let seccomp = profile.map(|profile| &*profile.security_option);
        let host_config = HostConfig {
            auto_remove: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(
                ["no-new-privileges"]
                    .into_iter()
                    .chain(label)
                    .chain(seccomp)
                    .map(Into::into)
                    .collect(),
            ),
            // With remapped user ids, commands could not write the user's files.
            userns_mode: engine.uses("userns").then(|| "host".into()),
            init: Some(false),
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            mounts: Some(mounts),
            tmpfs: Some(tmpfs),
            network_mode,
            extra_hosts: extra_host.map(|host| vec![host]),
            sysctls: has_low_port.then(|| low_ports.into()),
            ..limits(&settings.docker, &engine.info)
        };
        let labels = [(PROJECT_LABEL, &settings.owner.project), (HOST_LABEL, &*THIS_HOST)];
        let labels = labels.into_iter().chain(lock.iter().map(|lock| (LOCK_LABEL, lock)));
        ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(supervisor::entry_point()),
            user: Some(engine.user()),
            working_dir: Some("/".into()),
            labels: Some(labels.map(|(key, value)| (key.into(), value.clone())).collect()),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            attach_stdin: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            host_config: Some(host_config),
            ..Default::default()
        }
    }

    /// Returns once its processes are gone.
    pub async fn remove(self) {
        remove(&self.engine, &self.handle.name).await;
    }
}

impl Drop for ContainerHandle {
    fn drop(&mut self) {
        // Closing the supervisor's input ends a running container, but not one that never started.
        let (engine, name) = (self.engine.clone(), std::mem::take(&mut self.name));
        let (guarded, network) = (self.guarded.take(), self.network.take());
        if let Ok(runtime) = runtime() {
            runtime.spawn(async move {
                if guarded.is_some() {
                    tokio::time::sleep(CANCEL_GRACE).await;
                }
                remove(&engine, &name).await;
                drop((guarded, network));
            });
        }
    }
}

fn mounts(
    plan: &MountPlan,
    helper: Option<&(HelperChannel, SocketFile)>,
    libraries: &[PathBuf],
) -> Vec<Mount> {
    // Opening either fails, rather than finds nothing. Only a command with a helper can have a terminal.
    let mask = helper.map_or("/dev/tty".into(), |(_, socket)| socket.path());
    let planned = plan.binds.iter().filter(|bind| !bind.is_hidden_folder()).map(|bind| {
        let source = if bind.access == Access::Hidden { &*mask } else { Path::new(&bind.source) };
        bind_mount(source, bind.target.as_ref(), bind.access != Access::Write)
    });
    let own = helper.into_iter().flat_map(|(channel, socket)| channel.mounts(socket));
    let own = own.map(|(source, target)| bind_mount(&source, &target, true));
    planned.chain(own).chain(libraries.iter().map(|path| bind_mount(path, path, true))).collect()
}

fn bind_mount(source: &Path, target: &Path, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into()),
        target: Some(target.to_string_lossy().into()),
        read_only: Some(read_only),
        // Older engines leave a file system that is mounted inside writable.
        bind_options: read_only
            .then(|| MountBindOptions { non_recursive: Some(true), ..Default::default() }),
        ..Default::default()
    }
}

/// An engine refuses a CPU limit that it cannot apply, or that is more than it has.
fn limits(docker: &Docker, info: &SystemInfo) -> HostConfig {
    let memory = Some(i64::from(docker.memory_mb()) << 20).filter(|bytes| *bytes > 0);
    let cpus = docker.cpus().min(info.ncpu.map_or(f64::MAX, |count| count as f64));
    HostConfig {
        memory,
        memory_swap: memory,
        nano_cpus: (cpus > 0.0 && info.cpu_cfs_quota != Some(false)).then_some((cpus * 1e9) as i64),
        pids_limit: Some(Some(docker.pids().into()).filter(|most| *most > 0).unwrap_or(-1)),
        ..Default::default()
    }
}

async fn remove(engine: &Engine, name: &str) {
    let options = RemoveContainerOptions { force: true, v: true, link: false };
    let removal = async {
        if engine
            .api
            .remove_container(name, Some(options))
            .await
            .is_err_and(|it| !is_not_found(&it))
        {
            // The engine is removing it already, so wait for that.
            let options = WaitContainerOptions { condition: "removed".into() };
            engine.api.wait_container(name, Some(options)).next().await;
        }
    };
    // If the engine cannot remove it now, the project's next process removes it as an orphan.
    let _ = tokio::time::timeout(PATIENCE, removal).await;
}

/// Selects containers by their labels. Only one process at a time makes containers for a project.
pub(super) enum ContainerFilter {
    /// The containers of this project that other processes made.
    OrphansOf(String),
    Project(String),
    Host(String),
    Lock(String),
}

pub(super) async fn remove_all(engine: &Engine, filter: &ContainerFilter) {
    let label = match filter {
        ContainerFilter::OrphansOf(project) | ContainerFilter::Project(project) => {
            format!("{PROJECT_LABEL}={project}")
        }
        ContainerFilter::Host(host) => format!("{HOST_LABEL}={host}"),
        ContainerFilter::Lock(lock) => format!("{LOCK_LABEL}={lock}"),
    };
    let filters = [("label".into(), vec![label])];
    let options =
        ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
    let found = engine.api.list_containers(Some(options)).await.unwrap_or_default();
    let is_meant = |it: &&ContainerSummary| {
        let host = it.labels.as_ref().and_then(|labels| labels.get(HOST_LABEL));
        !matches!(filter, ContainerFilter::OrphansOf(_)) || host != Some(&*THIS_HOST)
    };
    let ids = found.iter().filter(is_meant).filter_map(|it| it.id.as_ref());
    futures_util::future::join_all(ids.map(|id| remove(engine, id))).await;
}
