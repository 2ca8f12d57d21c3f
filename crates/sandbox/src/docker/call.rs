//! One command in a running container.

use std::io::IsTerminal;
use std::path::Path;
use std::pin::{Pin, pin};
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tokio::time::timeout;
use volery_spec::text::one_line;
use volery_spec::{Network, NotReady};

use super::container::Container;
use super::engine::{Engine, error_text};
use super::job::{self, JobInput};
use super::settings::DockerSettings;
use super::supervisor::{PATIENCE, Sinks, StreamTarget, shell};
use super::terminal::{self, TERMINAL_TAKER};
use crate::child::Control;
use crate::command::SandboxCommand;
use crate::exceeded::Exceeded;
use crate::exit::{ExitStatus, ProcessOutput, RunError};
use crate::job::GRACE;
use crate::streams::ChildEnds;

type Frames = Pin<Box<dyn Stream<Item = Result<LogOutput, Error>> + Send>>;
type ExecInput = Pin<Box<dyn AsyncWrite + Send>>;

/// Returns the container too, if it is fit for another command. Otherwise it is gone.
pub(super) async fn run(
    mut container: Container,
    settings: &DockerSettings,
    command: &SandboxCommand,
    cwd: &Path,
    Control { options, ends, mut stop }: Control,
) -> Result<(ProcessOutput, Option<Container>), RunError> {
    let (engine, name) = (container.engine.clone(), container.handle.name.clone());
    let network_setup =
        Some(settings.network_setup(&engine)).filter(|_| command.network == Network::On);
    let proxy = match &command.proxy {
        Some(link) => link.variables(),
        None => network_setup.map(|network_setup| network_setup.variables).unwrap_or_default(),
    };
    let ChildEnds { stdin, stdout, stderr, stderr_drain, lock: _lock, .. } = ends;
    // The engine drains the command's streams, so it never meets a closed pipe.
    drop(stderr_drain);
    // On a terminal, only the shell that starts the command writes to the container's own streams.
    let is_on_terminal = stdin.as_ref().is_some_and(IsTerminal::is_terminal);
    let (stdout, stderr) = if is_on_terminal { (None, None) } else { (stdout, stderr) };
    let mut output = Sinks {
        stdout: StreamTarget::new(options.stdout, stdout).map_err(RunError::not_started)?,
        stderr: StreamTarget::new(options.stderr, stderr).map_err(RunError::not_started)?,
    };
    let (input, feeding) = match stdin {
        Some(terminal) if is_on_terminal => {
            let helper = container.helper.as_ref();
            let helper =
                helper.ok_or(RunError::not_started("a terminal needs the proxy's link"))?;
            let launcher = helper.line(TERMINAL_TAKER).map_err(RunError::not_started)?;
            let sending = terminal::send(helper, terminal).map_err(RunError::not_started)?;
            // If that fails, the helper says so.
            (JobInput::Terminal(launcher), sending.map(drop).boxed())
        }
        Some(pipe) => {
            let pipe = Receiver::from_owned_fd(pipe).map_err(RunError::not_started)?;
            let holder = StdinHolder::start(&engine, &name, pipe).await;
            let holder = holder.map_err(RunError::not_started)?;
            (JobInput::Holder(holder.id), holder.feed().boxed())
        }
        None => (JobInput::Empty, async {}.boxed()),
    };
    let holder_id = if let JobInput::Holder(id) = input { Some(id) } else { None };
    let job = job::line(command, (cwd, &container.setup.plan.temp), &proxy, &input);

    // `imposed` is the status of a command that did not end by itself.
    let (report, imposed) = {
        let mut running = pin!(async {
            tokio::select! {
                report = container.supervisor.run(&job, holder_id, &mut output) => report,
                () = feeding.then(|()| std::future::pending()) => None,
            }
        });
        let ended = tokio::select! {
            report = timeout(options.timeout.unwrap_or(Duration::MAX), &mut running) => {
                report.map_err(|_| ExitStatus::TimedOut)
            }
            () = stop.requested() => Err(ExitStatus::Stopped),
        };
        match ended {
            Ok(report) => (report, None),
            Err(status) => {
                let user = engine.user();
                let _terminating =
                    timeout(GRACE, exec(&engine, &name, &user, "kill -TERM -1", &[])).await;
                (timeout(GRACE, running).await.ok().flatten(), Some(status))
            }
        }
    };

    let container = if report.as_ref().is_some_and(|it| !it.has_leftovers) && imposed.is_none() {
        container.handle.guarded = None;
        Some(container)
    } else {
        container.remove().await;
        None
    };
    let is_starved = report.as_ref().is_some_and(|report| report.ran_out_of_memory);
    let exceeded =
        is_starved.then(|| Exceeded::ContainerMemory { mb: settings.docker.memory_mb() });
    let (status, ended_background) = match (imposed, report) {
        (Some(status), _) => (status, false),
        (None, Some(report)) => (report.status, report.ended_background),
        (None, None) => return Err(RunError::Lost("its container was stopped".into())),
    };
    let (stdout, stderr) = (output.stdout.finish(), output.stderr.finish());
    Ok((
        ProcessOutput { status, stdout, stderr, ended_background, undone: None, exceeded },
        container,
    ))
}

/// A process in the container that only holds a command's standard input. The container's own input
/// cannot serve, because closing it would end the container.
struct StdinHolder {
    id: u32,
    source: Receiver,
    input: ExecInput,
    _output: Frames,
}

impl StdinHolder {
    async fn start(engine: &Engine, container: &str, source: Receiver) -> Result<Self, NotReady> {
        let script = "echo $$; while :; do kill -STOP $$; done";
        let (mut frames, input) = exec(engine, container, &engine.user(), script, &[]).await?;
        let first = timeout(PATIENCE, frames.next()).await.ok().flatten().and_then(Result::ok);
        let printed = first.map(|frame| frame.to_string()).unwrap_or_default();
        let failed = |_| format!("its input could not be opened. {}", one_line(&printed, 300));
        Ok(Self { id: printed.trim().parse().map_err(failed)?, source, input, _output: frames })
    }

    /// Never returns. A failed write means that the command has ended, which its output shows.
    async fn feed(mut self) {
        let _ = tokio::io::copy(&mut self.source, &mut self.input).await;
        let _ = self.input.shutdown().await;
        std::future::pending().await
    }
}

/// Adds the user to `/etc/passwd` in a new container. Most commands work without that, so a failure
/// is ignored.
pub(super) async fn add_account(container: &mut Container, home: &Path) {
    let (user, home) = (container.engine.user(), home.to_string_lossy());
    let id = user.split(':').next().unwrap_or_default();
    let is_mounted = container
        .setup
        .plan
        .binds
        .iter()
        .any(|bind| Path::new("/etc/passwd").starts_with(&bind.target));
    if id == "0" || is_mounted || home.contains([':', '\n']) {
        return;
    }
    let line = format!("volery:x:{user}::{home}:/bin/sh");
    let script = include_str!("account.sh");
    let (engine, name) = (&container.engine, &container.handle.name);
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
) -> Result<(Frames, ExecInput), NotReady> {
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
    match started.await.map_err(|error| error_text(&error))? {
        StartExecResults::Attached { output, input } => Ok((output, input)),
        StartExecResults::Detached => Err("the engine did not attach to it".into()),
    }
}
