//! One command in a running container: the host's side of `call.sh`.

use std::path::Path;
use std::pin::{Pin, pin};

use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures_util::StreamExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use volery_spec::Network;

use super::Settings;
use super::container::{Container, Frames, PATIENCE, random_name, shell};
use super::engine::said;
use crate::capture::Capture;
use crate::supervisor::GRACE;
use crate::{Command, Ending, Finished, Pipes, RunError};

/// Linux's limit for one argument.
const MAX_SCRIPT_BYTES: usize = (128 << 10) - 1;
/// How much of the end of stderr is searched for the last words of `call.sh`.
const LAST_WORDS_BYTES: usize = 4096;

type Input = Pin<Box<dyn AsyncWrite + Send>>;

/// Refuses what no shell could be handed.
pub(super) fn check(command: &Command) -> Result<(), RunError> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some((name, _)) = command.env.iter().find(|(name, _)| !is_name(name)) {
        return Err(RunError::Unavailable(format!(
            "a container's shell cannot set the variable `{name}`. Rename it in `env`"
        )));
    }
    let mut texts = command.env.iter().map(|(_, value)| value).chain([&command.script]);
    match texts.any(|text| text.contains('\0') || text.len() > MAX_SCRIPT_BYTES) {
        true => Err(RunError::not_started("it holds a NUL, or is longer than 128 KiB")),
        false => Ok(()),
    }
}

/// Returns the container too, if it is fit for another command. Otherwise it is gone.
pub(super) async fn run(
    mut container: Container,
    settings: &Settings,
    command: &Command,
    cwd: &Path,
    pipes: Option<Pipes>,
) -> Result<(Finished, Option<Container>), RunError> {
    let mark = random_name();
    let route = Some(settings.route(&container.engine)).filter(|_| command.network == Network::On);
    let proxy = route.map(|route| route.variables).unwrap_or_default();
    let job = job(command, cwd, &proxy, pipes.is_some());
    let ends = pipes.map(|Pipes { stdin, stdout }| {
        std::io::Result::Ok((Receiver::from_owned_fd(stdin)?, Sender::from_owned_fd(stdout)?))
    });
    let (stdin, stdout) = ends.transpose().map_err(RunError::not_started)?.unzip();
    // Nothing runs until the job is sent.
    let user = container.user();
    let started = exec(&mut container, &user, include_str!("call.sh"), &[&mark]).await;
    let (frames, input) = started.map_err(RunError::NotStarted)?;

    let mut output = Output::new(command.keep_bytes, stdout);
    let timed_out = {
        let mut talk = pin!(async {
            tokio::select! {
                () = output.read(frames) => {}
                () = feed(input, job, stdin) => {}
            }
        });
        let timed_out = timeout(command.timeout, &mut talk).await.is_err();
        if timed_out {
            let _terminating =
                timeout(GRACE, exec(&mut container, &user, "kill -TERM -1", &[])).await;
            let _ = timeout(GRACE, talk).await;
        }
        timed_out
    };

    let words = output.take_last_words(&mark);
    // A command can forge those words and kill their author, but cannot fool the keeper.
    let census = container.census().await;
    let starved = census.as_ref().is_ok_and(|census| census.has_starved).then(|| {
        let limit = settings.docker.memory_mb();
        format!("out of memory: a process was killed at the container's limit of {limit} MiB, `backend.docker.memory_mb`")
    });
    let is_empty = census.as_ref().is_ok_and(|census| census.is_empty);
    let container = if is_empty && !timed_out {
        Some(container)
    } else {
        container.remove().await;
        None
    };
    if let Some(note) = &starved {
        output.stderr.push(format!("[{note}]\n").as_bytes());
    }
    let stderr = output.stderr.finish();
    let words: Vec<&str> = words.split_whitespace().collect();
    let (ending, ended_background) = match words[..] {
        _ if timed_out => (Ending::TimedOut, false),
        [status, signalled, background] if let Ok(status) = status.parse::<i32>() => (
            if signalled == "1" { Ending::Signalled(status - 128) } else { Ending::Exited(status) },
            background == "1" || !is_empty,
        ),
        _ => {
            return Err(RunError::Lost(starved.unwrap_or_else(|| match census {
                Ok(_) => "its supervisor was killed, or the container ran out of processes".into(),
                Err(_) => "its container was stopped".into(),
            })));
        }
    };
    let finished = Finished { ending, stdout: output.stdout.finish(), stderr, ended_background };
    Ok((finished, container))
}

