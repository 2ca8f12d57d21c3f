//! Finds or starts a container for each command.
//!
//! A container runs one command at a time, so every process in it belongs to that command. It is
//! kept for the next command that needs the same mounts and network.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::container::{Container, ContainerSetup};
use super::plan::MountPlan;
use super::settings::DockerSettings;
use super::shared_network::{SharedNetwork, SharedNetworks};
use super::starter::ContainerStarter;
use super::thread::on_engine_thread;
use super::{call, job};
use crate::blocking::blocking;
use crate::command::SandboxCommand;
use crate::exit::{ProcessOutput, RunError};
use crate::isolation::Isolation;
use crate::sandbox::{Request, Spawner};

#[derive(Clone)]
pub(super) struct Containers {
    settings: Arc<DockerSettings>,
    idle: Arc<Mutex<Vec<Container>>>,
    networks: SharedNetworks,
    fault: Arc<Mutex<Option<String>>>,
}

impl fmt::Debug for Containers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Docker")
    }
}

impl Spawner for Containers {
    fn isolation(&self) -> Isolation {
        Isolation::Docker
    }

    fn run(&self, request: Request) -> BoxFuture<'static, Result<ProcessOutput, RunError>> {
        let (work, fault) = (self.clone().serve(request), self.fault.clone());
        Box::pin(async move {
            let outcome = on_engine_thread(work).await?;
            if let Err(RunError::Unavailable(why)) = &outcome {
                *fault.lock() = Some(why.clone());
            }
            outcome
        })
    }

    fn separate(&self) -> Option<Arc<dyn Spawner>> {
        Some(Arc::new(Self::new(self.settings.clone())))
    }

    fn release(&self) {
        self.idle.lock().clear();
    }

    fn take_fault(&self) -> Option<String> {
        self.fault.lock().take()
    }
}

impl Containers {
    pub fn new(settings: Arc<DockerSettings>) -> Self {
        Self { settings, idle: Arc::default(), networks: Default::default(), fault: Arc::default() }
    }

    async fn serve(self, request: Request) -> Result<ProcessOutput, RunError> {
        let Request { command, layout, mut control, guarded, bounds: _ } = request;
        const ATTEMPTS: usize = 5;
        job::check(&command)?;
        let command = Arc::new(command);
        let lock = control.ends.lock.as_ref().map(rustix::fs::fstat).transpose();
        let lock = lock.map_err(RunError::not_started)?;
        let lock = lock.map(|file| format!("{}:{}", file.st_dev, file.st_ino));
        let is_background = control.options.is_background;
        let shared = tokio::select! {
            biased;
            shared = self.networks.for_command(&self.settings, &command, is_background) => shared?,
            () = control.stop.requested() => return Ok(ProcessOutput::stopped_before_start()),
        };
        for _ in 0..ATTEMPTS {
            let (planned, layout) = (command.clone(), layout.clone());
            let (plan, cwd) = blocking(move || MountPlan::of(&planned, layout)).await??;
            // Fetching an image may take minutes.
            let container = tokio::select! {
                biased;
                container = self.container(plan, &command, (shared.as_ref(), lock.clone())) => container?,
                () = control.stop.requested() => return Ok(ProcessOutput::stopped_before_start()),
            };
            let Some(mut container) = container else { continue };
            container.handle.guarded = guarded;
            let (output, container) =
                call::run(container, &self.settings, &command, &cwd, control).await?;
            self.idle.lock().extend(container);
            return Ok(output);
        }
        Err(RunError::not_started("its folders kept changing while they were mounted. Try again"))
    }

    /// `None` if a folder changed while it was being mounted, so that the mount may be the wrong one.
    async fn container(
        &self,
        plan: MountPlan,
        command: &SandboxCommand,
        (shared, lock): (Option<&Arc<SharedNetwork>>, Option<String>),
    ) -> Result<Option<Container>, RunError> {
        let network = command.network;
        let joins = shared.map(|shared| shared.name.clone());
        let setup = ContainerSetup {
            plan: plan.clone(),
            network,
            link: command.proxy.clone(),
            joins,
            lock,
        };
        // An idle container on this network with another setup is out of date, and is dropped here.
        let kept: Vec<_> =
            self.idle.lock().extract_if(.., |it| it.setup.network == network).collect();
        let kept = kept.into_iter().find(|it| it.setup == setup);
        if let Some(mut container) = kept
            && container.supervisor.ping().await.is_ok()
        {
            return Ok(Some(container));
        }
        let starter = ContainerStarter::prepare(&self.settings).await?;
        let stamps = |plan: MountPlan| blocking(move || plan.stamps());
        let before = stamps(plan.clone()).await?;
        let mut container = starter.start(setup).await?;
        container.handle.network = shared.cloned().map(|shared| shared as _);
        if before.is_none() || before != stamps(plan).await? {
            return Ok(None);
        }
        call::add_account(&mut container, &command.home).await;
        Ok(Some(container))
    }
}
