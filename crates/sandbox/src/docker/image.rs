//! Which image a configuration means, and getting it.

use std::collections::HashMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use bollard::errors::Error;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions, InspectImageOptions};
use futures_util::{Stream, StreamExt};
use sha2::{Digest, Sha256};
use volery_spec::NotReady;
use volery_spec::text::one_line;

use super::engine::{Engine, error_text, is_not_found};
use super::settings::DockerSettings;

const DOCKERFILE: &str = include_str!("Dockerfile");
/// The image that Suzumio's files name. No registry has it, so the default image stands in.
const SUZUMIO_IMAGE: &str = "suzumio-runner:dev";
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

pub(super) struct Image {
    pub name: String,
    pub is_present: bool,
}

impl Image {
    pub async fn find(engine: &Engine, written: Option<&str>) -> Result<Self, NotReady> {
        let image = Self::named(engine, written.map_or_else(default_name, str::to_owned)).await?;
        match image.name == SUZUMIO_IMAGE && !image.is_present {
            true => Self::named(engine, default_name()).await,
            false => Ok(image),
        }
    }

    /// Builds the default image, or pulls any other.
    pub async fn fetch(&self, engine: &Engine, settings: &DockerSettings) -> Result<(), NotReady> {
        let name = &self.name;
        if *name == default_name() {
            settings
                .report(format!("building the default image {name}, which takes a few minutes"));
            build(engine, name, settings).await.map_err(|why| {
                format!(
                    "the default image could not be built: {why}. The build needs a network; \
                     or name an image of your own in `backend.image`"
                )
            })?;
        } else {
            settings.report(format!("pulling the image {name}"));
            pull(engine, name, settings).await.map_err(|why| {
                format!(
                    "the image `{name}` is not here, and could not be pulled: {why}. Correct \
                     `backend.image`, build the image, or sign in and run `docker pull {name}`"
                )
            })?;
        }
        settings.report(format!("the image {name} is ready"));
        Ok(())
    }

    async fn named(engine: &Engine, name: String) -> Result<Self, NotReady> {
        let options = None::<InspectImageOptions>;
        match engine.api.inspect_image(&name, options).await {
            Ok(_) => Ok(Self { name, is_present: true }),
            Err(error) if is_not_found(&error) => Ok(Self { name, is_present: false }),
            Err(error) => Err(format!(
                "the image `{name}` cannot be looked up ({}). Check `backend.image`, and that \
                 the engine is running",
                error_text(&error)
            )
            .into()),
        }
    }
}

/// Tagged by its Dockerfile, so that a version of Volery with another one builds again.
fn default_name() -> String {
    let hash = Sha256::digest(DOCKERFILE);
    format!("volery-runner:{:08x}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]))
}

async fn pull(engine: &Engine, name: &str, settings: &DockerSettings) -> Result<(), NotReady> {
    // With no tag, the engine would pull them all.
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    let options = CreateImageOptions {
        from_image: Some(name.into()),
        tag: (!has_tag).then(|| "latest".into()),
        ..Default::default()
    };
    let mut progress = pin!(engine.api.create_image(Some(options), None, None));
    let mut layers = HashMap::new();
    let mut reported = None::<Instant>;
    while let Some(item) = next(&mut progress).await? {
        let (Some(layer), Some(detail)) = (item.id, item.progress_detail) else { continue };
        match (item.status.as_deref(), detail.current.zip(detail.total)) {
            (Some("Downloading"), Some(bytes)) => drop(layers.insert(layer, bytes)),
            (Some("Download complete"), _) => {
                layers.entry(layer).and_modify(|(done, total)| *done = *total);
            }
            _ => continue,
        }
        if !layers.is_empty() && reported.is_none_or(|at| at.elapsed() >= REPORT_INTERVAL) {
            reported = Some(Instant::now());
            let (done, total) =
                layers.values().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            let [done, total] = [done, total].map(|bytes| bytes as f64 / 1e6);
            settings.report(format!("pulling the image {name}: {done:.1} of {total:.1} MB"));
        }
    }
    Ok(())
}

async fn build(engine: &Engine, name: &str, settings: &DockerSettings) -> Result<(), NotReady> {
    let mut header = tar::Header::new_gnu();
    header.set_size(DOCKERFILE.len() as u64);
    header.set_mode(0o644);
    let mut context = tar::Builder::new(Vec::new());
    let context = (context.append_data(&mut header, "Dockerfile", DOCKERFILE.as_bytes()))
        .and_then(|()| context.into_inner())
        .map_err(|error| error.to_string())?;
    let network_setup = settings.network_setup(engine);
    let options = BuildImageOptions {
        t: Some(name.into()),
        rm: true,
        forcerm: true,
        // The engine keeps proxy arguments out of the image.
        buildargs: Some(network_setup.variables.into_iter().collect()),
        networkmode: network_setup.mode,
        extrahosts: network_setup.extra_host,
        ..Default::default()
    };
    let context = Some(bollard::body_full(context.into()));
    let mut progress = pin!(engine.api.build_image(options, None, context));
    let (mut last_line, mut reported) = (String::new(), Instant::now());
    loop {
        let line = match next(&mut progress).await {
            Ok(Some(item)) => one_line(&item.stream.or(item.status).unwrap_or_default(), 200),
            Ok(None) => return Ok(()),
            Err(why) => return Err(format!("{why} (after: {last_line})").into()),
        };
        if line.is_empty() || line.starts_with("Removing intermediate") {
            continue;
        }
        if reported.elapsed() >= 3 * REPORT_INTERVAL {
            reported = Instant::now();
            settings.report(format!("building {name}: {line}"));
        }
        last_line = line;
    }
}

async fn next<T>(
    progress: &mut (impl Stream<Item = Result<T, Error>> + Unpin),
) -> Result<Option<T>, NotReady> {
    let item = tokio::time::timeout(LONGEST_SILENCE, progress.next()).await;
    Ok(item
        .map_err(|_| "the engine sent nothing for 10 minutes")?
        .transpose()
        .map_err(|error| error_text(&error))?)
}
