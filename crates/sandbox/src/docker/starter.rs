//! Gets the engine and the image ready, and starts containers.

use std::path::PathBuf;
use std::sync::Arc;

use volery_spec::NotReady;

use super::container::{Container, ContainerFilter, ContainerSetup, remove_all};
use super::engine::Engine;
use super::image::Image;
use super::libraries::Libraries;
use super::reaper;
use super::settings::DockerSettings;
use crate::blocking::blocking_io;
use crate::exit::RunError;

pub(super) struct ContainerStarter {
    settings: Arc<DockerSettings>,
    engine: Arc<Engine>,
    image: String,
}

impl ContainerStarter {
    /// Fetching the image may take minutes.
    pub async fn prepare(settings: &Arc<DockerSettings>) -> Result<Self, RunError> {
        let (engine, image) =
            engine_and_image(settings).await.map_err(|why| RunError::Unavailable(why.into()))?;
        let watched = engine.clone();
        blocking_io(move || reaper::start(&watched)).await?;
        Ok(Self { settings: settings.clone(), engine, image })
    }

    pub async fn start(&self, setup: ContainerSetup) -> Result<Container, RunError> {
        // A killed process has let go of the lock, but its container may still be ending.
        if let Some(lock) = &setup.lock {
            remove_all(&self.engine, &ContainerFilter::Lock(lock.clone())).await;
        }
        let programs = setup.plan.programs.clone();
        let mut container = self.start_with(setup.clone(), Vec::new()).await?;
        if programs.is_empty() {
            return Ok(container);
        }
        // Only a container can tell what its image has, and it cannot be given mounts afterwards.
        let needed = blocking_io(move || Libraries::of_all(&programs)).await?;
        let lacking = container.supervisor.missing(needed).await.map_err(RunError::not_started)?;
        match lacking.is_empty() {
            true => Ok(container),
            false => self.start_with(setup, lacking).await,
        }
    }

    async fn start_with(
        &self,
        setup: ContainerSetup,
        libraries: Vec<PathBuf>,
    ) -> Result<Container, RunError> {
        let Self { settings, engine, image } = self;
        // A task of its own, so that a cancelled call cannot leave a container half made.
        let start =
            Container::start(engine.clone(), settings.clone(), image.clone(), (setup, libraries));
        tokio::spawn(start)
            .await
            .map_err(RunError::not_started)?
            .map_err(|why| RunError::Unavailable(why.into()))
    }
}

/// The engine, and the name of an image that it has. An error says what the user must do.
async fn engine_and_image(settings: &DockerSettings) -> Result<(Arc<Engine>, String), NotReady> {
    let engine = settings.engine().await?;
    let _fetching = settings.fetching.lock().await;
    let image = Image::find(engine, settings.image.as_deref()).await?;
    if !image.is_present {
        image.fetch(engine, settings).await?;
    }
    Ok((engine.clone(), image.name))
}
