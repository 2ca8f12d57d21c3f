//! Puts a restored journal at rest, so that nothing in it goes on by itself.

use std::sync::Arc;

use volery_core::{Findings, Input, Locations, Project};
use volery_project::{Command, Error, ProjectDir, TaskCommand};
use volery_spec::{Spec, TaskId};

use crate::committer::Committer;

/// Moves the project to its new `places`, cancels its live tasks, pauses it and pins `spec`. Returns
/// its state, and the tasks that were cancelled. The effects are dropped, since nothing runs here yet.
pub fn bring_to_rest(
    dir: &ProjectDir,
    locations: impl FnOnce(&Project) -> Locations,
    spec: Option<&Arc<Spec>>,
) -> Result<(Project, Vec<TaskId>), Error> {
    let mut committer = Committer::open(dir.clone(), dir.lock_at_rest()?)?;
    let locations = locations(committer.project());
    if locations != Locations::default() {
        committer.decide(Input::Relocated(locations.into()))?;
    }
    committer.recover()?;
    let live = committer.project().tasks().filter(|task| task.progress.status.is_live());
    let live: Vec<TaskId> = live.map(|task| task.id.clone()).collect();
    let cancellations = live.iter().map(|id| Command::Task(TaskCommand::Cancel(id.clone())));
    for command in cancellations.chain([Command::Pause]) {
        // Refused for a task that has ended with the one above it.
        let _ = committer.handle(command, None)?;
    }
    // No host will settle these, and the caller commits their files.
    let unsettled = committer.project().tasks().filter(|task| task.progress.is_settling);
    let settled = unsettled.map(|task| Input::Settled {
        task: task.id.clone(),
        settlement: task.progress.settlements,
        changes: None,
        checks: None,
        findings: Findings::default(),
        touched_config: false,
    });
    for input in settled.collect::<Vec<_>>() {
        committer.decide(input)?;
    }
    if let Some(spec) = spec {
        // Files that differ only by the new name clear any agent of having changed them.
        let pinned = committer.project().spec().clone();
        if (Spec { name: pinned.name.clone(), ..Spec::clone(spec) }) == *pinned {
            committer.reconfigure(pinned)?;
        }
        committer.reconfigure(spec.clone())?;
    }
    committer.commit()?;
    Ok((Project::restore(committer.journal().snapshot()?), live))
}
