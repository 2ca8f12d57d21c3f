//! Finds or starts a container for each command.
//!
//! A container runs one command at a time, so every process in it belongs to that command. It is
//! kept for the next command that needs the same mounts and network.

use std::fmt;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;

use super::container::{Container, ContainerSetup};
use super::engine::Engine;
use super::image::Image;
use super::plan::MountPlan;
use super::settings::DockerSettings;
use super::thread::on_engine_thread;
use super::{call, job, reaper};
use crate::command::Command;
use crate::exit::{ProcessOutput, RunError};
use crate::isolation::Isolation;
use crate::sandbox::{Request, Spawner};
use crate::sync::{blocking, blocking_io, locked};

#[derive(Clone)]
pub(super) struct Containers {
    settings: Arc<DockerSettings>,
    idle: Arc<Mutex<Vec<Container>>>,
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
                *locked(&fault) = Some(why.clone());
            }
            outcome
        })
    }

    fn separate(&self) -> Option<Arc<dyn Spawner>> {
        Some(Arc::new(Self::new(self.settings.clone())))
    }

    fn release(&self) {
        locked(&self.idle).clear();
    }

    fn take_fault(&self) -> Option<String> {
        locked(&self.fault).take()
    }
}

impl Containers {
    pub fn new(settings: Arc<DockerSettings>) -> Self {
        Self { settings, idle: Arc::default(), fault: Arc::default() }
    }

    async fn serve(self, request: Request) -> Result<ProcessOutput, RunError> {
        let Request { command, layout, mut control, guarded } = request;
        const ATTEMPTS: usize = 5;
        job::check(&command)?;
        let command = Arc::new(command);
        for _ in 0..ATTEMPTS {
            let (planned, layout) = (command.clone(), layout.clone());
            let (plan, cwd) = blocking(move || MountPlan::of(&planned, layout)).await??;
            // Fetching an image may take minutes.
            let container = tokio::select! {
                biased;
                container = self.container(plan, &command) => container?,
                () = control.stop.requested() => return Ok(ProcessOutput::stopped_before_start()),
            };
            let Some(mut container) = container else { continue };
            container.handle.guarded = guarded;
            let (output, container) =
                call::run(container, &self.settings, &command, &cwd, control).await?;
            locked(&self.idle).extend(container);
            return Ok(output);
        }
        Err(RunError::not_started("its folders kept changing while they were mounted. Try again"))
    }

    /// `None` if a folder changed while it was being mounted, so that the mount may be the wrong one.
    async fn container(
        &self,
        plan: MountPlan,
        command: &Command,
    ) -> Result<Option<Container>, RunError> {
        let network = command.network;
        let setup = ContainerSetup { plan: plan.clone(), network, link: command.proxy.clone() };
        // An idle container on this network with another setup is out of date, and is dropped here.
        let kept: Vec<_> =
            locked(&self.idle).extract_if(.., |it| it.setup.network == network).collect();
        let kept = kept.into_iter().find(|it| it.setup == setup);
        if let Some(mut container) = kept
            && container.supervisor.ping().await.is_ok()
        {
            return Ok(Some(container));
        }
        let (engine, image) =
            engine_and_image(&self.settings).await.map_err(RunError::Unavailable)?;
        let watched = engine.clone();
        blocking_io(move || reaper::start(&watched)).await?;
        let stamps = |plan: MountPlan| blocking(move || plan.stamps());
        let before = stamps(plan.clone()).await?;
        // A task of its own, so that a cancelled call cannot leave a container half made.
        let start = Container::start(engine, self.settings.clone(), image, setup);
        let started = tokio::spawn(start).await.map_err(RunError::not_started)?;
        let mut container = started.map_err(RunError::Unavailable)?;
        if before.is_none() || before != stamps(plan).await? {
            return Ok(None);
        }
        call::add_account(&mut container, &command.home).await;
        Ok(Some(container))
    }
}

/// The engine, and the name of an image that it has. An error says what the user must do.
async fn engine_and_image(settings: &DockerSettings) -> Result<(Arc<Engine>, String), String> {
    let engine = settings.engine().await?;
    let _fetching = settings.fetching.lock().await;
    let image = Image::find(engine, settings.image.as_deref()).await?;
    if !image.is_present {
        image.fetch(engine, settings).await?;
    }
    Ok((engine.clone(), image.name))
}
