//! `protocol: command`: the prompt goes to standard input, and standard output is the result.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use crate::process::{CliProcess, ProcessEvent};
use crate::{CliEvent, Launch, Prompt, TurnCommand, TurnOutcome};

const MAX_RESULT_BYTES: usize = 1 << 20;

pub(crate) async fn run(
    launch: &Launch,
    first: Prompt,
    mut orders: UnboundedReceiver<TurnCommand>,
    on_event: &mut (dyn FnMut(CliEvent) + Send),
) -> TurnOutcome {
    let mut process = match CliProcess::start(&launch.program(), launch) {
        Ok(process) => process,
        Err(why) => return TurnOutcome::Failed(why.into()),
    };
    on_event(CliEvent::Spawned);
    process.write(&(launch.instructed(&first.text) + "\n"));
    let (mut unacknowledged, mut printed, mut is_cut) = (Some(first.id), Vec::new(), false);
    loop {
        tokio::select! {
            output = process.next() => match output {
                ProcessEvent::Written => {
                    process.close_input();
                    unacknowledged.take().map(CliEvent::Acked).into_iter().for_each(&mut *on_event);
                }
                ProcessEvent::Line(line) => {
                    printed.extend(line);
                    // Trimmed in batches, so that the work stays linear.
                    if printed.len() > 2 * MAX_RESULT_BYTES {
                        printed.drain(..printed.len() - MAX_RESULT_BYTES);
                        is_cut = true;
                    }
                }
                ProcessEvent::LineTooLong => is_cut = true,
                ProcessEvent::Exited => break,
            },
            order = orders.recv() => if let None | Some(TurnCommand::Interrupt) = order {
                process.end(Duration::ZERO).await;
                return TurnOutcome::Interrupted;
            },
        }
    }
    let printed = String::from_utf8_lossy(&printed);
    let printed = printed.trim_start_matches('\u{feff}').trim();
    if is_cut || printed.len() > MAX_RESULT_BYTES {
        on_event(CliEvent::Notice("the command printed over 1 MiB; only the end is kept".into()));
    }
    let result = volery_spec::text::tail(printed, MAX_RESULT_BYTES).to_owned();
    if !result.is_empty() {
        on_event(CliEvent::Said(result.clone()));
    }
    if !process.has_succeeded() {
        return process.explain(launch.kind.as_str(), process.outcome_without_result());
    }
    // The command succeeded without reading all of its prompt, so sending that again would not
    // help.
    unacknowledged.map(CliEvent::Acked).into_iter().for_each(on_event);
    TurnOutcome::Answered(result)
}
