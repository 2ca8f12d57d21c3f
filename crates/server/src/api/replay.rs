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
use super::extract::{Answer, Body, In, Query, RawBody};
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
struct Trial {
    /// The absolute path of a project file or root on the server's machine, to try on the run.
    config: Option<PathBuf>,
}

impl Trial {
    fn load(self) -> Result<Option<Loaded>, Problem> {
        let Some(path) = self.config else { return Ok(None) };
        Ok(Some(replay::load_config(&setup::source_at("config", path)?)?))
    }
}

async fn export(at: In) -> Result<Download, Problem> {
    // A slow client must not hold a read of the journal open.
    let written = at.on_disk(|dir| {
        let (file, name) = (tempfile::tempfile_in(dir.path())?, replay::file_name(dir));
        replay::export(dir, dir.path(), &file)?;
        Ok(Download { bytes: file.metadata()?.len(), file, name, picture: None })
    });
    Ok(written.await?.0)
}

async fn project(at: In, Body(trial): Body<Trial>) -> Answer<Replayed> {
    at.on_disk(|dir| Ok(replay::project(dir, trial.load()?.as_ref())?)).await
}

async fn upload(Query(trial): Query<Trial>, RawBody(bytes): RawBody) -> Answer<Replayed> {
    let replayed = blocking(move || {
        replay::file(Path::new("the body"), Cursor::new(bytes), trial.load()?.as_ref())
            .map_err(|error| Problem::invalid(error.to_string()))
    });
    replayed.await.map(Json)
}

async fn fork(at: In, Body(request): Body<ForkRequest>) -> Answer<Forked> {
    let forked = at.apart(async move |dir| Ok(volery_admin::fork::fork(&dir, &request).await?));
    let forked = forked.await?;
    super::steering::found(&at.registry, &forked.name, None).await?;
    Ok(forked)
}
