//! An opened back end: it works out a command's rights, runs it, and undoes forbidden changes.

use std::fmt;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use volery_spec::{CommandLimits, Network};

use crate::blocking::blocking_io;
use crate::bounds::Bounds;
use crate::child::{Child, Control};
use crate::command::SandboxCommand;
use crate::exit::{ProcessOutput, RunError};
use crate::git_advice::GitAdvice;
use crate::guard::{self, GuardedCall};
use crate::isolation::Isolation;
use crate::layout::Layout;
use crate::lost_mounts::CoveredPaths;
use crate::proxy_link::ProxyLink;
use crate::streams::SpawnOptions;
use crate::temp_watch::TempWatch;
use crate::watched::OutputWatcher;

/// A way to run commands. Clones share it.
#[derive(Debug, Clone)]
pub struct Sandbox {
    spawner: Arc<dyn Spawner>,
    notice: Option<Arc<str>>,
    limits: Option<CommandLimits>,
}

/// The part of a back end that runs commands.
pub(crate) trait Spawner: fmt::Debug + Send + Sync {
    fn isolation(&self) -> Isolation;

    /// Runs one command until its whole process tree is gone, within its timeout and until it is
    /// told to stop. The future must not block its thread. No process may be left once the future is
    /// dropped or this process dies.
    ///
    /// While a command whose [`SpawnOptions::is_background`] is set runs, every later command of this
    /// spawner with the same `network` and `proxy` shares its loopback, and can still reach the proxy
    /// when the other has ended. No other spawner's command does. Only a spawner that
    /// [`Self::separate`] gave needs to do this.
    fn run(&self, request: Request) -> BoxFuture<'static, Result<ProcessOutput, RunError>>;

    /// See [`Sandbox::separate`]. `None` if it keeps nothing between commands.
    fn separate(&self) -> Option<Arc<dyn Spawner>> {
        None
    }

    /// See [`Sandbox::release`].
    fn release(&self) {}

    /// See [`Sandbox::take_fault`].
    fn take_fault(&self) -> Option<String> {
        None
    }
}

/// A command that is ready for a back end.
pub(crate) struct Request {
    pub command: SandboxCommand,
    /// The command's view, with every denied and protected path added.
    pub layout: Layout,
    pub control: Control,
    /// For a back end that has no limits of its own.
    pub bounds: Option<Bounds>,
    /// If the call is cancelled, the back end holds this until the call's last process is gone.
    pub guarded: Option<Arc<GuardedCall>>,
}

/// A back end whose commands' output is watched.
#[derive(Debug, Clone)]
struct WatchedSpawner(Arc<dyn Spawner>, OutputWatcher);

impl Spawner for WatchedSpawner {
    fn isolation(&self) -> Isolation {
        self.0.isolation()
    }

    fn run(&self, request: Request) -> BoxFuture<'static, Result<ProcessOutput, RunError>> {
        let Self(spawner, watcher) = self.clone();
        let Request { command, layout, control, bounds, guarded } = request;
        Box::pin(async move {
            let run = |control| spawner.run(Request { command, layout, control, bounds, guarded });
            watcher.run(control, run).await
        })
    }

    fn separate(&self) -> Option<Arc<dyn Spawner>> {
        self.0.separate()
    }

    fn release(&self) {
        self.0.release();
    }

    fn take_fault(&self) -> Option<String> {
        self.0.take_fault()
    }
}

impl Sandbox {
    pub(crate) fn new(spawner: impl Spawner + 'static, notice: Option<String>) -> Self {
        Self { spawner: Arc::new(spawner), notice: notice.map(Into::into), limits: None }
    }

    /// Where there is no sandbox, there are no bounds either.
    pub(crate) fn within(self, limits: CommandLimits) -> Self {
        Self { limits: (self.isolation() != Isolation::None).then_some(limits), ..self }
    }

    /// Tells the user that this sandbox is weaker than the one that was tried first.
    pub fn notice(&self) -> Option<&str> {
        self.notice.as_deref()
    }

    pub fn isolation(&self) -> Isolation {
        self.spawner.isolation()
    }

    /// The same back end with a container or bubblewrap sandbox of its own, which is kept between
    /// commands until its last clone is dropped. Its commands reach its background commands on
    /// loopback.
    pub fn separate(&self) -> Self {
        let spawner = self.spawner.separate().unwrap_or_else(|| self.spawner.clone());
        Self { spawner, ..self.clone() }
    }

    /// The same sandbox, which shows `watcher` the output that it captures.
    pub fn watched(&self, watcher: OutputWatcher) -> Self {
        Self { spawner: Arc::new(WatchedSpawner(self.spawner.clone(), watcher)), ..self.clone() }
    }

    /// Removes a container or sandbox that is between commands. The next command starts another.
    pub fn release(&self) {
        self.spawner.release();
    }

