//! Routes for the configuration: the one in force, the files on disk, and the editor.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use volery_config::Diagnostic;

use super::Routes;
use super::extract::{ApiResult, JsonBody, Nothing, PathId, ProjectScope};
use super::paging::List;
use crate::editor::{self, ConfigFile, Document, Saved, Validation};
use crate::setup::{self, ConfigOutcome};
use crate::threads::blocking;

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Configuration")
        .get("/api/config/schema", schema, "The JSON Schema of a project file")
        .get("/config/resolved", resolved, "The configuration in force, without its secrets")
        .get("/config/check", check, "Validate the configuration files on disk")
        .post("/config/reload", reload, "Apply the configuration files on disk")
        .post(
            "/config/validate",
            validate,
            "Validate the whole project with one file changed, and save nothing",
        )
        .get("/config/files", files, "List the configuration's files")
        .get("/config/files/{*path}", read, "Read a file, without its secrets")
        .put("/config/files/{*path}", save, "Validate, save and apply a new or changed file")
        .delete(
            "/config/files/{*path}",
            delete,
            "Delete a file, if the project is valid without it",
        )
}

#[derive(Serialize, JsonSchema)]
struct Resolved {
    /// The configuration, in the form that `/api/config/schema` describes.
    config: Value,
    /// The same, as `volery config render` prints it.
    yaml: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Checked")]
struct ConfigVerdict {
    /// Whether the files load without errors.
    valid: bool,
    /// Whether the files match the configuration in force.
    applied: bool,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Proposed {
    path: String,
    #[serde(default)]
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Edit")]
struct ConfigEdit {
    content: String,
    /// The file's `revision` when you read it. Leave it out for a new file.
    #[serde(alias = "baseRevision")]
    base_revision: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Deletion {
    #[serde(alias = "baseRevision")]
    base_revision: String,
}

async fn schema() -> ApiResult<Value> {
    blocking(|| Ok(Json(volery_config::schema()))).await
}

async fn resolved(scope: ProjectScope) -> ApiResult<Resolved> {
    scope
        .read(|view| {
            let spec = view.spec()?;
            Ok(Resolved {
                config: volery_config::json_without_secrets(&spec),
                yaml: volery_config::render_without_secrets(&spec),
            })
        })
        .await
}

async fn check(scope: ProjectScope) -> ApiResult<ConfigVerdict> {
    let dir = scope.project.dir().clone();
    scope
        .read(move |view| {
            Ok(
                match volery_config::load_or_default(
                    &setup::source(&dir)?,
                    &volery_config::variable,
                ) {
                    Ok(loaded) => ConfigVerdict {
                        valid: true,
                        applied: loaded.spec == *view.spec()?,
                        diagnostics: loaded.notices.iter().cloned().collect(),
                    },
                    Err(errors) => ConfigVerdict {
                        valid: false,
                        applied: false,
                        diagnostics: errors.iter().cloned().collect(),
                    },
                },
            )
        })
        .await
}

async fn reload(scope: ProjectScope, _: JsonBody<Nothing>) -> ApiResult<ConfigOutcome> {
    scope.detached(async |dir| setup::reload(&dir).await).await
}

async fn validate(
    scope: ProjectScope,
    JsonBody(Proposed { path, content }): JsonBody<Proposed>,
) -> ApiResult<Validation> {
    scope.on_disk(move |dir| editor::validate(dir, &path, &content)).await
}

async fn files(scope: ProjectScope) -> ApiResult<List<ConfigFile>> {
    scope.on_disk(|dir| Ok(editor::files(dir)?.into())).await
}

async fn read(scope: ProjectScope, PathId(path): PathId) -> ApiResult<Document> {
    scope.on_disk(move |dir| editor::read(dir, &path)).await
}

async fn save(
    scope: ProjectScope,
    PathId(path): PathId,
    JsonBody(edit): JsonBody<ConfigEdit>,
) -> ApiResult<Saved> {
    scope
        .detached(async move |dir| {
            editor::save(&dir, &path, Some(&edit.content), edit.base_revision.as_deref()).await
        })
        .await
}

async fn delete(
    scope: ProjectScope,
    PathId(path): PathId,
    JsonBody(deletion): JsonBody<Deletion>,
) -> ApiResult<Saved> {
    scope
        .detached(async move |dir| {
            editor::save(&dir, &path, None, Some(&deletion.base_revision)).await
        })
        .await
}
