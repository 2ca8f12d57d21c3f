//! Checks what this machine has against what a project needs. It changes nothing, but may renew a
//! sign-in.

mod mcp;
mod programs;
mod project;

use schemars::JsonSchema;
use serde::Serialize;
use volery_config::Source;
use volery_project::{Error, ProjectDir};
use volery_spec::Spec;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub area: &'static str,
    pub subject: String,
    pub state: State,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    /// The thing is missing or unusable, but this project does not need it.
    Absent,
    Warning,
    Fault,
}

impl Finding {
    fn ok(area: &'static str, subject: &str, detail: impl Into<String>) -> Self {
        Self {
            area,
            subject: subject.into(),
            state: State::Ok,
            detail: detail.into(),
            remedy: None,
        }
    }

    fn with_remedy(self, state: State, remedy: impl Into<String>) -> Self {
        Self { state, remedy: Some(remedy.into()), ..self }
    }

    fn lacking(self, is_needed: bool, remedy: impl Into<String>) -> Self {
        self.with_remedy(if is_needed { State::Fault } else { State::Absent }, remedy)
    }
}

/// Runs every check. With `only`, just that project's journal is checked.
pub async fn examine(source: &Source, only: Option<ProjectDir>) -> Result<Vec<Finding>, Error> {
    let mut servers = Vec::new();
    let (spec, root, config) =
        match volery_config::load_or_default(source, &volery_config::variable) {
            Ok(loaded) => {
                let finding = project::configuration(&loaded);
                servers = mcp::remote_servers(&loaded).await;
                (loaded.spec, loaded.root, finding)
            }
            Err(errors) => {
                let finding = Finding::ok("project", "configuration", "does not load");
                let remedy = format!(
                    "fix these errors; the other checks assume the default configuration\n{errors}"
                );
                (
                    Spec::default(),
                    volery_config::find_root(&source.cwd),
                    finding.with_remedy(State::Fault, remedy),
                )
            }
        };
    let (sandboxes, programs) =
        tokio::join!(project::sandboxes(&spec), programs::all(&spec, &root));
    let mut findings = vec![config];
    findings.extend(project::missing_mounts(&spec));
    findings.extend(sandboxes);
    findings.extend(project::unseen_programs(&spec, &root));
    findings.extend(programs);
    findings.extend(project::keys(&spec));
    findings.extend(servers);
    findings.extend(project::platforms(&spec));
    findings.extend(project::journals(only, &root).await?);
    Ok(findings)
}
