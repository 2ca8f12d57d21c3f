//! `volery doctor`: what this machine has, and what this project needs of it. It changes nothing.

mod programs;
mod project;

use std::path::PathBuf;

use serde::Serialize;
use volery_spec::Spec;

use crate::exit::{Exit, Failure};
use crate::project::Context;
use crate::show::{indent, name};

#[derive(Debug, Serialize)]
struct Finding {
    area: &'static str,
    subject: String,
    state: State,
    detail: String,
    remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    /// It is not usable, and this project does not need it.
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

    fn but(self, state: State, remedy: impl Into<String>) -> Self {
        Self { state, remedy: Some(remedy.into()), ..self }
    }

    fn lacking(self, is_needed: bool, remedy: impl Into<String>) -> Self {
        self.but(if is_needed { State::Fault } else { State::Absent }, remedy)
    }
}

pub async fn command(context: &Context, file: Option<PathBuf>) -> Result<Exit, Failure> {
    let source = context.source(file)?;
    let (spec, root, config) =
        match volery_config::load_or_default(&source, &|name| std::env::var(name).ok()) {
            Ok(loaded) => {
                let finding = project::configuration(&loaded);
                (loaded.spec, loaded.root, finding)
            }
            Err(errors) => {
                let finding = Finding::ok("project", "configuration", "does not load");
                let remedy = format!("mend this; the other lines assume the defaults\n{errors}");
                (
                    Spec::default(),
                    volery_config::find_root(&context.cwd),
                    finding.but(State::Fault, remedy),
                )
            }
        };
    let (docker, programs) = tokio::join!(project::docker(&spec), programs::all(&spec, &root));
    let mut findings = vec![config];
    findings.extend(project::missing_mounts(&spec));
    findings.extend(project::sandboxes(&spec).into_iter().chain([docker]).chain(programs));
    findings.extend(project::keys(&spec));
    findings.extend(project::journals(context, &root).await?);

    let width = findings.iter().map(|finding| finding.subject.chars().count()).max().unwrap_or(0);
    context.output.list(&findings, |Finding { area, subject, state, detail, remedy }| {
        let line = format!("{:<7}  {area:<11}  {subject:<width$}  {detail}", name(state));
        match (state, remedy) {
            (State::Absent, Some(remedy)) => format!("{line}; {remedy}"),
            (_, remedy) => line + &indent(remedy.as_deref().unwrap_or_default(), "           "),
        }
    })?;
    let has_fault = findings.iter().any(|finding| finding.state == State::Fault);
    Ok(if has_fault { Exit::Failed } else { Exit::Done })
}
