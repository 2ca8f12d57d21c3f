//! The Docker back end. `docs/guides/docker.md` says what a command sees.
//!
//! A container runs one command at a time, so every process in it belongs to that command. It is
//! kept for the next one that needs the same mounts and network. All talk with the engine happens on
//! a thread of its own, which lets a container be removed from any `Drop`.

mod call;
mod container;
mod engine;
mod image;
mod job;
mod plan;
mod route;
mod seccomp;
mod supervisor;
pub(crate) mod warden;

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use self::container::{Container, Whose};
use self::engine::Engine;
use self::image::Image;
use self::plan::Plan;
pub use self::route::host_gateway;
use crate::{Backend, Command, Finished, Isolation, Request, RunError, Running, blocking, locked};

/// The project that containers are made for.
#[derive(Clone, Default)]
pub struct Tenant {
    /// Labels them. No other project on the machine may have the same.
    pub project: String,
    /// `backend.docker.proxy` with its placeholders filled in, by lower-case variable.
    pub proxy: Vec<(String, String)>,
    /// Hears how a pull or build is going.
    pub listener: Option<Arc<dyn Fn(String) + Send + Sync>>,
}

/// What all of a configuration's containers share.
struct Settings {
    image: Option<String>,
    docker: volery_spec::Docker,
    /// The host in `controller_url`.
    controller: Option<String>,
    tenant: Tenant,
    engine: OnceCell<Arc<Engine>>,
    /// Held while the image is fetched, so that a team fetches it once.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub(crate) struct Containers {
    settings: Arc<Settings>,
    idle: Arc<Mutex<Vec<Container>>>,
    fault: Arc<Mutex<Option<String>>>,
}

impl fmt::Debug for Containers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Docker")
    }
}

impl Backend for Containers {
    fn isolation(&self) -> Isolation {
        Isolation::Docker
    }

    fn run(&self, request: Request) -> Running {
        let (work, fault) = (self.clone().serve(request), self.fault.clone());
        Box::pin(async move {
            let outcome = aside(work).await?;
            if let Err(RunError::Unavailable(why)) = &outcome {
                *locked(&fault) = Some(why.clone());
            }
            outcome
        })
    }

    fn separate(&self) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Self::with(self.settings.clone())))
    }

    fn release(&self) {
        locked(&self.idle).clear();
    }

    fn take_fault(&self) -> Option<String> {
        locked(&self.fault).take()
    }
}

impl Containers {
    pub(crate) fn new(backend: &volery_spec::Backend, tenant: Tenant) -> Self {
        let settings = Settings {
            image: backend.image.clone(),
            docker: backend.docker.clone(),
            controller: backend.controller().and_then(|url| url.host_str().map(Into::into)),
            tenant,
            engine: OnceCell::new(),
            fetching: Default::default(),
        };
        Self::with(Arc::new(settings))
    }

    fn with(settings: Arc<Settings>) -> Self {
        Self { settings, idle: Arc::default(), fault: Arc::default() }
    }

    async fn serve(self, request: Request) -> Result<Finished, RunError> {
        let Request { command, layout, pipes, open } = request;
        const ATTEMPTS: usize = 5;
        job::check(&command)?;
        let command = Arc::new(command);
        for _ in 0..ATTEMPTS {
            let (planned, layout) = (command.clone(), layout.clone());
            let (plan, cwd) = blocking(move || Plan::of(&planned, layout)).await??;
            let Some(mut container) = self.container(plan, &command).await? else { continue };
            container.name.2 = open;
            let (finished, container) =
                call::run(container, &self.settings, &command, &cwd, pipes).await?;
            locked(&self.idle).extend(container);
            return Ok(finished);
        }
        Err(RunError::not_started("its folders kept changing while they were mounted. Try again"))
    }

