//! Whether this machine has the programs and models that run an agent, and where.

use std::path::{Path, PathBuf};

use volery_core::Refusal;
use volery_panes::Pane;
use volery_spec::{AgentKind, AgentSpec, NotReady, Spec, TaskId};

use crate::ProjectDir;
use crate::resolver::Resolver;

/// The program of a coding CLI, or what to install.
pub fn locate(spec: &Spec, kind: &AgentKind, root: &Path) -> Result<PathBuf, NotReady> {
    volery_coders::locate(
        kind,
        &spec.adapter(kind),
        &std::env::var_os("PATH").unwrap_or_default(),
        root,
    )
}

/// Like [`locate`], but a CLI in a container may be the image's own. Only starting it tells.
pub fn program_for(spec: &Spec, kind: &AgentKind, root: &Path) -> Result<PathBuf, NotReady> {
    let adapter = spec.adapter(kind);
    let has_image = !volery_sandbox::backend(spec.backend.kind).uses_local_programs();
    let in_image = volery_coders::program_name(kind, &adapter);
    let in_image = in_image.filter(|_| has_image && adapter.wants_sandbox());
    locate(spec, kind, root).or_else(|why| in_image.map(PathBuf::from).ok_or(why))
}

/// Chooses the multiplexer for a task, and the place of its pane.
pub fn plan_pane(
    spec: &Spec,
    dir: &ProjectDir,
    task: &TaskId,
) -> Result<serde_json::Value, NotReady> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let choice = volery_panes::choose(spec.multiplexer.unwrap_or_default(), &path)
        .map_err(|error| error.to_string())?;
    let pane = Pane::plan(&choice, task.as_str(), &dir.task_folder(task.as_str()));
    serde_json::to_value(pane).map_err(|error| error.to_string().into())
}

/// Whether this process could run `agent` on a model that a person or an agent has named. Only a coding
/// CLI knows its own models.
pub fn check_model(
    spec: &Spec,
    model: &str,
    agent: Option<&AgentSpec>,
    is_built_in: bool,
) -> Result<(), Refusal> {
    const MODEL_BYTES: usize = 200;
    if model.len() > MODEL_BYTES || model.starts_with('-') || model.contains(char::is_control) {
        return Err(Refusal::Invalid("that is not the name of a model".into()));
    }
    if !is_built_in {
        return Ok(());
    }
    if let Some(fault) = crate::prices::missing_price(spec, model, agent) {
        return Err(Refusal::Invalid(fault));
    }
    let (mut resolver, tuning) = (Resolver::default(), agent.cloned().unwrap_or_default());
    let names = spec.backend.runner.models.candidates(model);
    Ok(names.iter().try_for_each(|name| resolver.model(spec, name, &tuning).map(drop))?)
}
