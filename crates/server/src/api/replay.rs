//! Export, replay and fork.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use volery_admin::fork::{ForkRequest, Forked};
use volery_admin::replay::{self, Replayed};
use volery_config::Loaded;

use super::Routes;
use super::extract::{ApiResult, JsonBody, ProjectScope, Query, RawBody};
use super::files::Download;
use crate::threads::blocking;
use crate::{Problem, setup};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Replay")
        .get("/export", export, "Download the run as one file, without secrets")
        .post("/replay", project, "Replay the run, and compare each decision. It changes nothing")
        .post("/api/replay", upload, "Replay an exported run of up to 32 MiB")
        .post("/fork", fork, "Make a new project from an event of this one")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Trial")]
struct ReplayOptions {
    /// Replay under this configuration: the absolute path of a project file or root on the server's
    /// machine.
    config: Option<PathBuf>,
}

impl ReplayOptions {
    fn load(self) -> Result<Option<Loaded>, Problem> {
        let Some(path) = self.config else { return Ok(None) };
        Ok(Some(replay::load_config(&setup::source_at("config", path)?)?))
    }
}

async fn export(scope: ProjectScope) -> Result<Download, Problem> {
    // The export goes to a temporary file first, so that a slow client cannot hold a read
    // transaction open.
    let written = scope.on_disk(|dir| {
        let (file, name) = (tempfile::tempfile_in(dir.path())?, replay::file_name(dir));
        replay::export(dir, dir.path(), &file)?;
        Ok(Download { bytes: file.metadata()?.len(), file, name, picture: None })
    });
    Ok(written.await?.0)
}

async fn project(
    scope: ProjectScope,
    JsonBody(options): JsonBody<ReplayOptions>,
) -> ApiResult<Replayed> {
    scope.on_disk(|dir| Ok(replay::project(dir, options.load()?.as_ref())?)).await
}

async fn upload(
    Query(options): Query<ReplayOptions>,
    RawBody(bytes): RawBody,
) -> ApiResult<Replayed> {
    let replayed = blocking(move || {
        replay::file(Path::new("the body"), Cursor::new(bytes), options.load()?.as_ref())
            .map_err(|error| Problem::invalid(error.to_string()))
    });
    replayed.await.map(Json)
}

async fn fork(scope: ProjectScope, JsonBody(request): JsonBody<ForkRequest>) -> ApiResult<Forked> {
    let forked =
        scope.detached(async move |dir| Ok(volery_admin::fork::fork(&dir, &request).await?));
    let forked = forked.await?;
    super::steering::wait_until_served(&scope.registry, &forked.name, None).await?;
    Ok(forked)
}
