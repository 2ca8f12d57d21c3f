//! `shell.exec`.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use volery_sandbox::{ExitStatus, Isolation};

use crate::action::{Handler, ToolFuture, ToolOutput};
use crate::arguments::{Result, ShortText, Text, capped};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::shell::Shell;
use crate::targets::Reach;

/// Linux takes no single argument over 128 KiB.
const MAX_COMMAND_BYTES: usize = 128_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShellArgs {
    command: Text<MAX_COMMAND_BYTES>,
    /// Default: your workspace
    cwd: Option<ShortText>,
    /// Default 600000
    timeout_ms: Option<NonZeroUsize>,
    /// Default 40000
    max_output_bytes: Option<NonZeroUsize>,
    /// Ask for network access, which may need approval
    #[serde(default)]
    network: bool,
}

impl Arguments for ShellArgs {
    const DESCRIPTION: &str = "Run a bash command. Background processes end with the call.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::action(Shell {
            command: self.command.0,
            cwd: self.cwd.map(Text::into_string),
            timeout: Duration::from_millis(capped(self.timeout_ms, 600_000, 7_200_000) as u64),
            max_output_bytes: capped(self.max_output_bytes, 40_000, 200_000),
            network: self.network,
        }))
    }
}

impl Handler for Shell {
    fn summary(&self) -> String {
        self.command.clone()
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Command { command: &self.command, cwd: self.cwd.as_deref(), network: self.network }
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move {
            let result = self.run_to_end(&context).await;
            context.learn_secrets(context.sandbox.isolation() != Isolation::None).await;
            let exit_code = match result {
                Ok((ExitStatus::Exited(code), _)) => Some(code),
                _ => None,
            };
            ToolOutput { exit_code, ..result.map(|(_, text)| text).into() }
        })
    }
}
