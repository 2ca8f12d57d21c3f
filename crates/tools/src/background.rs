//! Starts a command in the background, and words what a call learns of it.

use std::sync::Arc;
use std::time::Duration;

use volery_sandbox::{ExitStatus, SpawnOptions};
use volery_spec::ToolError;

use crate::action::ToolOutput;
use crate::context::ToolContext;
use crate::overflow;
use crate::processes::{
    BackgroundCommand, ProcessChange, ProcessReading, Stay, Surroundings, Visit,
};
use crate::shell::{ENDED_BACKGROUND, command_in, learn_secrets, proxy_notes};

/// How long a call waits for output, unless it says otherwise.
pub(crate) const USUAL_WAIT: Duration = Duration::from_secs(2);

pub(crate) async fn start(
    started_as: BackgroundCommand,
    context: &Arc<ToolContext>,
) -> Result<ToolOutput, ToolError> {
    context.processes.lack_of_room().map_or(Ok(()), Err)?;
    let BackgroundCommand { command, cwd, timeout, network } = started_as.clone();
    let command = command_in(context, command, cwd, network).await?;
    let options = SpawnOptions { timeout, ..SpawnOptions::PIPED }.in_background();
    let mut child = context.sandbox.spawn(command, options).map_err(|error| error.to_string())?;

    let ToolContext { sandbox, proxy, spec, processes, .. } = ToolContext::clone(context);
    let process = processes.add(started_as, &mut child, Surroundings { sandbox, proxy, spec });
    processes.announce(process.number, ProcessChange::Started(process.name()));
    let (visit, its_context) = (process.visit(), context.clone());
    tokio::spawn(async move {
        let finished = process.follow(child).await;
        learn_secrets(&its_context).await;
        let mut notes = String::new();
        if let Ok(output) = &finished {
            notes.extend(output.undone.iter().map(|report| format!("[{report}]\n")));
            notes.extend(output.exceeded.map(|bound| format!("[{bound}]\n")));
            notes.extend(output.ended_background.then(|| format!("{}\n", ENDED_BACKGROUND.trim())));
        }
        let exit = process.finish(finished.map(|it| it.status), notes, &its_context.secrets);
        processes.announce(process.number, ProcessChange::Ended(exit));
    });
    Ok(report(visit, Stay::ForOutput(USUAL_WAIT), context).await)
}

/// Stays with the process, and then gives what is new and how it stands.
pub(crate) async fn report(visit: Visit, stay: Stay, context: &Arc<ToolContext>) -> ToolOutput {
    let ProcessReading { number, age, unread, exit, notes } = visit.read(stay).await;
    learn_secrets(context).await;
    let mut text = unread.into_text(usize::MAX, &context.secrets);
    if text.len() > overflow::MAX_SHOWN_BYTES {
        text = overflow::bounded(context, text).await + "\n";
    }
    text.extend([notes, proxy_notes(context).await]);
    let (standing, failed) = match (&exit, age.as_secs() / 60) {
        (None, 0) => ("is running".into(), false),
        // So a long wait is not taken for a call that repeats itself.
        (None, minutes) => (format!("is running, after {minutes} min"), false),
        (Some(Ok(ExitStatus::Exited(code))), _) => (format!("exited with code {code}"), false),
        (Some(Ok(ExitStatus::Signalled(it))), _) => (format!("was killed by signal {it}"), false),
        (Some(Ok(ExitStatus::Stopped)), _) => ("was stopped".into(), false),
        (Some(Ok(ExitStatus::TimedOut)), _) => ("timed out and was killed".into(), true),
        (Some(Err(error)), _) => (format!("failed: {error}"), true),
    };
    text += &format!("[process {number} {standing}]");
    let exit_code = if let Some(Ok(ExitStatus::Exited(code))) = exit { Some(code) } else { None };
    ToolOutput { failed, exit_code, ..Ok(text).into() }
}
