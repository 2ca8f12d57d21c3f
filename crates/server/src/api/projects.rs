//! Projects as a whole.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_admin::doctor::{Finding, examine};
use volery_admin::launch::Runnable;
use volery_config::Source;
use volery_project::trust::Work;
use volery_project::{AgentView, StatusView};

use super::Routes;
use super::extract::{ApiResult, JsonBody, ProjectScope};
use super::paging::List;
use crate::setup::{self, ConfigOutcome};
use crate::threads::detached;
use crate::{Code, Hosting, Problem, ProjectHandle, ProjectRegistry};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Projects")
        .get("/api/projects", list, "List the projects")
        .post("/api/projects", register, "Register or update a project, without starting it")
        .get("", status, "The project's status, agents and spend")
        .get("/task", task, "The `task` in the project's configuration")
        .get("/agents", agents, "The configured agents, and what each is doing")
        .get("/report", report, "The latest report")
        .get("/doctor", doctor, "Check the machine and the project's state")
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    #[serde(flatten)]
    status: StatusView,
    hosting: Hosting,
    /// The last event's sequence number.
    last_seq: u64,
}

#[derive(Serialize, JsonSchema)]
struct Projects {
    items: Vec<Summary>,
    /// The projects whose journal cannot be read.
    unreadable: Vec<Unreadable>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Unreadable {
    pub name: String,
    pub error: Problem,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Registration {
    /// The absolute path of a project file, or of a project's root, on the server's machine.
    path: PathBuf,
    /// A name for the project, in place of the configured one.
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ProjectTask {
    task: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ProjectReport {
    /// Markdown. `null` until one is submitted.
    report: Option<String>,
}

async fn summary(project: &ProjectHandle) -> Result<Summary, Problem> {
    let hosting_state = project.hosting_state();
    let read = project.read(move |view| {
        let status = view.status(hosting_state.is_hosted())?;
        Ok(Summary { status, hosting: hosting_state.hosting, last_seq: view.last_seq()? })
    });
    read.await
}

async fn list(State(registry): State<Arc<ProjectRegistry>>) -> ApiResult<Projects> {
    let (mut items, mut unreadable) = (Vec::new(), Vec::new());
    for project in registry.projects() {
        match summary(&project).await {
            Ok(summary) => items.push(summary),
            Err(error) => unreadable.push(Unreadable { name: project.name().into(), error }),
        }
    }
    Ok(Json(Projects { items, unreadable }))
}

async fn register(
    State(registry): State<Arc<ProjectRegistry>>,
    JsonBody(body): JsonBody<Registration>,
) -> ApiResult<ConfigOutcome> {
    let home = registry.home().clone();
    let outcome = detached(async move || {
        let Registration { path, name } = body;
        let source = Source { name, ..setup::source_at("path", path)? };
        let files = volery_config::load(&source, &volery_config::variable)?;
        let files = Runnable::new(files, &source, Work::Agents)?;
        let own = volery_project::trust::home_of(&files.origin.root)?;
        if own.path() != home.path() {
            let why = format!(
                "that project keeps its state in {}, which this server does not serve",
                own.path().display()
            );
            return Err(
                Problem::new(Code::InvalidState, why).remedy("Run `volery serve` in its folder.")
            );
        }
        setup::apply(&home, files).await
    });
    let outcome = outcome.await?;
    super::steering::wait_until_served(&registry, &outcome.project, None).await?;
    Ok(Json(outcome))
}

async fn status(scope: ProjectScope) -> ApiResult<Summary> {
    summary(&scope.project).await.map(Json)
}

async fn task(scope: ProjectScope) -> ApiResult<ProjectTask> {
    scope.read(|view| Ok(ProjectTask { task: view.spec()?.task.clone() })).await
}

async fn agents(scope: ProjectScope) -> ApiResult<List<AgentView>> {
    let mut agents = summary(&scope.project).await?.status.agents;
    agents.retain(|agent| !agent.id.is_instance());
    Ok(Json(agents.into()))
}

async fn report(scope: ProjectScope) -> ApiResult<ProjectReport> {
    scope.read(|view| Ok(ProjectReport { report: view.report()? })).await
}

async fn doctor(scope: ProjectScope) -> ApiResult<List<Finding>> {
    scope.detached(async |dir| Ok(examine(&setup::source(&dir)?, Some(dir)).await?.into())).await
}
