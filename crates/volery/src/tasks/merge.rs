//! `task merge` and `team merge`. They stay until the work is merged, also if it must go back to its
//! agent first.

use volery_service::{Merge, Service, WaitArgs, WaitMode};
use volery_spec::AgentId;

use super::{show, watch};
use crate::exit::{Exit, Failure};
use crate::output::{Output, note};

pub async fn follow(
    output: Output,
    service: &Service,
    owners: &[AgentId],
) -> Result<Exit, Failure> {
    let mut told = Vec::new();
    loop {
        let merges = service.merges(owners).await?;
        let task_ids: Vec<_> =
            merges.iter().flat_map(|it| &it.returned_to).map(ToString::to_string).collect();
        if task_ids.is_empty() {
            return print(output, &merges);
        }
        for id in &task_ids {
            if !told.contains(id) {
                note(format_args!(
                    "{id} conflicts, or fails the checks, so its agent is mending that."
                ));
                told.push(id.clone());
            }
        }
        let args = WaitArgs { task_ids, mode: WaitMode::Any, ..WaitArgs::default() };
        let Some(waited) = watch::watch(service, args).await? else { return Ok(Exit::Interrupted) };
        if !waited.done {
            print(output, &service.merges(owners).await?)?;
            waited.attention.iter().map(show::need).for_each(note);
            return Ok(Exit::NeedsPerson);
        }
    }
}

fn print(output: Output, merges: &[Merge]) -> Result<Exit, Failure> {
    let words = |merge: &Merge| match merge {
        Merge { returned_to: Some(task), .. } => {
            format!("{} is merged once {task} has mended it.", merge.branch)
        }
        Merge { merged_into: Some(commit), .. } => {
            format!("Merged {} as {}.", merge.branch, show::commit(commit))
        }
        _ => format!("Nothing to merge: your checkout already has all of {}.", merge.branch),
    };
    output.list(merges.iter().filter(|it| output.json || it.error.is_none()), words)?;
    let mut errors: Vec<_> =
        merges.iter().filter_map(|it| Some((&it.branch, it.error.as_ref()?))).collect();
    errors.dedup_by_key(|(_, why)| *why);
    for (branch, why) in &errors {
        note(format_args!("error: {branch} was not merged: {}", why.trim_end()));
    }
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}
