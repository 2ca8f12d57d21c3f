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
use super::extract::{Answer, Body, In};
use super::paging::List;
use crate::setup::{self, Adoption};
use crate::threads::apart;
use crate::{Code, Hosting, Problem, Project, ProjectRegistry};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Projects")
        .get("/api/projects", list, "List the projects")
        .post("/api/projects", register, "Register or update a project, without starting it")
        .get("", status, "The project at a glance")
        .get("/task", task, "The task in its configuration")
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
    /// Those whose journal cannot be read.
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
    /// In place of the configured one.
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

async fn summary(project: &Project) -> Result<Summary, Problem> {
    let presence = project.presence();
    let read = project.read(move |view| {
        let status = view.status(presence.is_hosted())?;
        Ok(Summary { status, hosting: presence.hosting, last_seq: view.last_seq()? })
    });
    read.await
}

async fn list(State(registry): State<Arc<ProjectRegistry>>) -> Answer<Projects> {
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
    Body(body): Body<Registration>,
) -> Answer<Adoption> {
    let home = registry.home().clone();
    let adoption = apart(async move || {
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
        setup::adopt(&home, files).await
    });
    let adoption = adoption.await?;
    super::steering::found(&registry, &adoption.project, None).await?;
    Ok(Json(adoption))
}

async fn status(at: In) -> Answer<Summary> {
    summary(&at.project).await.map(Json)
}

async fn task(at: In) -> Answer<ProjectTask> {
    at.read(|view| Ok(ProjectTask { task: view.spec()?.task.clone() })).await
}

async fn agents(at: In) -> Answer<List<AgentView>> {
    let mut agents = summary(&at.project).await?.status.agents;
    agents.retain(|agent| !agent.id.is_instance());
    Ok(Json(agents.into()))
}

async fn report(at: In) -> Answer<ProjectReport> {
    at.read(|view| Ok(ProjectReport { report: view.report()? })).await
}

async fn doctor(at: In) -> Answer<List<Finding>> {
    at.apart(async |dir| Ok(examine(&setup::source(&dir)?, Some(dir)).await?.into())).await
}
