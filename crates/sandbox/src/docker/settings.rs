//! What all of a configuration's containers share.

use std::sync::Arc;

use tokio::sync::OnceCell;
use volery_spec::{Backend, NotReady};

use super::engine::Engine;
use crate::backend::Owner;

pub(super) struct DockerSettings {
    pub image: Option<String>,
    pub docker: volery_spec::Docker,
    /// The host in `controller_url`.
    pub controller: Option<String>,
    pub owner: Owner,
    engine: OnceCell<Arc<Engine>>,
    /// Held while the image is fetched, so that several agents fetch it only once.
    pub fetching: tokio::sync::Mutex<()>,
}

impl DockerSettings {
    pub fn new(backend: &Backend, owner: Owner) -> Self {
        Self {
            image: backend.image.clone(),
            docker: backend.docker.clone(),
            controller: backend.controller_origin().and_then(|url| url.host_str().map(Into::into)),
            owner,
            engine: OnceCell::new(),
            fetching: Default::default(),
        }
    }

    /// Connects on first use. An error says what the user must do.
    pub async fn engine(&self) -> Result<&Arc<Engine>, NotReady> {
        let connect = async || {
            let engine = Engine::connect().await?;
            let name = &engine.name;
            if engine.info.memory_limit == Some(false) || engine.info.pids_limit == Some(false) {
                self.report(format!("{name} cannot apply every limit of `backend.docker`"));
            }
            if !engine.has_stock_seccomp() {
                self.report(format!(
                    "{name} has its own seccomp profile or none, so Volery's does not apply"
                ));
            }
            Ok(Arc::new(engine))
        };
        self.engine.get_or_try_init(connect).await
    }

    /// Tells the user how the preparations are going.
    pub fn report(&self, progress: String) {
        if let Some(listener) = &self.owner.on_progress {
            listener(progress);
        }
    }
}
