//! One command in a running container.

use std::path::Path;
use std::pin::{Pin, pin};

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use volery_spec::Network;
use volery_spec::text::one_line;

use super::container::{Container, PATIENCE, shell};
use super::engine::{Engine, said};
use super::supervisor::Output;
use super::{Settings, job};
use crate::supervisor::GRACE;
use crate::{Command, Ending, Finished, Pipes, RunError};

type Frames = Pin<Box<dyn Stream<Item = Result<LogOutput, Error>> + Send>>;
type Input = Pin<Box<dyn AsyncWrite + Send>>;

/// Returns the container too, if it is fit for another command. Otherwise it is gone.
pub(super) async fn run(
    mut container: Container,
    settings: &Settings,
    command: &Command,
    cwd: &Path,
    pipes: Option<Pipes>,
) -> Result<(Finished, Option<Container>), RunError> {
    let (engine, name) = (container.engine.clone(), container.name.0.clone());
    let route = Some(settings.route(&engine)).filter(|_| command.network == Network::On);
    let proxy = route.map(|route| route.variables).unwrap_or_default();
    let ends = pipes.map(|Pipes { stdin, stdout }| {
        std::io::Result::Ok((Receiver::from_owned_fd(stdin)?, Sender::from_owned_fd(stdout)?))
    });
    let (stdin, stdout) = ends.transpose().map_err(RunError::not_started)?.unzip();
    let holder = match stdin {
        Some(stdin) => {
            Some(Holder::start(&engine, &name, stdin).await.map_err(RunError::NotStarted)?)
        }
        None => None,
    };
    let holder_id = holder.as_ref().map(|holder| holder.id);
    let job = job::line(command, (cwd, &container.plan.temp), &proxy, holder_id);

    let mut output = Output::new(command.keep_bytes, stdout);
    let (report, timed_out) = {
        let mut talk = pin!(async {
            tokio::select! {
                report = container.supervisor.run(&job, holder_id, &mut output) => report,
                () = feed(holder) => None,
            }
        });
        match timeout(command.timeout, &mut talk).await {
            Ok(report) => (report, false),
            Err(_) => {
                let user = engine.user();
                let _terminating =
                    timeout(GRACE, exec(&engine, &name, &user, "kill -TERM -1", &[])).await;
                (timeout(GRACE, talk).await.ok().flatten(), true)
            }
        }
    };

    let container = if report.as_ref().is_some_and(|it| !it.has_leftovers) && !timed_out {
        container.name.2 = None;
        Some(container)
    } else {
        container.remove().await;
        None
    };
    if report.as_ref().is_some_and(|report| report.has_starved) {
        let note = format!(
            "[out of memory: a process was killed at the container's limit of {} MiB, \
             `backend.docker.memory_mb`]\n",
            settings.docker.memory_mb()
        );
        output.stderr.push(note.as_bytes());
    }
    let (ending, ended_background) = match report {
        _ if timed_out => (Ending::TimedOut, false),
        Some(report) => (report.ending, report.ended_background),
        None => return Err(RunError::Lost("its container was stopped".into())),
    };
    let (stdout, stderr) = (output.stdout.finish(), output.stderr.finish());
    Ok((Finished { ending, stdout, stderr, ended_background, undone: None }, container))
}

/// A process that only holds a command's input. The container's own could not be ended.
struct Holder {
    id: u32,
    source: Receiver,
    input: Input,
    _output: Frames,
}

impl Holder {
    async fn start(engine: &Engine, container: &str, source: Receiver) -> Result<Self, String> {
        let script = "echo $$; while :; do kill -STOP $$; done";
        let (mut frames, input) = exec(engine, container, &engine.user(), script, &[]).await?;
        let first = timeout(PATIENCE, frames.next()).await.ok().flatten().and_then(Result::ok);
        let said = first.map(|frame| frame.to_string()).unwrap_or_default();
        let failed = |_| format!("its input could not be opened. {}", one_line(&said, 300));
        Ok(Self { id: said.trim().parse().map_err(failed)?, source, input, _output: frames })
    }
}

/// Never returns. A failed write means that the command has ended, which its output shows.
async fn feed(mut holder: Option<Holder>) {
    if let Some(Holder { source, input, .. }) = &mut holder {
        let _ = tokio::io::copy(source, input).await;
        let _ = input.shutdown().await;
    }
    std::future::pending().await
}

/// For a new container, before any command has run in it. Most commands work without an account,
/// so a failure is let pass.
pub(super) async fn add_account(container: &mut Container, home: &Path) {
    let (user, home) = (container.engine.user(), home.to_string_lossy());
    let id = user.split(':').next().unwrap_or_default();
    let is_mounted =
        container.plan.binds.iter().any(|bind| Path::new("/etc/passwd").starts_with(&bind.target));
    if id == "0" || is_mounted || home.contains([':', '\n']) {
        return;
    }
    let line = format!("volery:x:{user}::{home}:/bin/sh");
    let script = include_str!("account.sh");
    let (engine, name) = (&container.engine, &container.name.0);
    if let Ok((frames, _input)) = exec(engine, name, "0:0", script, &[id, &line]).await {
        let _ = timeout(PATIENCE, frames.count()).await;
    }
}

async fn exec(
    engine: &Engine,
    container: &str,
    user: &str,
    script: &str,
    arguments: &[&str],
) -> Result<(Frames, Input), String> {
    let api = &engine.api;
    let arguments = ["sh"].iter().chain(arguments).map(|word| word.to_string());
    let config = ExecConfig {
        cmd: Some(shell(script).into_iter().chain(arguments).collect()),
        user: Some(user.into()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    };
    let started =
        async { api.start_exec(&api.create_exec(container, config).await?.id, None).await };
    match started.await.map_err(|error| said(&error))? {
        StartExecResults::Attached { output, input } => Ok((output, input)),
        StartExecResults::Detached => Err("the engine did not attach to it".into()),
    }
}
