//! Files beside the journal that repeat what it holds, for people to read.

use volery_core::Project;
use volery_store::Reader;

use crate::{Error, ProjectDir};

const REPORT: &str = "final-report.md";
pub const RESOLVED: &str = "resolved.yaml";

pub fn is_any_missing(dir: &ProjectDir, project: &Project) -> bool {
    let lacks = |name| !dir.path().join(name).exists();
    lacks(RESOLVED) || project.head().report.is_some() && lacks(REPORT)
}

/// Returns whether all are up to date. One that a full disk has no room for is removed, since the
/// commit has succeeded and an outdated copy would mislead.
pub fn refresh(dir: &ProjectDir, project: &Project, journal: &Reader) -> Result<bool, Error> {
    let write = |name, text: &str| match dir.write(name, text.as_bytes()) {
        Err(Error::DiskFull(_)) => {
            let _ = std::fs::remove_file(dir.path().join(name));
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    };
    let report = project.head().report.map(|report| journal.content(report)).transpose()?;
    Ok(write(RESOLVED, &volery_config::render(project.spec()))?
        & report.map_or(Ok(true), |report| write(REPORT, report.text()))?)
}
