//! The tools with which an agent sends a message, waits for one, or submits the final report. The core
//! carries them out.

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::Priority;

use crate::arguments::{LongText, Result, ShortText, Text, bad};
use crate::invocation::{Arguments, Invocation};

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("ignored" = ["summary"]))]
pub(super) struct SendArgs {
    #[schemars(extend("aliases" = ["message", "text", "content"]))]
    body: LongText,
    /// An agent id or `user`. Give this or `channel`
    #[schemars(extend("aliases" = ["to"]))]
    recipient: Option<ShortText>,
    /// A channel name, with its #
    channel: Option<ShortText>,
    /// P0 interrupts, P1 arrives after the current tool call, P2 and P3 wait
    priority: Option<Priority>,
}

impl Arguments for SendArgs {
    const DESCRIPTION: &str = "Send a message to one recipient or to one channel.";

    fn invocation(self) -> Result<Invocation> {
        let to = match (self.recipient, self.channel) {
            (Some(recipient), None) => recipient.trimmed(),
            (None, Some(channel)) => channel.as_channel(),
            _ => {
                return bad(
                    "give exactly one of `recipient` (an agent id or `user`) and `channel`",
                );
            }
        };
        let priority = self.priority.unwrap_or(Priority::P3);
        Ok(Invocation::Send { body: self.body.0, to, priority })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct WaitForSignalArgs {
    /// What you are waiting for
    reason: Option<LongText>,
    /// Who is told the reason. Default: the coordinator
    pm: Option<ShortText>,
    /// false tells nobody
    notify_pm: Option<bool>,
}

impl Arguments for WaitForSignalArgs {
    const DESCRIPTION: &str = "End your turn and sleep until a message or signal arrives.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::Wait {
            reason: self.reason.map(Text::into_string),
            pm: self.pm.map(Text::trimmed),
            notify_pm: self.notify_pm.unwrap_or(true),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CompletionArgs {
    /// Markdown
    #[schemars(extend("aliases" = ["summary", "message", "result"]))]
    report: LongText,
}

impl Arguments for CompletionArgs {
    const DESCRIPTION: &str = "Submit the project's final report. This ends your turn.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::Submit { report: self.report.0 })
    }
}
