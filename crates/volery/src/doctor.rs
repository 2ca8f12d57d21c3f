//! `volery doctor`: prints each finding with its remedy, and fails if any is a fault.

use std::path::PathBuf;

use volery_admin::doctor::{Finding, State, examine};

use crate::exit::{Exit, Failure};
use crate::project::Context;
use crate::show::{indent, name};

pub async fn command(context: &Context, file: Option<PathBuf>) -> Result<Exit, Failure> {
    let only = context.name.as_ref().map(|_| context.project()).transpose()?;
    let findings = examine(&context.source(file)?, only).await?;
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
