//! Which image a configuration means, and getting it.

use sha2::{Digest, Sha256};

use super::engine::{Engine, is_not_found, said};

const DOCKERFILE: &str = include_str!("Dockerfile");
/// What Suzumio's files name. No registry has it.
const SUZUMIO_IMAGE: &str = "suzumio-runner:dev";

pub(super) struct Image {
    pub name: String,
    pub is_present: bool,
}

impl Image {
    pub async fn find(engine: &Engine, written: Option<&str>) -> Result<Self, String> {
        let image = Self::named(engine, written.map_or_else(default_name, str::to_owned)).await?;
        match image.name == SUZUMIO_IMAGE && !image.is_present {
            true => Self::named(engine, default_name()).await,
            false => Ok(image),
        }
    }

    async fn named(engine: &Engine, name: String) -> Result<Self, String> {
        let options = None::<bollard::query_parameters::InspectImageOptions>;
        match engine.api.inspect_image(&name, options).await {
            Ok(_) => Ok(Self { name, is_present: true }),
            Err(error) if is_not_found(&error) => Ok(Self { name, is_present: false }),
            Err(error) => Err(format!(
                "the image `{name}` cannot be looked up ({}). Check `backend.image`",
                said(&error)
            )),
        }
    }
}

/// Tagged by its Dockerfile, so that a version of Volery with another one builds again.
fn default_name() -> String {
    let hash = Sha256::digest(DOCKERFILE);
    format!("volery-runner:{:08x}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]))
}
