//! `shell.exec`: hands a command to the sandbox and words its result.

mod effect;
pub(crate) mod parts;
mod programs;
pub(crate) mod syntax;
mod words;
mod wrappers;

use std::sync::Arc;
use std::time::Duration;

use volery_sandbox::{Captured, ExitStatus, Isolation, ProcessOutput, SandboxCommand};
use volery_secrets::Secrets;
use volery_spec::text::{head, tail};
use volery_spec::{Network, ToolError};

use crate::context::ToolContext;
use crate::overflow;

/// Comes before the second stream in a command's result.
pub const STDERR_LABEL: &str = "[stderr]\n";

/// Of each end of each stream, for the saved copy. More than any `max_output_bytes`.
const KEPT_BYTES: usize = 1 << 20;

pub(crate) const USUAL_TIMEOUT: Duration = Duration::from_secs(600);
pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_secs(7200);

pub(crate) const ENDED_BACKGROUND: &str = "\n[background processes were ended with the call]";

#[derive(Debug, Clone, PartialEq)]
pub struct Shell {
    pub command: String,
    pub cwd: Option<String>,
    pub timeout: Duration,
    /// For both streams together.
    pub max_output_bytes: usize,
    pub network: bool,
}

impl Shell {
    /// Succeeds if it exits with 0, whatever it prints. The error is its output, with secrets masked.
    pub async fn check(self, context: &Arc<ToolContext>) -> Result<(), ToolError> {
        match self.exit_code(context).await {
            (Some(0), _) => Ok(()),
            (_, output) => Err(output.into()),
        }
    }

    /// Its exit code, unless it did not start or was stopped, and its output with secrets masked.
    pub async fn exit_code(self, context: &Arc<ToolContext>) -> (Option<i32>, String) {
        match self.run_to_end(context).await {
            Ok((status, text)) => (status.shell_code(), context.secrets.mask(text)),
            Err(text) => (None, context.secrets.mask(text.to_string())),
        }
    }

    /// Returns the exit status and the text for the model. A timeout is an error.
    pub(crate) async fn run_to_end(
        self,
        context: &Arc<ToolContext>,
    ) -> Result<(ExitStatus, String), ToolError> {
        let command = command_in(context, self.command, self.cwd, self.network).await?;
        let keep_bytes = KEPT_BYTES + context.secrets.margin();
        let running = context.sandbox.run(command, self.timeout, keep_bytes);
        let finished = running.await.map_err(|error| error.to_string())?;

        let ProcessOutput { status, ended_background, exceeded, .. } = finished;
        let undone = finished.undone.as_ref().map(|report| format!("[{report}]\n"));
        let max_bytes = self.max_output_bytes;
        let mut text = if finished.stdout.head.len() + finished.stderr.head.len() <= max_bytes {
            output(&finished, max_bytes, &context.secrets)
        } else {
            context
                .off_thread(move |context| Ok(cut_and_saved(context, &finished, max_bytes)))
                .await?
        };
        text.extend(undone);
        text.extend(exceeded.map(|bound| format!("[{bound}]\n")));
        text += &proxy_notes(context).await;
        text += &match status {
            ExitStatus::Exited(code) => format!("[exit code {code}]"),
            ExitStatus::Signalled(signal) => format!("[killed by signal {signal}]"),
            ExitStatus::Stopped => return Err(format!("{text}[was stopped]").into()),
            ExitStatus::TimedOut => {
                let limit = self.timeout.as_millis();
                return Err(format!("{text}[timed out after {limit} ms and was killed]").into());
            }
        };
        if ended_background {
            text += ENDED_BACKGROUND;
        }
        Ok((status, text))
    }
}

pub(crate) async fn command_in(
    context: &Arc<ToolContext>,
    script: String,
    cwd: Option<String>,
    network: bool,
) -> Result<SandboxCommand, ToolError> {
    Ok(SandboxCommand {
        script,
        cwd: context.start().join(context.expanded(cwd.unwrap_or_default().as_ref())),
        network: if network { Network::On } else { context.network },
        ..context.command().await?
    })
}

pub(crate) async fn proxy_notes(context: &ToolContext) -> String {
    let Some(proxy) = &context.proxy else { return String::new() };
    proxy.take_notes().await.iter().map(|note| format!("[{note}]\n")).collect()
}

/// Learns of the secret files that a command may have made.
pub(crate) async fn learn_secrets(context: &Arc<ToolContext>) {
    context.learn_secrets(context.sandbox.isolation() != Isolation::None).await;
}

fn cut_and_saved(context: &ToolContext, finished: &ProcessOutput, max_bytes: usize) -> String {
    let whole = streams(finished, |_| 2 * KEPT_BYTES, &context.secrets);
    let saved = overflow::keep(context, &context.secrets.mask(whole));
    format!("{}{saved}\n", output(finished, max_bytes, &context.secrets))
}

/// Each stream may fill half of the limit, and whatever the other leaves unused.
fn output(finished: &ProcessOutput, max_bytes: usize, secrets: &Secrets) -> String {
    let size =
        |stream: &Captured| if stream.tail.is_some() { max_bytes } else { stream.head.len() };
    streams(finished, |other| max_bytes - size(other).min(max_bytes / 2), secrets)
}

/// `share` gives a stream's limit from the other stream.
fn streams(
    finished: &ProcessOutput,
    share: impl Fn(&Captured) -> usize,
    secrets: &Secrets,
) -> String {
    let mut text = String::new();
    for (label, stream, other) in [
        ("", &finished.stdout, &finished.stderr),
        (STDERR_LABEL, &finished.stderr, &finished.stdout),
    ] {
        if stream.total_bytes > 0 {
            text += label;
            text += &within(stream, share(other), secrets);
            if !text.ends_with('\n') {
                text.push('\n');
            }
        }
    }
    text
}

fn within(stream: &Captured, max_bytes: usize, secrets: &Secrets) -> String {
    let (start, end) = match &stream.tail {
        None if stream.head.len() <= max_bytes => return stream.head.clone(),
        None => (&stream.head, &stream.head),
        Some(end) => (&stream.head, end),
    };
    let half = max_bytes / 2;
    let shown = head(start, half).len() + tail(end, half).len();
    let omitted = stream.total_bytes.saturating_sub(shown as u64);
    let (start, end) = (secrets.mask_head(start, half), secrets.mask_tail(end, half));
    format!("{start}\n[truncated: {omitted} bytes omitted]\n{end}")
}