    /// `None` if what it mounted may not be what was planned.
    async fn container(
        &self,
        plan: Plan,
        command: &Command,
    ) -> Result<Option<Container>, RunError> {
        let network = command.network;
        // Any other that is on this network is out of date.
        let kept: Vec<_> = locked(&self.idle).extract_if(.., |it| it.network == network).collect();
        let kept = kept.into_iter().find(|it| it.plan == plan);
        if let Some(mut container) = kept
            && container.supervisor.greet().await.is_ok()
        {
            return Ok(Some(container));
        }
        let (engine, image) = self.settings.prepare().await.map_err(RunError::Unavailable)?;
        let watched = engine.clone();
        blocking(move || warden::post(&watched)).await?.map_err(RunError::not_started)?;
        let stamps = |plan: Plan| blocking(move || plan.stamps());
        let before = stamps(plan.clone()).await?;
        // A task of its own, so that a cancelled call cannot leave a container half made.
        let start = Container::start(engine, self.settings.clone(), image, (plan.clone(), network));
        let started = tokio::spawn(start).await.map_err(RunError::not_started)?;
        let mut container = started.map_err(RunError::Unavailable)?;
        if before.is_none() || before != stamps(plan).await? {
            return Ok(None);
        }
        call::add_account(&mut container, &command.home).await;
        Ok(Some(container))
    }
}

impl Settings {
    /// The engine, and the name of an image that it has.
    async fn prepare(&self) -> Result<(Arc<Engine>, String), String> {
        let connect = async || {
            let engine = Engine::connect().await?;
            if engine.info.memory_limit == Some(false) || engine.info.pids_limit == Some(false) {
                self.tell(format!("{} cannot apply every limit of `backend.docker`", engine.name));
            }
            if !engine.has_stock_seccomp() {
                self.tell(format!(
                    "{} has its own seccomp profile or none, so Volery's does not apply",
                    engine.name
                ));
            }
            Ok::<_, String>(Arc::new(engine))
        };
        let engine = self.engine.get_or_try_init(connect).await?;
        let _turn = self.fetching.lock().await;
        let image = Image::find(engine, self.image.as_deref()).await?;
        if !image.is_present {
            image.fetch(engine, self).await?;
        }
        Ok((engine.clone(), image.name))
    }

    fn tell(&self, news: String) {
        if let Some(listener) = &self.tenant.listener {
            listener(news);
        }
    }
}

/// Removes the containers that earlier hosts of this project left.
pub async fn remove_orphans(project: String) {
    sweep(Whose::EarlierHostsOf(project)).await;
}

/// Removes all of this project's containers, for a host that is leaving.
pub async fn remove_containers(project: String) {
    sweep(Whose::Project(project)).await;
}

async fn sweep(whose: Whose) {
    // With no engine there is nothing to remove, and the first call says what is wrong.
    let _ = aside(async move {
        if let Ok(engine) = Engine::connect().await {
            container::remove_all(&engine, &whose).await;
        }
    })
    .await;
}

fn runtime() -> Result<&'static Handle, RunError> {
    static RUNTIME: LazyLock<std::io::Result<Handle>> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("docker".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    });
    RUNTIME.as_ref().map_err(RunError::not_started)
}

/// Runs `work` on the engine's thread, and drops it when dropped.
async fn aside<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, RunError> {
    let mut tasks = JoinSet::new();
    tasks.spawn_on(work, runtime()?);
    let outcome = tasks.join_next().await.and_then(Result::ok);
    outcome.ok_or_else(|| RunError::Lost("Volery itself failed".into()))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DockerStatus {
    /// Its product, version and address.
    pub engine: String,
    /// The one that containers would use.
    pub image: String,
    /// If not, the first call pulls or builds it.
    pub has_image: bool,
    /// What the person must do, if `docker.network` does not exist.
    pub network_fault: Option<String>,
}

/// Looks at the engine and changes nothing. On an error, what the person must do.
pub async fn docker_status(backend: &volery_spec::Backend) -> Result<DockerStatus, String> {
    let look = async {
        let engine = Engine::connect().await?;
        let image = Image::find(&engine, backend.image.as_deref()).await?;
        let network_fault = engine.check_network(&backend.docker).await.err();
        Ok(DockerStatus {
            network_fault,
            engine: engine.name,
            image: image.name,
            has_image: image.is_present,
        })
    };
    let silent = |_| Err("the Docker engine did not answer in 5 seconds. Restart it".into());
    tokio::time::timeout(Duration::from_secs(5), look).await.unwrap_or_else(silent)
}
