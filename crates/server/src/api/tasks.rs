//! Routes for tasks. An id may be shortened to its start, as on the command line.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use volery_project::{
    EngineView, ReviewVerdict, RoleView, TaskState, TaskTimeout, TaskView, TimelineEntry,
};
use volery_service::{
    ListArgs, Object, ReportArgs, Reported, Service, SteerEvent, SteerTaskArgs, Steered,
    SubmitArgs, Submitted, Sweep, SweepOptions, Swept, TaskResult, TaskSnapshot, TaskSnapshotArgs,
    WaitArgs, Waited,
};
use volery_spec::AgentKind;

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, Nothing, PathId, ProjectScope, Query};
use super::paging::{List, Page, Paged};
use super::waits::{DEFAULT_WAIT_MS, MAX_WAIT_MS, wait_permit};
use crate::setup::{self, ConfigOutcome};
use crate::{Code, Problem};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Tasks")
        .get("/tasks", list, "List the tasks")
        .post("/tasks", submit, "Submit a task")
        .post(
            "/tasks/wait",
            wait,
            "Wait for tasks or a task team, for 45 s by default and 10 minutes at most",
        )
        .post(
            "/tasks/resume",
            resume,
            "Reload the configuration, and resume the tasks that a limit paused",
        )
        .post("/tasks/cleanup", cleanup, "Remove the tasks that have ended")
        .get("/tasks/{task}", status, "One task")
        .delete("/tasks/{task}", delete, "Remove a task that has ended, or an agent's worktree")
        .get("/tasks/{task}/snapshot", snapshot, "A task with its latest events and output")
        .get("/tasks/{task}/events", events, "A task's timeline; the cursor is `event_id`")
        .get("/tasks/{task}/result", result, "The result of a task that has ended")
        .get("/tasks/{task}/diff", diff, "The patch of a task's or an agent's worktree")
        .post("/tasks/{task}/steer", steer, "Send a message to a task")
        .post(
            "/tasks/{task}/continue",
            reopen,
            "Send a message to a task, and reopen it if it has ended",
        )
        .post("/tasks/{task}/report", report, "Report a task's progress or result")
        .post("/tasks/{task}/cancel", cancel, "Cancel a task")
        .get("/roles", roles, "The roles that a task can have")
        .get("/engines", engines, "The engines, and whether each is installed")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskListQuery {
    status: Option<TaskState>,
    agent_kind: Option<AgentKind>,
    team_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskSnapshotQuery {
    /// How many events to show. By default 10.
    events: Option<usize>,
    /// How many lines of the transcript to show. By default 80.
    lines: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Steering")]
struct TaskSteeringBody {
    message: String,
    /// Marks the message as a handoff.
    #[serde(default)]
    handoff: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ContinueBody {
    message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Report {
    /// The kind of report, such as completed, failed, blocked or progress. On a blackboard it can
    /// be any word, such as finding or decision.
    pub r#type: String,
    pub message: Option<String>,
    pub payload: Option<Object>,
    /// A reviewer must give it when `type` is completed.
    pub verdict: Option<ReviewVerdict>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Removal")]
struct RemovalQuery {
    /// Also remove unmerged work and ignored files.
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cleanup {
    /// Remove only the tasks that ended with one of these statuses.
    #[serde(default)]
    statuses: Vec<TaskState>,
    #[serde(default)]
    dry_run: bool,
    /// Also remove unmerged work and ignored files.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Patch")]
struct DiffReply {
    diff: String,
}

impl Cleanup {
    pub async fn sweep(
        self,
        service: &Service,
        team: Option<volery_spec::TeamId>,
    ) -> Result<Swept, Problem> {
        let Self { statuses, dry_run, force } = self;
        Ok(service.sweep(Sweep::Ended { team, statuses }, SweepOptions { dry_run, force }).await?)
    }
}

async fn list(
    scope: ProjectScope,
    Paged(cursor, filter): Paged<TaskListQuery>,
) -> ApiResult<Page<TaskView>> {
    let TaskListQuery { status, agent_kind, team_id } = filter;
    let status = status.map(|status| status.to_string());
    let args = ListArgs { status, agent_kind, team_id, ..ListArgs::default() };
    scope.delegate(async move |service| Ok(cursor.cut(service.tasks(&args)?))).await
}

async fn submit(
    scope: ProjectScope,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(args): JsonBody<SubmitArgs>,
) -> ApiResult<Submitted> {
    scope.delegate(async |service| Ok(service.with_key(key).submit(args).await?)).await
}

async fn wait(scope: ProjectScope, JsonBody(mut args): JsonBody<WaitArgs>) -> ApiResult<Waited> {
    let _permit = wait_permit()?;
    let millis = match args.timeout_ms {
        TaskTimeout::Configured => DEFAULT_WAIT_MS,
        TaskTimeout::Never => MAX_WAIT_MS,
        TaskTimeout::Millis(millis) => millis.min(MAX_WAIT_MS),
    };
    args.timeout_ms = TaskTimeout::Millis(millis);
    // The sender is dropped when the client disconnects, which ends the wait.
    let (_is_wanted, mut unwanted) = oneshot::channel::<()>();
    let mut changes = scope.project.changes();
    scope.delegate(async move |service| {
        let mut waiter = service.waiter(args)?;
        let deadline = Instant::now() + Duration::from_millis(millis);
        loop {
            if let Some(waited) = waiter.look()? {
                return Ok(waited);
            }
            tokio::select! {
                Ok(()) = changes.changed() => {}
                () = sleep_until(deadline) => {}
                _ = &mut unwanted => return Err(Problem::new(Code::Unavailable, "the client stopped waiting")),
            }
        }
    })
    .await
}

async fn resume(scope: ProjectScope, _: JsonBody<Nothing>) -> ApiResult<ConfigOutcome> {
    scope
        .delegate(async |service| {
            let outcome = setup::reload(service.dir()).await?;
            service.resume().await?;
            Ok(outcome)
        })
        .await
}

async fn cleanup(scope: ProjectScope, JsonBody(cleanup): JsonBody<Cleanup>) -> ApiResult<Swept> {
    scope.delegate(async |service| cleanup.sweep(&service, None).await).await
}

async fn status(scope: ProjectScope, PathId(id): PathId) -> ApiResult<TaskView> {
    scope.read(move |view| Ok(view.task(&id)?)).await
}

async fn delete(
    scope: ProjectScope,
    PathId(id): PathId,
    JsonBody(RemovalQuery { force }): JsonBody<RemovalQuery>,
) -> ApiResult<Swept> {
    scope
        .delegate(async move |service| {
            let options = SweepOptions { dry_run: false, force };
            let mut swept = service.sweep(Sweep::Named(vec![id]), options).await?;
            swept.kept.pop().map_or(Ok(swept), |kept| Err(kept.error.into()))
        })
        .await
}

async fn snapshot(
    scope: ProjectScope,
    PathId(id): PathId,
    Query(query): Query<TaskSnapshotQuery>,
) -> ApiResult<TaskSnapshot> {
    let args = TaskSnapshotArgs {
        task_id: Some(id),
        event_limit: query.events,
        transcript_lines: query.lines,
    };
    scope.delegate(async |service| Ok(service.task_snapshot(args).await?)).await
}

async fn events(
    scope: ProjectScope,
    PathId(id): PathId,
    Paged(cursor, _): Paged,
) -> ApiResult<Page<TimelineEntry>> {
    let args = ListArgs { task_id: Some(id), ..ListArgs::default() };
    scope
        .delegate(async move |service| cursor.read(|_| service.events(&args), |it| it.event_id))
        .await
}

async fn result(scope: ProjectScope, PathId(id): PathId) -> ApiResult<TaskResult> {
    scope.delegate(async move |service| Ok(service.task_result(Some(&id))?)).await
}

async fn diff(scope: ProjectScope, PathId(id): PathId) -> ApiResult<DiffReply> {
    scope
        .delegate(async move |service| {
            Ok(DiffReply { diff: String::from_utf8_lossy(&service.diff(&id).await?).into() })
        })
        .await
}

async fn steer(
    scope: ProjectScope,
    PathId(id): PathId,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(steering): JsonBody<TaskSteeringBody>,
) -> ApiResult<Steered> {
    let args = SteerTaskArgs {
        task_id: id,
        message: Some(steering.message),
        event_type: steering.handoff.then_some(SteerEvent::Handoff),
        ..SteerTaskArgs::default()
    };
    scope.delegate(async |service| Ok(service.with_key(key).steer_task(args).await?)).await
}

async fn reopen(
    scope: ProjectScope,
    PathId(id): PathId,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(ContinueBody { message }): JsonBody<ContinueBody>,
) -> ApiResult<TaskView> {
    scope
        .delegate(async move |service| {
            Ok(service.with_key(key).continue_task(&id, message).await?)
        })
        .await
}

async fn report(
    scope: ProjectScope,
    PathId(id): PathId,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(report): JsonBody<Report>,
) -> ApiResult<Reported> {
    let Report { r#type, message, payload, verdict } = report;
    let args =
        ReportArgs { r#type, message, verdict, payload, task_id: Some(id), child_token: None };
    scope.delegate(async |service| Ok(service.with_key(key).report(args).await?)).await
}

async fn cancel(
    scope: ProjectScope,
    PathId(id): PathId,
    _: JsonBody<Nothing>,
) -> ApiResult<TaskView> {
    scope
        .delegate(async move |service| {
            match service.cancel(std::slice::from_ref(&id)).await?.pop().and_then(|it| it.error) {
                Some(refusal) => Err(refusal.into()),
                None => Ok(service.view()?.task(&id)?),
            }
        })
        .await
}

async fn roles(scope: ProjectScope) -> ApiResult<List<RoleView>> {
    scope.read(|view| Ok(volery_project::roles(&*view.spec()?, true).into())).await
}

async fn engines(scope: ProjectScope) -> ApiResult<List<EngineView>> {
    let dir = scope.project.dir().clone();
    scope
        .read(move |view| Ok(volery_project::engines(&*view.spec()?, &dir.origin()?.root).into()))
        .await
}
