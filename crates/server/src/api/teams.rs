//! Routes for task teams, and for the strategies that start them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_project::{StrategyView, TeamResult, TeamSnapshot, TeamView, TimelineEntry};
use volery_service::{
    CreateTeamArgs, Handled, ListArgs, NoteArgs, Reported, StartTeamArgs, SteerTeamArgs, Swept,
    TeamSnapshotArgs, TeamStarted, TeamSteered,
};
use volery_spec::{Position, TeamId};

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, Nothing, PathId, ProjectScope, Query};
use super::paging::{List, Page, Paged};
use super::tasks::{Cleanup, Report};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Teams")
        .get("/teams", list, "List the task teams")
        .post("/teams", create, "Create an empty task team")
        .post("/teams/start", start, "Start a task team from a strategy")
        .get("/teams/{team}", status, "One team, with its tasks")
        .delete("/teams/{team}", delete, "Remove a team that has no tasks")
        .get("/teams/{team}/snapshot", snapshot, "A team with its blackboard and latest events")
        .get("/teams/{team}/events", events, "A team's timeline; the cursor is `event_id`")
        .get("/teams/{team}/result", result, "A team's result")
        .post("/teams/{team}/steer", steer, "Send a message to a team's unfinished tasks")
        .post("/teams/{team}/report", note, "Write on a team's blackboard")
        .post("/teams/{team}/cancel", cancel, "Cancel a team's unfinished tasks")
        .post("/teams/{team}/cleanup", cleanup, "Remove a team's tasks that have ended")
        .get("/strategies", strategies, "List the strategies")
        .get("/strategies/{strategy}", strategy, "What a strategy's coordinator is told")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TeamListQuery {
    status: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TeamSnapshotQuery {
    /// How many events and blackboard entries to show. By default 20.
    events: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Steering")]
struct TeamSteeringBody {
    message: String,
    /// Send it only to the tasks in this position.
    position: Option<Position>,
    /// Send it only to these tasks.
    #[serde(default)]
    task_ids: Vec<String>,
    /// Whether to add the latest blackboard entries to the message. By default true.
    include_blackboard: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Objective {
    /// The objective to fill into the prompt.
    objective: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct TeamRemoved {
    team_id: TeamId,
}

async fn list(
    scope: ProjectScope,
    Paged(cursor, TeamListQuery { status }): Paged<TeamListQuery>,
) -> ApiResult<Page<TeamView>> {
    let args = ListArgs { status, ..ListArgs::default() };
    scope.delegate(async move |service| Ok(cursor.cut(service.teams(&args)?))).await
}

async fn create(
    scope: ProjectScope,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(args): JsonBody<CreateTeamArgs>,
) -> ApiResult<TeamView> {
    scope.delegate(async |service| Ok(service.with_key(key).create_team(args).await?)).await
}

async fn start(
    scope: ProjectScope,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(args): JsonBody<StartTeamArgs>,
) -> ApiResult<TeamStarted> {
    scope.delegate(async |service| Ok(service.with_key(key).start_team(args).await?)).await
}

async fn status(scope: ProjectScope, PathId(id): PathId) -> ApiResult<TeamView> {
    scope.read(move |view| Ok(view.team(&id)?)).await
}

async fn delete(
    scope: ProjectScope,
    PathId(id): PathId,
    _: JsonBody<Nothing>,
) -> ApiResult<TeamRemoved> {
    scope
        .delegate(async move |service| {
            let team_id = service.team_id(Some(&id))?;
            service.delete_team(&team_id).await?;
            Ok(TeamRemoved { team_id })
        })
        .await
}

async fn snapshot(
    scope: ProjectScope,
    PathId(id): PathId,
    Query(query): Query<TeamSnapshotQuery>,
) -> ApiResult<TeamSnapshot> {
    let args = TeamSnapshotArgs { team_id: Some(id), event_limit: query.events };
    scope.delegate(async |service| Ok(service.team_snapshot(args)?)).await
}

async fn events(
    scope: ProjectScope,
    PathId(id): PathId,
    Paged(cursor, _): Paged,
) -> ApiResult<Page<TimelineEntry>> {
    let args = ListArgs { team_id: Some(id), ..ListArgs::default() };
    scope
        .delegate(async move |service| cursor.read(|_| service.events(&args), |it| it.event_id))
        .await
}

async fn result(scope: ProjectScope, PathId(id): PathId) -> ApiResult<TeamResult> {
    scope.read(move |view| Ok(view.team_result(&id)?)).await
}

async fn steer(
    scope: ProjectScope,
    PathId(id): PathId,
    JsonBody(steering): JsonBody<TeamSteeringBody>,
) -> ApiResult<TeamSteered> {
    let TeamSteeringBody { message, position, task_ids, include_blackboard } = steering;
    let args = SteerTeamArgs {
        team_id: Some(id),
        message,
        position,
        task_ids,
        include_blackboard,
        ..SteerTeamArgs::default()
    };
    scope.delegate(async |service| Ok(service.steer_team(args).await?)).await
}

async fn note(
    scope: ProjectScope,
    PathId(id): PathId,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(report): JsonBody<Report>,
) -> ApiResult<Reported> {
    let args = NoteArgs {
        team_id: Some(id),
        event_type: report.r#type,
        message: report.message.unwrap_or_default(),
        payload: report.payload,
        ..NoteArgs::default()
    };
    scope.delegate(async |service| Ok(service.with_key(key).note(args).await?)).await
}

async fn cancel(
    scope: ProjectScope,
    PathId(id): PathId,
    _: JsonBody<Nothing>,
) -> ApiResult<List<Handled>> {
    scope
        .delegate(async move |service| {
            Ok(service.cancel_team(&service.team_id(Some(&id))?).await?.into())
        })
        .await
}

async fn cleanup(
    scope: ProjectScope,
    PathId(id): PathId,
    JsonBody(cleanup): JsonBody<Cleanup>,
) -> ApiResult<Swept> {
    scope
        .delegate(async move |service| {
            cleanup.sweep(&service, Some(service.team_id(Some(&id))?)).await
        })
        .await
}

async fn strategies(scope: ProjectScope) -> ApiResult<List<StrategyView>> {
    scope.read(|view| Ok(StrategyView::all(&*view.spec()?).into())).await
}

async fn strategy(
    scope: ProjectScope,
    PathId(name): PathId,
    Query(query): Query<Objective>,
) -> ApiResult<StrategyView> {
    scope
        .read(move |view| {
            Ok(StrategyView::named(&*view.spec()?, &name)?.rendered(query.objective.as_deref()))
        })
        .await
}
