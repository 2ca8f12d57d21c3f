//! Routes for approvals, and for the people on chat platforms whom approvals admit.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_core::{ApprovalId, GrantExtent, SiteOp, Verdict};
use volery_project::{ApprovalView, Command, Error, SenderView, SiteView};

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, PathId, ProjectScope, ShownCode};
use super::paging::List;
use super::projects::Unreadable;
use super::steering::CommitReply;
use crate::ProjectRegistry;

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Approvals")
        .get("/api/approvals", inbox, "The open approvals of every project, oldest first")
        .get("/approvals", list, "The open approvals, oldest first")
        .post("/approvals/{approval}/allow", allow, "Let the call run, or the change apply")
        .post("/approvals/{approval}/deny", deny, "Refuse the call or the change")
        .get(
            "/senders",
            senders,
            "The people on chat platforms who were admitted or denied, or are waiting",
        )
        .post("/senders/{sender}/forget", forget, "Forget that a person was admitted or denied")
        .get("/hosts", hosts, "The network hosts that every agent may reach")
        .post("/hosts/{host}/forget", forget_host, "Forget a host that was remembered")
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Inbox")]
struct ApprovalList {
    items: Vec<ProjectApproval>,
    /// The projects whose journal cannot be read.
    unreadable: Vec<Unreadable>,
}

#[derive(Serialize, JsonSchema)]
struct ProjectApproval {
    project: String,
    #[serde(flatten)]
    approval: ApprovalView,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Allow {
    /// Also allow the later calls in the same chat that the approval's `scope` covers. Set at most
    /// one of these, for an entry of the approval's `offers`.
    #[serde(default)]
    for_chat: bool,
    /// The same for its task.
    #[serde(default)]
    for_task: bool,
    /// Allow the host for the rest of the agent team's run.
    #[serde(default)]
    for_run: bool,
    /// Allow the host for every agent of the project.
    #[serde(default)]
    for_project: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Deny {
    /// The reason, which the agent is told.
    reason: Option<String>,
}

async fn inbox(State(registry): State<Arc<ProjectRegistry>>) -> ApiResult<ApprovalList> {
    let (mut items, mut unreadable) = (Vec::new(), Vec::new());
    for project in registry.projects() {
        let name = || project.name().to_owned();
        match project.read(|view| Ok(view.approvals()?)).await {
            Ok(open) => items.extend(
                open.into_iter().map(|approval| ProjectApproval { project: name(), approval }),
            ),
            Err(error) => unreadable.push(Unreadable { name: name(), error }),
        }
    }
    items.sort_by_key(|it| it.approval.asked_at.0);
    Ok(Json(ApprovalList { items, unreadable }))
}

async fn list(scope: ProjectScope) -> ApiResult<List<ApprovalView>> {
    scope.read(|view| Ok(view.approvals()?.into())).await
}

async fn allow(
    scope: ProjectScope,
    PathId(id): PathId<u64>,
    shown: ShownCode,
    key: IdempotencyKey,
    JsonBody(allow): JsonBody<Allow>,
) -> ApiResult<CommitReply> {
    let asked = [
        (allow.for_chat, GrantExtent::Chat),
        (allow.for_task, GrantExtent::Task),
        (allow.for_run, GrantExtent::Run),
        (allow.for_project, GrantExtent::Project),
    ];
    let mut extents = asked.into_iter().filter_map(|(is_set, extent)| is_set.then_some(extent));
    let verdict = extents.next().map_or(Verdict::Allow, GrantExtent::verdict);
    if extents.next().is_some() {
        let why = "set at most one of `for_chat`, `for_task`, `for_run` and `for_project`";
        return Err(Error::Usage(why.into()).into());
    }
    scope.answer(key, shown, Command::Answer(ApprovalId(id), verdict)).await
}

async fn deny(
    scope: ProjectScope,
    PathId(id): PathId<u64>,
    shown: ShownCode,
    key: IdempotencyKey,
    JsonBody(Deny { reason }): JsonBody<Deny>,
) -> ApiResult<CommitReply> {
    scope.answer(key, shown, Command::Answer(ApprovalId(id), Verdict::Deny { reason })).await
}

async fn senders(scope: ProjectScope) -> ApiResult<List<SenderView>> {
    scope.read(|view| Ok(view.senders()?.into())).await
}

async fn forget(
    scope: ProjectScope,
    PathId(id): PathId,
    key: IdempotencyKey,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::ForgetSender(id)).await
}

// The names of these two handlers are their ids in the OpenAPI document.
async fn hosts(scope: ProjectScope) -> ApiResult<List<SiteView>> {
    scope.read(|view| Ok(view.sites()?.into())).await
}

async fn forget_host(
    scope: ProjectScope,
    PathId(site): PathId,
    key: IdempotencyKey,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::Site(SiteOp::Forget { site })).await
}
