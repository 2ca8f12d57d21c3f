//! Teams of tasks, and the strategies that start them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_project::{StrategyView, TeamResult, TeamSnapshot, TeamView, TimelineEntry};
use volery_service::{
    CreateTeamArgs, Handled, ListArgs, NoteArgs, Reported, StartTeamArgs, SteerTeamArgs, Swept,
    TeamSnapshotArgs, TeamStarted, TeamSteered,
};
use volery_spec::{Position, TeamId};

use super::Routes;
use super::extract::{Answer, Body, Id, In, Key, Nothing, Query};
use super::paging::{List, Page, Paged};
use super::tasks::{Cleanup, Report};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Teams")
        .get("/teams", list, "List the teams")
        .post("/teams", create, "Make an empty team")
        .post("/teams/start", start, "Start a team from a strategy")
        .get("/teams/{team}", status, "One team, with its tasks")
        .delete("/teams/{team}", delete, "Remove a team that has no tasks")
        .get("/teams/{team}/snapshot", snapshot, "A team with its blackboard and latest events")
        .get("/teams/{team}/events", events, "A team's timeline; the cursor is `event_id`")
        .get("/teams/{team}/result", result, "What a team has come to")
        .post("/teams/{team}/steer", steer, "Tell its live tasks something")
        .post("/teams/{team}/report", note, "Write on its blackboard")
        .post("/teams/{team}/cancel", cancel, "Cancel its tasks that have not ended")
        .post("/teams/{team}/cleanup", cleanup, "Remove its tasks that have ended")
        .get("/strategies", strategies, "List the strategies")
        .get("/strategies/{strategy}", strategy, "What a strategy's coordinator is told")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Filter {
    status: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Depth {
    /// By default 20.
    events: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steering {
    message: String,
    /// Only the tasks in this position.
    position: Option<Position>,
    /// Only these tasks.
    #[serde(default)]
    task_ids: Vec<String>,
    /// By default true.
    include_blackboard: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Objective {
    /// Renders the strategy for it.
    objective: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct TeamRemoved {
    team_id: TeamId,
}

async fn list(at: In, Paged(cursor, Filter { status }): Paged<Filter>) -> Answer<Page<TeamView>> {
    let args = ListArgs { status, ..ListArgs::default() };
    at.delegate(async move |service| Ok(cursor.cut(service.teams(&args)?))).await
}

async fn create(at: In, Key(key): Key, Body(args): Body<CreateTeamArgs>) -> Answer<TeamView> {
    at.delegate(async |service| Ok(service.with_key(key).create_team(args).await?)).await
}

async fn start(at: In, Key(key): Key, Body(args): Body<StartTeamArgs>) -> Answer<TeamStarted> {
    at.delegate(async |service| Ok(service.with_key(key).start_team(args).await?)).await
}

async fn status(at: In, Id(id): Id) -> Answer<TeamView> {
    at.read(move |view| Ok(view.team(&id)?)).await
}

async fn delete(at: In, Id(id): Id, _: Body<Nothing>) -> Answer<TeamRemoved> {
    at.delegate(async move |service| {
        let team_id = service.team_id(Some(&id))?;
        service.delete_team(&team_id).await?;
        Ok(TeamRemoved { team_id })
    })
    .await
}

async fn snapshot(at: In, Id(id): Id, Query(depth): Query<Depth>) -> Answer<TeamSnapshot> {
    let args = TeamSnapshotArgs { team_id: Some(id), event_limit: depth.events };
    at.delegate(async |service| Ok(service.team_snapshot(args)?)).await
}

async fn events(at: In, Id(id): Id, Paged(cursor, _): Paged) -> Answer<Page<TimelineEntry>> {
    let args = ListArgs { team_id: Some(id), ..ListArgs::default() };
    at.delegate(async move |service| cursor.read(|_| service.events(&args), |it| it.event_id)).await
}

async fn result(at: In, Id(id): Id) -> Answer<TeamResult> {
    at.read(move |view| Ok(view.team_result(&id)?)).await
}

async fn steer(at: In, Id(id): Id, Body(steering): Body<Steering>) -> Answer<TeamSteered> {
    let Steering { message, position, task_ids, include_blackboard } = steering;
    let args = SteerTeamArgs {
        team_id: Some(id),
        message,
        position,
        task_ids,
        include_blackboard,
        ..SteerTeamArgs::default()
    };
    at.delegate(async |service| Ok(service.steer_team(args).await?)).await
}

async fn note(at: In, Id(id): Id, Key(key): Key, Body(report): Body<Report>) -> Answer<Reported> {
    let args = NoteArgs {
        team_id: Some(id),
        event_type: report.r#type,
        message: report.message.unwrap_or_default(),
        payload: report.payload,
        ..NoteArgs::default()
    };
    at.delegate(async |service| Ok(service.with_key(key).note(args).await?)).await
}

async fn cancel(at: In, Id(id): Id, _: Body<Nothing>) -> Answer<List<Handled>> {
    at.delegate(async move |service| {
        Ok(service.cancel_team(&service.team_id(Some(&id))?).await?.into())
    })
    .await
}

async fn cleanup(at: In, Id(id): Id, Body(cleanup): Body<Cleanup>) -> Answer<Swept> {
    at.delegate(async move |service| {
        cleanup.sweep(&service, Some(service.team_id(Some(&id))?)).await
    })
    .await
}

async fn strategies(at: In) -> Answer<List<StrategyView>> {
    at.read(|view| Ok(StrategyView::all(&*view.spec()?).into())).await
}

async fn strategy(at: In, Id(name): Id, Query(query): Query<Objective>) -> Answer<StrategyView> {
    at.read(move |view| {
        Ok(StrategyView::named(&*view.spec()?, &name)?.rendered(query.objective.as_deref()))
    })
    .await
}