    /// The reason of the last [`RunError::Unavailable`], for whoever did not see the error itself.
    pub fn take_fault(&self) -> Option<String> {
        self.spawner.take_fault()
    }

    /// Starts the command. Must be called inside a Tokio runtime.
    pub fn spawn(&self, command: SandboxCommand, options: SpawnOptions) -> Result<Child, RunError> {
        let (spawner, limits) = (self.spawner.clone(), self.limits);
        Child::spawn(options, |control| run_guarded(spawner, limits, command, control))
            .map_err(RunError::not_started)
    }

    /// Like [`Self::spawn`], but the command starts only when every process of the last one with
    /// this lock file is gone. That takes a moment after its caller was killed.
    pub fn spawn_exclusive(
        &self,
        command: SandboxCommand,
        lock: PathBuf,
        options: SpawnOptions,
    ) -> Result<Child, RunError> {
        let (spawner, limits) = (self.spawner.clone(), self.limits);
        let run = |control: Control| async move {
            run_guarded(spawner, limits, command, control.with_lock(lock).await?).await
        };
        Child::spawn(options, run).map_err(RunError::not_started)
    }

    /// Starts the command with this terminal as its three streams.
    pub(crate) fn spawn_on(
        &self,
        terminal: OwnedFd,
        command: SandboxCommand,
    ) -> std::io::Result<Child> {
        let (stdout, stderr) = (terminal.try_clone()?, terminal.try_clone()?);
        Child::spawn(SpawnOptions::captured(0), |mut control| {
            let ends = &mut control.ends;
            (ends.stdin, ends.stdout, ends.stderr) = (Some(terminal), Some(stdout), Some(stderr));
            run_guarded(self.spawner.clone(), self.limits, command, control)
        })
    }

    /// Runs the command to its end with no input, and keeps `keep_bytes` at each end of each output
    /// stream. Dropping the future ends every process that the command started.
    pub async fn run(
        &self,
        command: SandboxCommand,
        timeout: Duration,
        keep_bytes: usize,
    ) -> Result<ProcessOutput, RunError> {
        let options = SpawnOptions::captured(keep_bytes).with_timeout(timeout);
        self.spawn(command, options)?.wait_with_output().await
    }
}

async fn run_guarded(
    spawner: Arc<dyn Spawner>,
    limits: Option<CommandLimits>,
    mut command: SandboxCommand,
    control: Control,
) -> Result<ProcessOutput, RunError> {
    let (isolation, timeout) = (spawner.isolation(), control.options.timeout);
    command.proxy.take_if(|_| command.network == Network::On || isolation == Isolation::None);
    command.view.visible.extend(command.proxy.iter().flat_map(ProxyLink::visible));
    let watches_mounts = control.options.is_background && isolation.has_mounts();
    let prepare = move || {
        let SandboxCommand { view, denied, guarded, .. } = &command;
        let (layout, call) = guard::prepare(view, denied, guarded.as_ref(), timeout, isolation)?;
        let advice = call.as_ref().and_then(|_| GitAdvice::before(&command, &layout));
        let temp = limits.zip(layout.temp()).and_then(|(limits, it)| TempWatch::start(limits, it));
        let covered =
            if watches_mounts { CoveredPaths::of(&layout) } else { CoveredPaths::default() };
        Ok((command, layout, call, advice, temp, covered))
    };
    let (command, layout, guarded, advice, temp, covered) = blocking_io(prepare).await?;
    let (stop, bounds) = (control.stop.clone(), limits.map(Bounds::of));
    let request = Request { command, layout, control, bounds, guarded: guarded.clone() };
    let mut uncovered = None;
    let stop_if_uncovered = async {
        uncovered = Some(covered.replaced().await);
        stop.request();
        std::future::pending().await
    };
    let running = async {
        tokio::select! {
            output = spawner.run(request) => output,
            never = guard::keep_open(guarded.as_ref().filter(|_| timeout.is_none())) => match never {},
            never = stop_if_uncovered => never,
        }
    };
    let (output, full) = match temp {
        Some(temp) => temp.during(running, || stop.request()).await,
        None => (running.await, None),
    };
    let mut output = output?;
    output.exceeded = output.exceeded.or(full);
    output.undone = uncovered.map(|path| {
        format!(
            "Volery stopped the command, because {} was replaced and its sandbox no longer covered \
             that path. You can start it again.",
            path.display()
        )
    });
    let Some(guarded) = guarded else { return Ok(output) };
    let closed = tokio::task::spawn_blocking(move || {
        let undone = guarded.close();
        let advice = advice.iter().flat_map(|it| it.after(&output));
        let notes = output.undone.clone().into_iter().chain(undone).chain(advice);
        output.undone = notes.reduce(|all, it| all + "\n" + &it);
        output
    });
    closed.await.map_err(|panic| RunError::Lost(panic.to_string()))
}
