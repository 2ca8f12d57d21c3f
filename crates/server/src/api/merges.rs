//! Routes that merge work into the checkout. Checks can take minutes, so a request waits only so
//! long, and the merge goes on without it.

use std::time::Duration;

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use volery_project::Error;
use volery_service::{Merge, Service};
use volery_spec::AgentId;

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, PathId, ProjectScope};
use super::paging::List;
use super::waits::{DEFAULT_WAIT_MS, MAX_WAIT_MS, wait_permit};
use crate::{Code, Problem};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Tasks")
        .post("/tasks/{task}/merge", task, "Merge a task's or an agent's branch into the checkout")
        .tag("Teams")
        .post("/teams/{team}/merge", team, "Merge all of a team's work into the checkout, or none")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MergeBody {
    /// Merge without running the checks.
    #[serde(default)]
    no_check: bool,
    /// How long to wait for the merge queue: 45 s by default, and 10 minutes at most. After that
    /// the status is `queued`, and the merge goes on.
    timeout_ms: Option<u64>,
}

async fn task(
    scope: ProjectScope,
    PathId(id): PathId,
    key: IdempotencyKey,
    JsonBody(body): JsonBody<MergeBody>,
) -> ApiResult<Merge> {
    let runs_checks = !body.no_check;
    let queue = async move |service: &Service| service.queue_merges(&[id], runs_checks).await;
    let merge = merge(scope, key, body.timeout_ms, queue).await?.pop();
    merge.map(Json).ok_or_else(|| Problem::new(Code::Internal, "nothing was queued"))
}

async fn team(
    scope: ProjectScope,
    PathId(id): PathId,
    key: IdempotencyKey,
    JsonBody(body): JsonBody<MergeBody>,
) -> ApiResult<List<Merge>> {
    let runs_checks = !body.no_check;
    let queue = async move |service: &Service| {
        service.queue_team_merge(&service.team_id(Some(&id))?, runs_checks).await
    };
    Ok(Json(merge(scope, key, body.timeout_ms, queue).await?.into()))
}

/// A refusal is an error. Work that went back to its agent is not, since it is still on its way.
async fn merge(
    scope: ProjectScope,
    IdempotencyKey(key): IdempotencyKey,
    timeout_ms: Option<u64>,
    queue: impl AsyncFnOnce(&Service) -> Result<Vec<AgentId>, Error> + Send + 'static,
) -> Result<Vec<Merge>, Problem> {
    let patience = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_WAIT_MS).min(MAX_WAIT_MS));
    let permit = wait_permit()?;
    let merging = scope.delegate(async move |service| {
        let (_permit, service) = (permit, service.with_key(key));
        let owners = queue(&service).await?;
        Ok(service.merges_within(&owners, Some(patience)).await?)
    });
    let Json(merges) = merging.await?;
    match merges.iter().find_map(|merge| merge.error.as_ref()) {
        Some(why) => Err(Problem::new(Code::InvalidState, why)),
        None => Ok(merges),
    }
}
