//! `shell.exec`.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use volery_sandbox::ExitStatus;

use crate::action::{BuiltinHandler, ToolFuture, ToolOutput};
use crate::arguments::{Parameters, Result, ShortText, Text, bad, capped};
use crate::background;
use crate::context::ToolContext;
use crate::files::envelope::BEGIN_PATCH;
use crate::invocation::{Arguments, Invocation};
use crate::processes::BackgroundCommand;
use crate::shell::{LONGEST_TIMEOUT, Shell, USUAL_TIMEOUT, learn_secrets};
use crate::targets::Reach;

/// Linux takes no single argument over 128 KiB.
const MAX_COMMAND_BYTES: usize = 128_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("ignored" = [
    "description", "justification", "login", "max_output_tokens", "prefix_rule", "sandbox_permissions",
    "yield_time_ms",
]))]
pub(super) struct ShellArgs {
    #[schemars(extend("aliases" = ["cmd"]))]
    command: Text<MAX_COMMAND_BYTES>,
    /// Default: your workspace
    #[schemars(extend("aliases" = ["workdir", "working_directory", "directory", "dir_path"]))]
    cwd: Option<ShortText>,
    /// Default 600000, or none in the background
    timeout_ms: Option<NonZeroUsize>,
    /// Default 40000
    max_output_bytes: Option<NonZeroUsize>,
    /// Ask for network access, which may need approval
    #[serde(default)]
    network: bool,
    /// Leave it running, as for a server or a long build. Later commands reach it on localhost, and you are told when it exits. It ends when your work does
    #[serde(default)]
    #[schemars(extend("aliases" = ["run_in_background", "is_background"]))]
    background: bool,
    #[serde(default)]
    #[schemars(extend("hidden" = true))]
    timeout: usize,
}

impl Arguments for ShellArgs {
    const DESCRIPTION: &str =
        "Run a bash command. What it starts ends with the call, unless you set background.";

    fn invocation(self) -> Result<Invocation> {
        let (command, cwd) = (self.command.0, self.cwd.map(Text::into_string));
        if command.trim_start().starts_with("apply_patch") && command.contains(BEGIN_PATCH) {
            return bad(
                "there is no `apply_patch` command; give the patch to `file.patch` as `patch`",
            );
        }
        // Some agents' `timeout` is in seconds, and no command is given less than one.
        let in_ms = if self.timeout < 1000 { self.timeout * 1000 } else { self.timeout };
        let timeout = self.timeout_ms.or(NonZeroUsize::new(in_ms));
        let timeout = timeout.map(|ms| Duration::from_millis(ms.get() as u64));
        let timeout = timeout.map(|timeout| timeout.min(LONGEST_TIMEOUT));
        if self.background {
            let network = self.network;
            return Ok(Invocation::action(BackgroundCommand { command, cwd, timeout, network }));
        }
        Ok(Invocation::action(Shell {
            command,
            cwd,
            timeout: timeout.unwrap_or(USUAL_TIMEOUT),
            max_output_bytes: capped(self.max_output_bytes, 40_000, 200_000),
            network: self.network,
        }))
    }

    /// Of the lists of words, only a shell with its script has one meaning: in another, `&&` could be an
    /// operator or an argument.
    fn shorthand(arguments: &Value) -> Option<Result<Invocation>> {
        let words: Vec<_> = arguments["command"].as_array()?.iter().map(Value::as_str).collect();
        let ([Some("bash" | "sh" | "/bin/bash"), Some("-c" | "-lc"), Some(script)]
        | [Some(script)]) = words[..]
        else {
            return None;
        };
        let mut arguments = arguments.clone();
        arguments["command"] = script.into();
        Some(Parameters::<Self>::default().parse(&arguments).and_then(Self::invocation))
    }
}

impl BuiltinHandler for BackgroundCommand {
    fn summary(&self) -> String {
        self.command.clone()
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Command { command: &self.command, cwd: self.cwd.as_deref(), network: self.network }
    }

    fn objection(&self, context: &ToolContext) -> Option<String> {
        context.processes.lack_of_room()
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move {
            background::start(*self, &context).await.unwrap_or_else(|why| Err(why).into())
        })
    }
}

impl BuiltinHandler for Shell {
    fn summary(&self) -> String {
        self.command.clone()
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Command { command: &self.command, cwd: self.cwd.as_deref(), network: self.network }
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move {
            let result = self.run_to_end(&context).await;
            learn_secrets(&context).await;
            let exit_code = match result {
                Ok((ExitStatus::Exited(code), _)) => Some(code),
                _ => None,
            };
            ToolOutput { exit_code, ..result.map(|(_, text)| text).into() }
        })
    }
}