/// For a new container, before any command has run in it. Most commands work without an account,
/// so a failure is let pass.
pub(super) async fn add_account(container: &mut Container, home: &Path) {
    let (user, home) = (container.user(), home.to_string_lossy());
    let id = user.split(':').next().unwrap_or_default();
    let is_mounted =
        container.plan.binds.iter().any(|bind| Path::new("/etc/passwd").starts_with(&bind.target));
    if id == "0" || is_mounted || home.contains([':', '\n']) {
        return;
    }
    let line = format!("volery:x:{user}::{home}:/bin/sh");
    let script = include_str!("account.sh");
    if let Ok((frames, _input)) = exec(container, "0:0", script, &[id, &line]).await {
        let _ = timeout(PATIENCE, frames.count()).await;
    }
}

async fn exec(
    container: &mut Container,
    user: &str,
    script: &str,
    arguments: &[&str],
) -> Result<(Frames, Input), String> {
    let api = &container.engine.api;
    let arguments = ["sh"].iter().chain(arguments).map(|word| word.to_string());
    let config = ExecConfig {
        cmd: Some(shell(script).into_iter().chain(arguments).collect()),
        user: Some(user.into()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    };
    let options = StartExecOptions { output_capacity: Some(64 << 10), ..Default::default() };
    let started = async {
        api.start_exec(&api.create_exec(&container.name, config).await?.id, Some(options)).await
    };
    match started.await.map_err(|error| said(&error))? {
        StartExecResults::Attached { output, input } => Ok((output, input)),
        StartExecResults::Detached => Err("the engine did not attach to it".into()),
    }
}

/// The line that `call.sh` evaluates, with the shell as `$1` and a line break as `$2`.
fn job(command: &Command, cwd: &Path, proxy: &[(String, String)], is_piped: bool) -> String {
    let quoted =
        |text: &str| format!("'{}'", text.replace('\'', r"'\''").replace('\n', "'\"$2\"'"));
    let zone = std::env::var("TZ").ok().map(|zone| ("TZ".to_owned(), zone));
    let variables = zone.iter().chain(proxy).chain(&command.env);
    let variables: String =
        variables.map(|(name, value)| format!(" {name}={}", quoted(value))).collect();
    format!(
        "cd {} || exit; export HOME={}; export TERM=dumb PATH=\"$PATH:$HOME/.local/bin\"{variables}; \
         exec \"$1\" -c -- {}{}\n",
        quoted(&cwd.to_string_lossy()),
        quoted(&command.home.to_string_lossy()),
        quoted(&command.script),
        if is_piped { "" } else { " </dev/null" },
    )
}

/// Never returns. A failed write means that the command has ended, which its output shows.
async fn feed(mut input: Input, job: String, stdin: Option<Receiver>) {
    let _ = input.write_all(job.as_bytes()).await;
    if let Some(mut stdin) = stdin {
        let _ = tokio::io::copy(&mut stdin, &mut input).await;
        let _ = input.shutdown().await;
    }
    std::future::pending().await
}

struct Output {
    stdout: Capture,
    /// Takes the place of `stdout`.
    pipe: Option<Sender>,
    stderr: Capture,
    /// The end of stderr, which is not yet in the capture.
    held: Vec<u8>,
}

impl Output {
    fn new(keep_bytes: usize, pipe: Option<Sender>) -> Self {
        let (stdout, stderr) = (Capture::new(keep_bytes), Capture::new(keep_bytes));
        Self { stdout, pipe, stderr, held: Vec::new() }
    }

    async fn read(&mut self, mut frames: Frames) {
        while let Some(Ok(frame)) = frames.next().await {
            match (frame, &mut self.pipe) {
                (LogOutput::StdErr { message }, _) => {
                    self.held.extend(&message);
                    let passed = self.held.len().saturating_sub(LAST_WORDS_BYTES);
                    self.stderr.push(self.held.drain(..passed).as_slice());
                }
                // Its reader may have had enough.
                (frame, Some(pipe)) => drop(pipe.write_all(frame.as_ref()).await),
                (frame, None) => self.stdout.push(frame.as_ref()),
            }
        }
    }

    /// The rest of the line that starts with `mark`. All else goes to the capture.
    fn take_last_words(&mut self, mark: &str) -> String {
        let mark = format!("{mark} ");
        let start = self.held.windows(mark.len()).rposition(|window| window == mark.as_bytes());
        let (before, words) = self.held.split_at(start.unwrap_or(self.held.len()));
        self.stderr.push(before);
        let words = String::from_utf8_lossy(words.get(mark.len()..).unwrap_or_default());
        words.lines().next().unwrap_or_default().into()
    }
}
