//! One process of a pack: node with the glue, or an executable. Its time, memory and output are bounded.

use std::time::Duration;

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LinesCodec};
use volery_sandbox::{
    Captured, ChildInput, ChildOutput, ExitStatus, OutputMode, ProcessOutput, Sandbox,
    SandboxCommand, SpawnOptions,
};
use volery_spec::Span;
use volery_spec::text::shell_word;
use volery_tools::Secrets;

use super::bridge::PackBridge;
use super::copies::GLUE_FILE;
use super::failure::PackFailure;
use super::pack::Pack;

const MAX_OUTPUT_BYTES: usize = 8 << 20;
const MAX_MEMORY_KIB: u64 = 2 << 20;
/// How much is shown of the start, and of the end, of what a failed process printed.
const SHOWN_BYTES: usize = 1_000;
const NO_NODE: &str = "node was not found in the sandbox. Install Node.js 18 or later, from the \
                       system's packages or with nvm, fnm or mise; under Docker, use an image that has it";

/// A command, and all that is needed to word its failure.
pub(super) struct PackProcess<'a> {
    pub pack: &'a Pack,
    pub sandbox: &'a Sandbox,
    pub secrets: &'a Secrets,
    /// Its script is not written yet.
    pub command: SandboxCommand,
    pub timeout: Duration,
}

#[derive(Deserialize)]
struct GlueMessage {
    op: String,
    #[serde(default)]
    args: Value,
}

impl PackProcess<'_> {
    /// What the module's handler returned.
    pub async fn node(self, job: &Value, bridge: &PackBridge) -> Result<Value, PackFailure> {
        let script = format!(
            "command -v node >/dev/null || {{ echo {} >&2; exit 127; }}\n\
             exec node --max-old-space-size=1024 \"$VOLERY_TOOLPACK_DIR\"/{GLUE_FILE} 3>&1 4<&0 >&2 </dev/null",
            shell_word(NO_NODE)
        );
        let talk = async |mut input: ChildInput, output: ChildOutput| {
            let mut lines =
                FramedRead::new(output, LinesCodec::new_with_max_length(MAX_OUTPUT_BYTES));
            let mut outcome = None;
            // If a write fails, the process is gone, and how it ended says why.
            let _ = input.write_all(format!("{job}\n").as_bytes()).await;
            while let Some(line) = lines.next().await {
                let GlueMessage { op, args } =
                    serde_json::from_str(&line.map_err(|_| PackFailure::TooMuchOutput)?)?;
                match op.as_str() {
                    "return" => outcome = Some(Ok(args)),
                    "throw" => {
                        outcome =
                            Some(Err(PackFailure::Threw(args.as_str().unwrap_or_default().into())))
                    }
                    _ => {
                        let answer = bridge.answer(&op, args).await;
                        let _ = input.write_all(format!("{answer}\n").as_bytes()).await;
                    }
                }
            }
            Ok(outcome)
        };
        let (secrets, timeout) = (self.secrets, self.timeout);
        let (finished, outcome) = self.run(&script, talk).await?;
        outcome.unwrap_or_else(|| Err(PackFailure::Ended(failure(&finished, timeout, secrets))))
    }

    /// Its standard output, if it exits with 0.
    pub async fn executable(self, words: &[String], json: &Value) -> Result<String, PackFailure> {
        let word = |word: &String| match word.strip_prefix("./") {
            Some(file) => format!("\"$VOLERY_TOOLPACK_DIR\"/{}", shell_word(file)),
            None => shell_word(word),
        };
        let script = format!("exec {}", words.iter().map(word).collect::<Vec<_>>().join(" "));
        let talk = async |mut input: ChildInput, output: ChildOutput| {
            // It need not read its input.
            let write = async move {
                let _ = input.write_all(format!("{json}\n").as_bytes()).await;
                Ok(())
            };
            let read = async {
                let mut bytes = Vec::new();
                match output.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes).await {
                    Ok(..=MAX_OUTPUT_BYTES) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
                    Ok(_) => Err(PackFailure::TooMuchOutput),
                    Err(error) => Err(error.into()),
                }
            };
            tokio::try_join!(write, read).map(|((), text)| text)
        };
        let (secrets, timeout) = (self.secrets, self.timeout);
        match self.run(&script, talk).await? {
            (ProcessOutput { status: ExitStatus::Exited(0), .. }, text) => Ok(text),
            (finished, text) if text.trim().is_empty() => {
                Err(PackFailure::Ended(failure(&finished, timeout, secrets)))
            }
            (finished, text) => {
                let why = failure(&finished, timeout, secrets);
                Err(PackFailure::Ended(format!("{why}\n[stdout]\n{text}")))
            }
        }
    }

    /// An error from `talk` ends the process.
    async fn run<T, Talk: Future<Output = Result<T, PackFailure>>>(
        self,
        script: &str,
        talk: impl FnOnce(ChildInput, ChildOutput) -> Talk,
    ) -> Result<(ProcessOutput, T), PackFailure> {
        let Self { pack, sandbox, secrets, command, timeout } = self;
        // Under Landlock only the real path exists, and in a container perhaps only the alias.
        let [real, alias] =
            [pack.code.clone()?, pack.alias()].map(|it| shell_word(&it.to_string_lossy()));
        let script = format!(
            "export VOLERY_TOOLPACK_DIR={real}; [ -d {real} ] || VOLERY_TOOLPACK_DIR={alias}\n\
             ulimit -c 0; ulimit -S -d {MAX_MEMORY_KIB} 2>/dev/null\n{script}"
        );
        let stderr = OutputMode::Captured(SHOWN_BYTES + secrets.margin());
        let options = SpawnOptions { stderr, ..SpawnOptions::PIPED }.with_timeout(timeout);
        let mut child = sandbox.spawn(SandboxCommand { script, ..command }, options)?;
        let (input, output) = child.take_stdio()?;
        let running = async { Ok(child.wait_with_output().await?) };
        tokio::try_join!(running, talk(input, output))
    }
}

/// Why a process gave no result.
fn failure(finished: &ProcessOutput, timeout: Duration, secrets: &Secrets) -> String {
    let why = match finished.status {
        ExitStatus::TimedOut => {
            format!("it timed out after {}, and was killed", Span(timeout.as_millis() as u64))
        }
        ExitStatus::Signalled(signal) => {
            format!("it was killed by signal {signal}; it may have run out of memory")
        }
        ExitStatus::Stopped => finished.status.to_string(),
        ExitStatus::Exited(code) => format!("it ended with exit code {code} and no result"),
    };
    let why = finished.exceeded.iter().fold(why, |why, bound| format!("{why} ({bound})"));
    let printed = match &finished.stderr {
        Captured { head, tail: None, .. } => secrets.mask(head.clone()),
        Captured { head, tail: Some(tail), .. } => {
            let (head, tail) =
                (secrets.mask_head(head, SHOWN_BYTES), secrets.mask_tail(tail, SHOWN_BYTES));
            format!("{head}\n[…]\n{tail}")
        }
    };
    match printed.trim() {
        "" => why,
        printed => format!("{why}. It printed:\n{printed}"),
    }
}
