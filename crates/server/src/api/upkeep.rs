//! Backing up, restoring and removing a project.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use volery_admin::maintenance::{Backup, Inventory, Removal, Restoration, Restored, back_up};

use super::Routes;
use super::extract::{ApiResult, JsonBody, ProjectScope};
use crate::threads::detached;
use crate::{Code, Problem, ProjectRegistry};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Projects")
        .post("/backup", backup, "Write the project's state to one file")
        .post("/api/restore", restore, "Restore a project from a backup")
        .delete("", remove, "Delete the project's state")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Target {
    /// The absolute path of a new file, or of a folder, on the server's machine. By default the archive.
    path: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Restore {
    /// The absolute path of a backup on the server's machine.
    path: PathBuf,
    /// A new name for the project.
    name: Option<String>,
    /// The folder of the project's configuration, if it has moved.
    root: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remove {
    /// List what would be deleted, and delete nothing.
    #[serde(default)]
    dry_run: bool,
    /// Also delete unmerged work.
    #[serde(default)]
    force: bool,
}

fn check_absolute<'a>(mut paths: impl Iterator<Item = &'a PathBuf>) -> Result<(), Problem> {
    match paths.all(|path| path.is_absolute()) {
        true => Ok(()),
        false => Err(Problem::invalid("a path must be absolute")),
    }
}

async fn backup(
    scope: ProjectScope,
    JsonBody(Target { path }): JsonBody<Target>,
) -> ApiResult<Backup> {
    check_absolute(path.iter())?;
    scope.on_disk(move |dir| Ok(back_up(dir, path.as_deref())?)).await
}

async fn restore(
    State(registry): State<Arc<ProjectRegistry>>,
    JsonBody(body): JsonBody<Restore>,
) -> ApiResult<Restored> {
    let (Restore { path, name, root }, home) = (body, registry.home().clone());
    check_absolute(root.iter().chain([&path]))?;
    let restored = detached(async move || {
        let plan = Restoration::plan(&path, name, root.as_deref())?;
        if plan.home().path() != home.path() {
            let why = format!(
                "that project keeps its state in {}, which this server does not serve",
                plan.home().path().display()
            );
            return Err(Problem::new(Code::InvalidState, why).remedy("Use `volery restore`."));
        }
        Ok(plan.carry_out().await?)
    });
    let restored = restored.await?;
    super::steering::wait_until_served(&registry, &restored.project, None).await?;
    Ok(Json(restored))
}

async fn remove(
    scope: ProjectScope,
    JsonBody(Remove { dry_run, force }): JsonBody<Remove>,
) -> ApiResult<Inventory> {
    let inventory = scope.detached(async move |dir| {
        let removal = Removal::of(dir.home(), dir.name(), force)?;
        Ok(if dry_run { removal.survey().await } else { removal.carry_out().await }?)
    });
    let inventory = inventory.await?;
    if !dry_run {
        scope.project.retired().await;
    }
    Ok(inventory)
}
