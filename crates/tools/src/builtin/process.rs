//! `shell.process`.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::{BuiltinHandler, ToolFuture};
use crate::arguments::{Result, bad};
use crate::background::{USUAL_WAIT, report};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::processes::Stay;
use crate::shell::{LONGEST_TIMEOUT, USUAL_TIMEOUT};
use crate::targets::Reach;

/// It fits in a pipe, and the rules can read it.
const MAX_INPUT_BYTES: usize = 32_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("ignored" = ["max_output_tokens"]))]
pub(super) struct ProcessArgs {
    #[schemars(extend("aliases" = ["id", "session_id", "shell_id", "bash_id"]))]
    process: NonZeroU32,
    /// Lines to write to its stdin
    #[schemars(extend("aliases" = ["chars", "stdin"]))]
    input: Option<String>,
    #[serde(default)]
    stop: bool,
    /// Wait for its exit instead of for output
    #[serde(default)]
    until_exit: bool,
    /// Longest wait. Default 2000, or 600000 with untilExit
    #[schemars(extend("aliases" = ["yield_time_ms"]))]
    wait_ms: Option<u64>,
}

#[derive(Debug)]
struct ProcessCall {
    number: u32,
    /// Whole lines, so that the rules never judge half a command.
    input: Option<String>,
    stops: bool,
    stay: Stay,
}

impl Arguments for ProcessArgs {
    const DESCRIPTION: &str = "Read a background process's new output, write to it, or stop it.";

    fn invocation(self) -> Result<Invocation> {
        let input = self.input.filter(|text| !text.is_empty());
        if input.as_ref().is_some_and(|text| text.len() > MAX_INPUT_BYTES) {
            return bad(format!("`input` takes {MAX_INPUT_BYTES} bytes. Put more in a file"));
        }
        let wait = self.wait_ms.map(|ms| Duration::from_millis(ms).min(LONGEST_TIMEOUT));
        Ok(Invocation::action(ProcessCall {
            number: self.process.get(),
            input: input.map(|text| if text.ends_with('\n') { text } else { text + "\n" }),
            stops: self.stop,
            stay: match (self.stop, self.until_exit) {
                (true, _) => Stay::ForExit(USUAL_TIMEOUT),
                (false, true) => Stay::ForExit(wait.unwrap_or(USUAL_TIMEOUT)),
                (false, false) => Stay::ForOutput(wait.unwrap_or(USUAL_WAIT)),
            },
        }))
    }
}

impl BuiltinHandler for ProcessCall {
    fn summary(&self) -> String {
        match (&self.input, self.stops) {
            (Some(input), _) => format!("{}: {input}", self.number),
            (None, true) => format!("stop {}", self.number),
            (None, false) => format!("read {}", self.number),
        }
    }

    fn reach(&self, context: &ToolContext) -> Reach<'_> {
        let Some(input) = &self.input else { return Reach::OwnProcess };
        let process = context.processes.find(self.number);
        Reach::Input { input, to: process.map(|it| it.started_as.clone()).unwrap_or_default() }
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move {
            let process = match context.processes.find(self.number) {
                Ok(process) => process,
                Err(why) => return Err(why).into(),
            };
            let visit = process.visit();
            let written = match &self.input {
                Some(input) => visit.write(input).await,
                None => Ok(()),
            };
            if self.stops {
                process.stop();
            }
            let mut output = report(visit, self.stay, &context).await;
            if let Err(why) = written {
                (output.text, output.failed) = (format!("[{why}]\n{}", output.text), true);
            }
            output
        })
    }
}
