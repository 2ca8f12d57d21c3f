//! Routes for backlogs. A backlog's id is that of its task team.

use std::path::{Path, PathBuf};

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use volery_project::BacklogView;
use volery_service::{Accounts, BacklogOptions, Service};

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, Nothing, PathId, ProjectScope};
use super::paging::{Page, Paged};
use crate::{Problem, setup};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Backlogs")
        .get("/backlogs", list, "List the backlogs")
        .post("/backlogs", run, "Start or resume the backlog in a file, without waiting for it")
        .get("/backlogs/{team}", account, "A backlog's account")
        .get("/backlogs/{team}/markdown", markdown, "A backlog's account, as Markdown")
        .post("/backlogs/{team}/resume", resume, "Run a backlog's file again, into the same branch")
        .post("/backlogs/{team}/cancel", cancel, "Cancel a backlog's unfinished work")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunBody {
    /// A YAML file of tasks or a Markdown checklist, within the project's root.
    file: PathBuf,
    /// The branch that the work lands on. It overrides the file's.
    into: Option<String>,
    /// Refuse whatever would wait for a person, and list it in the account.
    #[serde(default)]
    unattended: bool,
    /// Give new tries to the tasks that have failed.
    #[serde(default)]
    retry: bool,
    /// Allow the file to let coding CLIs act without asking.
    #[serde(default)]
    unsafe_bypass: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ResumeBody {
    /// Give new tries to the tasks that have failed.
    #[serde(default)]
    retry: bool,
    /// Allow the file to let coding CLIs act without asking.
    #[serde(default)]
    unsafe_bypass: bool,
}

struct Markdown(String);

async fn list(scope: ProjectScope, Paged(cursor, _): Paged) -> ApiResult<Page<BacklogView>> {
    scope
        .read(move |view| {
            let rows = view.backlog_rows()?.into_iter().map(|team| (team.number, team.id));
            let Page { items, next_before, next_after } = cursor.cut(rows.collect());
            let mut accounts = Accounts::default();
            let items = items.iter().map(|id| accounts.read(view, id.as_str()));
            Ok(Page { items: items.collect::<Result<_, _>>()?, next_before, next_after })
        })
        .await
}

async fn run(
    scope: ProjectScope,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(body): JsonBody<RunBody>,
) -> ApiResult<BacklogView> {
    let RunBody { file, into, unattended, retry, unsafe_bypass } = body;
    let options = BacklogOptions { into, unattended, retries: retry, allows_bypass: unsafe_bypass };
    scope
        .delegate(async move |service| {
            let root = service.dir().origin()?.root.canonicalize()?;
            let real = root.join(&file).canonicalize().ok();
            let real = real.filter(|real| real.starts_with(&root) && real.is_file());
            let real = real.ok_or_else(|| {
                Problem::missing("file", file.display())
                    .remedy("Name a file within the project's root, by its path from there.")
            })?;
            start(service.with_key(key), &real, options).await
        })
        .await
}

async fn resume(
    scope: ProjectScope,
    PathId(id): PathId,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(ResumeBody { retry, unsafe_bypass }): JsonBody<ResumeBody>,
) -> ApiResult<BacklogView> {
    scope
        .delegate(async move |service| {
            let view = service.view()?;
            let BacklogView { file, branch, .. } = view.backlog(&id)?;
            let options = BacklogOptions {
                into: Some(branch),
                unattended: view.team_named(&id)?.settings.unattended,
                retries: retry,
                allows_bypass: unsafe_bypass,
            };
            start(service.with_key(key), &file, options).await
        })
        .await
}

/// The configuration is applied first, since a raised limit may be the reason for this run.
async fn start(
    service: Service,
    file: &Path,
    options: BacklogOptions,
) -> Result<BacklogView, Problem> {
    setup::reload(service.dir()).await?;
    let backlog = volery_config::backlog::load(file, &*service.view()?.spec()?)
        .map_err(|errors| Problem::from(errors).remedy("Correct the file, and run it again."))?;
    let team = service.run_backlog(file, backlog, options).await?;
    Ok(service.account(team.as_str())?)
}

async fn account(scope: ProjectScope, PathId(id): PathId) -> ApiResult<BacklogView> {
    scope.read(move |view| Ok(Accounts::default().read(view, &id)?)).await
}

async fn markdown(scope: ProjectScope, PathId(id): PathId) -> Result<Markdown, Problem> {
    let account = scope.project.read(move |view| Ok(Accounts::default().read(view, &id)?)).await?;
    Ok(Markdown(account.markdown() + "\n"))
}

async fn cancel(
    scope: ProjectScope,
    PathId(id): PathId,
    _: JsonBody<Nothing>,
) -> ApiResult<BacklogView> {
    scope
        .delegate(async move |service| {
            let team = service.view()?.backlog(&id)?.team_id;
            service.cancel_team(&team).await?;
            Ok(service.account(team.as_str())?)
        })
        .await
}

impl IntoResponse for Markdown {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/markdown; charset=utf-8")], self.0).into_response()
    }
}

impl OperationOutput for Markdown {
    type Inner = Self;

    fn inferred_responses(
        _: &mut GenContext,
        _: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        super::openapi::raw("text/markdown")
    }
}
