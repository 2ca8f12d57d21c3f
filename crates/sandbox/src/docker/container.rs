//! One container, from its creation to its removal.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::models::*;
use bollard::query_parameters::*;
use futures_util::{Stream, StreamExt};
use tokio::io::AsyncWriteExt;
use volery_spec::text::one_line;
use volery_spec::{Docker, Network};

use super::engine::{Engine, is_not_found, said};
use super::plan::{Bind, Plan};
use super::{Settings, runtime};
use crate::Access;

const PROJECT_LABEL: &str = "volery.project";
const HOST_LABEL: &str = "volery.host";
/// Tells this process's containers from those of an earlier host.
static THIS_HOST: LazyLock<String> = LazyLock::new(random_name);
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) type Frames = Pin<Box<dyn Stream<Item = Result<LogOutput, Error>> + Send>>;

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
    pub name: String,
    pub plan: Plan,
    pub network: Network,
    /// The streams of `keeper.sh`.
    keeper: Option<AttachContainerResults>,
    starved: u64,
}

/// What the keeper sees.
pub(super) struct Census {
    /// Whether no process of any command is left.
    pub is_empty: bool,
    /// Whether one was killed for lack of memory since the last census.
    pub has_starved: bool,
}

impl Container {
    /// On an error, what the person must do.
    pub async fn start(
        engine: Arc<Engine>,
        settings: Arc<Settings>,
        image: String,
        (plan, network): (Plan, Network),
    ) -> Result<Self, String> {
        let mut container =
            Self { engine, name: random_name(), plan, network, keeper: None, starved: 0 };
        let failed = |why| {
            format!(
                "a container of `{image}` did not start: {why}. The image needs `sh` on its PATH, \
                 and the engine must accept the mounts and `backend.docker`"
            )
        };
        let launch = container.launch(container.description(&settings, &image)).await;
        launch.map_err(|error| failed(said(&error)))?;
        container.census().await.map_err(failed)?;
        Ok(container)
    }

    async fn launch(&mut self, description: ContainerCreateBody) -> Result<(), Error> {
        let (api, name) = (&self.engine.api, &self.name);
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        api.create_container(Some(options), description).await?;
        let (stream, stdin, stdout, stderr) = (true, true, true, true);
        let options =
            AttachContainerOptions { stream, stdin, stdout, stderr, ..Default::default() };
        self.keeper = Some(api.attach_container(name, Some(options)).await?);
        api.start_container(name, None).await.map(drop)
    }

    fn description(&self, settings: &Settings, image: &str) -> ContainerCreateBody {
        let engine = &*self.engine;
        let route = Some(settings.route(engine)).filter(|_| self.network == Network::On);
        let (masks, binds): (Vec<_>, Vec<_>) =
            self.plan.binds.iter().partition(|it| it.access == Access::Hidden && it.is_folder);
        // Podman would fill a mask with what it hides, and SELinux would refuse every mount.
        let (mask, label) = match engine.is_podman {
            true => ("ro,mode=755,notmpcopyup", Some("label=disable")),
            false => ("ro,mode=755", None),
        };
        let mut tmpfs: HashMap<_, _> =
            masks.iter().map(|it| (it.target.clone(), mask.to_owned())).collect();
        if binds.iter().all(|bind| bind.target != "/tmp") {
            // Killing a process frees none of it, so a /tmp that took all memory would stall the
            // container, and its keeper too.
            let size = match u64::from(settings.docker.memory_mb()) {
                0 => String::new(),
                memory_mb => format!(",size={}m", memory_mb * 3 / 4),
            };
            tmpfs.insert("/tmp".into(), format!("exec,mode=1777{size}"));
        }
        let host_config = HostConfig {
            auto_remove: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(
                ["no-new-privileges"].into_iter().chain(label).map(Into::into).collect(),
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
        let keeper = if rustix::process::getuid().as_raw() == 65534 { 65533 } else { 65534 };
        ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(shell(include_str!("keeper.sh"))),
            user: Some(format!("{keeper}:{keeper}")),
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

    /// Whom commands run as. A rootless engine maps its root to the user.
    pub fn user(&self) -> String {
        match self.engine.uses("rootless") {
            true => "0:0".into(),
            false => {
                let (user, group) = (rustix::process::getuid(), rustix::process::getgid());
                format!("{}:{}", user.as_raw(), group.as_raw())
            }
        }
    }

    /// Fails if the container has ended.
    pub async fn census(&mut self) -> Result<Census, String> {
        let ask = async {
            let keeper = self.keeper.as_mut()?;
            let _ = keeper.input.write_all(b"\n").await;
            let mut answer = Vec::new();
            while !answer.ends_with(b"\n") && answer.len() < 4096 {
                answer.extend(keeper.output.next().await?.ok()?.as_ref());
            }
            Some(String::from_utf8_lossy(&answer).into_owned())
        };
        let answer = tokio::time::timeout(PATIENCE, ask).await.map_err(|_| "it does not answer")?;
        let answer = answer.ok_or("it has ended")?;
        let numbers: Option<Vec<u64>> =
            answer.split_whitespace().map(|it| it.parse().ok()).collect();
        let Some(&[processes, starved]) = numbers.as_deref() else {
            return Err(one_line(&answer, 300));
        };
        let has_starved = std::mem::replace(&mut self.starved, starved) < starved;
        Ok(Census { is_empty: processes <= 2, has_starved })
    }

    /// Returns once its processes are gone.
    pub async fn remove(self) {
        remove(&self.engine, &self.name).await;
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // Closing the keeper's input ends one that runs. This is for one that never started.
        let (engine, name) = (self.engine.clone(), std::mem::take(&mut self.name));
        if let Ok(runtime) = runtime() {
            runtime.spawn(async move { remove(&engine, &name).await });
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whose {
    EarlierHosts,
    AnyHost,
}

/// Only a project's host makes containers with its label, and it has one host at a time.
pub(super) async fn remove_all(engine: &Engine, project: &str, whose: Whose) {
    let filters = [("label".into(), vec![format!("{PROJECT_LABEL}={project}")])];
    let options =
        ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
    let found = engine.api.list_containers(Some(options)).await.unwrap_or_default();
    let is_meant = |it: &&ContainerSummary| {
        let host = it.labels.as_ref().and_then(|labels| labels.get(HOST_LABEL));
        whose == Whose::AnyHost || host != Some(&*THIS_HOST)
    };
    let ids = found.iter().filter(is_meant).filter_map(|it| it.id.as_ref());
    futures_util::future::join_all(ids.map(|id| remove(engine, id))).await;
}
