//! Before `run` commits anything: which state it goes on from, and whether that is what was meant.

use std::sync::Arc;

use volery_core::Outlook;
use volery_runtime::{Home, Letter, Origin, ProjectDir, View};
use volery_spec::Spec;

use crate::exit::Failure;
use crate::output::note;

pub fn afresh(
    spec: &Arc<Spec>,
    origin: &Origin,
    letter: Option<&Letter>,
) -> Result<ProjectDir, Failure> {
    volery_runtime::rehearse(spec, letter)?;
    let home = Home::from_env()?;
    if let Some(archive) = home.register(&spec.name, origin)?.archive()? {
        note(format_args!("The earlier run is kept in {}.", archive.display()));
    }
    Ok(home.register(&spec.name, origin)?)
}

/// Returns the message too, unless it is already waiting.
pub fn resume(
    spec: &Arc<Spec>,
    origin: &Origin,
    mut letter: Option<Letter>,
) -> Result<(ProjectDir, Option<Letter>), Failure> {
    let home = Home::from_env()?;
    if let Some(dir) = home.find(&spec.name)?
        && let known = dir.origin()?
        && known.root == origin.root
    {
        let view = View::open(&dir)?;
        let project = view.project()?;
        let sources = |origin: &Origin| origin.sources.first().cloned();
        let is_reported = project.outlook() == Outlook::Reported && letter.is_none();
        if project.head().begun
            && project.spec().task != spec.task
            && (is_reported || sources(&known) != sources(origin))
        {
            return Err(Failure::usage(format!(
                "the project `{}` holds the work of another task. Pass --new to archive that, or --project NAME to keep both.",
                spec.name
            )));
        }
        if project.head().begun && project.spec() != spec {
            note("The configuration has changed since the last run. The new one applies.");
        }
        // After a missing key or a wrong URL, people run the same command again.
        if !project.head().hosted
            && letter.as_ref().map(|letter| view.is_unanswered(letter)).transpose()? == Some(true)
        {
            note("That message is still waiting from the last run, so it is not sent twice.");
            letter = None;
        }
    }
    Ok((home.register(&spec.name, origin)?, letter))
}
