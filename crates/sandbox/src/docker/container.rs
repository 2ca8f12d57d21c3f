//! One container, from its creation to its removal.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::*;
use bollard::query_parameters::*;
use futures_util::StreamExt;
use volery_spec::{Docker, Network};

use super::engine::{Engine, is_not_found, said};
use super::plan::{Bind, Plan};
use super::seccomp::Profile;
use super::supervisor::{self, Supervisor};
use super::{Settings, runtime};
use crate::Access;
use crate::guard::OpenCall;
use crate::supervisor::LAST_CHANCE;

const PROJECT_LABEL: &str = "volery.project";
const HOST_LABEL: &str = "volery.host";
/// Tells this process's containers from those of an earlier host.
pub(super) static THIS_HOST: LazyLock<String> = LazyLock::new(random_name);
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn random_name() -> String {
    format!("volery-{:016x}", fastrand::u64(..))
}

/// A script's comments would only fill the engine's records.
pub(super) fn shell(script: &str) -> Vec<String> {
    let code = script.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    vec!["sh".into(), "-c".into(), code.collect::<Vec<_>>().join("\n")]
}

/// Dropping it removes it.
pub(super) struct Container {
    pub engine: Arc<Engine>,
    pub name: Name,
    pub plan: Plan,
    pub network: Network,
    pub supervisor: Supervisor,
}

/// Dropping it removes whatever container has it, and only then lets go of the call that runs there.
pub(super) struct Name(pub String, Arc<Engine>, pub Option<Arc<OpenCall>>);

impl Container {
    /// On an error, what the person must do.
    pub async fn start(
        engine: Arc<Engine>,
        settings: Arc<Settings>,
        image: String,
        (plan, network): (Plan, Network),
    ) -> Result<Self, String> {
        if network == Network::On {
            engine.check_network(&settings.docker).await?;
        }
        let failed = |why| format!("a container of `{image}` did not start: {why}");
        let needs_shell = |why| failed(why) + ". The image needs `sh` on its PATH";
        let profile = Profile::of(&engine)
            .map_err(|error| failed(format!("its seccomp profile was not written: {error}")))?;
        let name = Name(random_name(), engine.clone(), None);
        let description =
            Self::description(&engine, &settings, &image, (&plan, network), profile.as_ref());
        let launched = Self::launch(&engine, &name.0, description).await;
        let mut supervisor = launched.map_err(|error| match said(&error) {
            why if why.contains("executable file") => needs_shell(why),
            why => failed(why) + ". The engine must accept the mounts and `backend.docker`",
        })?;
        supervisor.greet().await.map_err(needs_shell)?;
        Ok(Self { engine, name, plan, network, supervisor })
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
        settings: &Settings,
        image: &str,
        (plan, network): (&Plan, Network),
        profile: Option<&Profile>,
    ) -> ContainerCreateBody {
        let route = Some(settings.route(engine)).filter(|_| network == Network::On);
        let (masks, binds): (Vec<_>, Vec<_>) =
            plan.binds.iter().partition(|it| it.access == Access::Hidden && it.is_folder);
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
            // Remapped users could not write the user's files.
            userns_mode: engine.uses("userns").then(|| "host".into()),
            init: Some(false),
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            mounts: Some(binds.into_iter().map(mount).collect()),
            tmpfs: Some(tmpfs),
            network_mode: route.as_ref().map_or(Some("none".into()), |it| it.mode.clone()),
            extra_hosts: route.and_then(|it| it.extra_host).map(|host| vec![host]),
            ..limits(&settings.docker, &engine.info)
        };
        let labels = [(PROJECT_LABEL, &settings.tenant.project), (HOST_LABEL, &*THIS_HOST)];
        ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(supervisor::entry_point()),
            user: Some(engine.user()),
            working_dir: Some("/".into()),
            labels: Some(labels.map(|(key, value)| (key.into(), value.clone())).into()),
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
        remove(&self.engine, &self.name.0).await;
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // Closing the supervisor's input ends one that runs. This is for one that never started.
        let (engine, name) = (self.1.clone(), std::mem::take(&mut self.0));
        let open = self.2.take();
        if let Ok(runtime) = runtime() {
            runtime.spawn(async move {
                if open.is_some() {
                    tokio::time::sleep(LAST_CHANCE).await;
                }
                remove(&engine, &name).await;
                drop(open);
            });
        }
    }
}

fn mount(bind: &Bind) -> Mount {
    // A command has no terminal, so reading this fails rather than finds nothing.
    let source = if bind.access == Access::Hidden { "/dev/tty" } else { &bind.source };
    let read_only = bind.access != Access::Write;
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.into()),
        target: Some(bind.target.clone()),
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
            // It is removing itself.
            let options = WaitContainerOptions { condition: "removed".into() };
            engine.api.wait_container(name, Some(options)).next().await;
        }
    };
    // One that the engine cannot remove now is an orphan for the next host.
    let _ = tokio::time::timeout(PATIENCE, removal).await;
}

/// Only a project's host makes containers with its label, and it has one host at a time.
pub(super) enum Whose {
    EarlierHostsOf(String),
    Project(String),
    Host(String),
}

pub(super) async fn remove_all(engine: &Engine, whose: &Whose) {
    let label = match whose {
        Whose::EarlierHostsOf(project) | Whose::Project(project) => {
            format!("{PROJECT_LABEL}={project}")
        }
        Whose::Host(host) => format!("{HOST_LABEL}={host}"),
    };
    let filters = [("label".into(), vec![label])];
    let options =
        ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
    let found = engine.api.list_containers(Some(options)).await.unwrap_or_default();
    let is_meant = |it: &&ContainerSummary| {
        let host = it.labels.as_ref().and_then(|labels| labels.get(HOST_LABEL));
        !matches!(whose, Whose::EarlierHostsOf(_)) || host != Some(&*THIS_HOST)
    };
    let ids = found.iter().filter(is_meant).filter_map(|it| it.id.as_ref());
    futures_util::future::join_all(ids.map(|id| remove(engine, id))).await;
}
