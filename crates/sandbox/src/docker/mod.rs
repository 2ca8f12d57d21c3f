//! The Docker back end.

#![allow(dead_code)]

mod engine;
mod image;

use std::time::Duration;

use self::engine::Engine;
use self::image::Image;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DockerStatus {
    /// Its product, version and address.
    pub engine: String,
    /// The one that containers would use.
    pub image: String,
    /// If not, the first call pulls or builds it.
    pub has_image: bool,
}

/// Looks at the engine and changes nothing. On an error, what the person must do.
pub async fn docker_status(backend: &volery_spec::Backend) -> Result<DockerStatus, String> {
    let look = async {
        let engine = Engine::connect().await?;
        let image = Image::find(&engine, backend.image.as_deref()).await?;
        Ok(DockerStatus { engine: engine.name, image: image.name, has_image: image.is_present })
    };
    let silent = |_| Err("the Docker engine did not answer in 5 seconds. Restart it".into());
    tokio::time::timeout(Duration::from_secs(5), look).await.unwrap_or_else(silent)
}
