//! Applies a project's configuration files, as `volery init FILE` does. It blocks on file reads, so
//! call it through `detached`.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use volery_admin::launch::{self, Runnable};
use volery_config::{Diagnostic, Source, variable};
use volery_project::trust::Work;
use volery_project::{Command, Home, ProjectDir, View};

use crate::Problem;

/// The outcome of applying a project's configuration files.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Adoption")]
pub(crate) struct ConfigOutcome {
    pub project: String,
    /// Whether the files are the configuration in force.
    pub applied: bool,
    /// The approval that the files wait for, if an agent may have changed them.
    pub approval: Option<String>,
    pub notices: Vec<Diagnostic>,
}

pub(crate) fn source(dir: &ProjectDir) -> Result<Source, Problem> {
    Ok(dir.origin()?.source(dir.name()))
}

/// Checks the path of a project file or root that a client sent. `field` names it in the error.
pub(crate) fn source_at(field: &str, path: PathBuf) -> Result<Source, Problem> {
    if !path.is_absolute() || !path.exists() {
        let why = format!("`{field}` must be absolute, and exist on the server's machine");
        return Err(Problem::invalid(why));
    }
    Ok(Source::at(path))
}

pub(crate) fn load(source: &Source) -> Result<Runnable, Problem> {
    Ok(Runnable::new(volery_config::load_or_default(source, &variable)?, source, Work::Agents)?)
}

/// Registers the project and submits its files. The host decides whether they apply or need
/// approval first.
pub(crate) async fn apply(home: &Home, files: Runnable) -> Result<ConfigOutcome, Problem> {
    let Runnable { loaded, origin, .. } = files;
    let spec = Arc::new(loaded.spec);
    let dir = launch::register(home, &spec, &origin, false).await?;
    volery_runtime::for_user(&dir).commit(Command::Configure(spec.clone())).await?;
    let project = View::open(&dir)?.project()?;
    Ok(ConfigOutcome {
        project: dir.name().into(),
        applied: *project.spec() == spec,
        approval: project.proposal().map(|(approval, _)| approval.to_string()),
        notices: loaded.notices.iter().cloned().collect(),
    })
}

pub(crate) async fn reload(dir: &ProjectDir) -> Result<ConfigOutcome, Problem> {
    apply(dir.home(), load(&source(dir)?)?).await
}
