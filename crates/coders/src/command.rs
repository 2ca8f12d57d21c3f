//! `protocol: command`: the prompt goes to standard input, and standard output is the result.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use crate::process::{Output, Process};
use crate::{CliEvent, Ending, Launch, Prompt, TurnCommand};

const MAX_RESULT_BYTES: usize = 1 << 20;

pub(crate) async fn run(
    launch: &Launch,
    first: Prompt,
    mut orders: UnboundedReceiver<TurnCommand>,
    news: &mut (dyn FnMut(CliEvent) + Send),
) -> Ending {
    let mut process = match Process::start(&launch.program(), launch) {
        Ok(process) => process,
        Err(why) => return Ending::Failed(why),
    };
    news(CliEvent::Spawned);
    process.write(&(launch.instructed(&first.text) + "\n"));
    let (mut unheard, mut printed, mut is_cut) = (Some(first.id), Vec::new(), false);
    loop {
        tokio::select! {
            output = process.next() => match output {
                Output::Written => {
                    process.close_input();
                    unheard.take().map(CliEvent::Heard).into_iter().for_each(&mut *news);
                }
                Output::Line(line) => {
                    printed.extend(line);
                    // Trimmed in batches, so that the work stays linear.
                    if printed.len() > 2 * MAX_RESULT_BYTES {
                        printed.drain(..printed.len() - MAX_RESULT_BYTES);
                        is_cut = true;
                    }
                }
                Output::Flood => is_cut = true,
                Output::Gone => break,
            },
            order = orders.recv() => if let None | Some(TurnCommand::Interrupt) = order {
                process.end(Duration::ZERO).await;
                return Ending::Interrupted;
            },
        }
    }
    let printed = String::from_utf8_lossy(&printed);
    let printed = printed.trim_start_matches('\u{feff}').trim();
    if is_cut || printed.len() > MAX_RESULT_BYTES {
        news(CliEvent::Notice("the command printed over 1 MiB; only the end is kept".into()));
    }
    let result = volery_spec::text::tail(printed, MAX_RESULT_BYTES).to_owned();
    if !result.is_empty() {
        news(CliEvent::Said(result.clone()));
    }
    if !process.has_succeeded() {
        return process.explain(launch.kind.as_str(), process.loss());
    }
    // It chose not to read all of its prompt, and would do the same again.
    unheard.map(CliEvent::Heard).into_iter().for_each(news);
    Ending::Answered(result)
}
