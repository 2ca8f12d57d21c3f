//! The caller's handle on a supervised process, on any back end.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::blocking::blocking_io;
use crate::exit::{ExitStatus, ProcessOutput, RunError};
use crate::streams::{self, CallerEnds, ChildEnds, ChildInput, ChildOutput, SpawnOptions};

/// A supervised process. Dropping it ends the process and all that the process has started.
///
/// The process starts in the background. If it cannot, its streams end and [`Self::wait`] says why.
pub struct Child {
    /// Each stream is present if it is piped.
    pub stdin: Option<ChildInput>,
    pub stdout: Option<ChildOutput>,
    pub stderr: Option<ChildOutput>,
    stop: watch::Sender<bool>,
    _running: SharedFuture,
    /// Holds the one task that polls the future, and aborts that task when it is dropped.
    task: JoinSet<Result<ProcessOutput, RunError>>,
    result: Option<Result<ProcessOutput, RunError>>,
}

/// The back end's future, which a task polls. Dropping this drops the future at once. Aborting the
/// task would not, and the process would live on for as long as the caller blocks its runtime.
struct SharedFuture(Arc<Mutex<Option<BoxFuture<'static, RunResult>>>>);

type RunResult = Result<ProcessOutput, RunError>;

impl Drop for SharedFuture {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

/// What a back end gets with each process.
pub(crate) struct Control {
    pub options: SpawnOptions,
    pub ends: ChildEnds,
    pub stop: StopSignal,
}

impl Control {
    /// Waits for the lock on this file, which the child's supervisor will then hold.
    pub async fn with_lock(mut self, path: PathBuf) -> Result<Self, RunError> {
        let file = blocking_io(move || {
            let file = File::options().create(true).append(true).mode(0o600).open(path)?;
            file.lock().map(|()| file)
        });
        self.ends.lock = Some(file.await?.into());
        Ok(self)
    }
}

/// Tells a back end that [`Child::stop`] was called.
#[derive(Clone)]
pub(crate) struct StopSignal(watch::Sender<bool>);

impl StopSignal {
    /// Safe to cancel.
    pub async fn requested(&mut self) {
        // This holds a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|is_requested| *is_requested).await;
    }

    pub fn request(&self) {
        self.0.send_replace(true);
    }
}

impl Child {
    /// Opens the pipes, and drives the future of `run` on the current runtime.
    pub(crate) fn spawn<Running>(
        options: SpawnOptions,
        run: impl FnOnce(Control) -> Running,
    ) -> io::Result<Self>
    where
        Running: Future<Output = Result<ProcessOutput, RunError>> + Send + 'static,
    {
        let (CallerEnds { stdin, stdout, stderr }, ends) = streams::open_pipes(&options)?;
        let stop = watch::Sender::new(false);
        let future = run(Control { options, ends, stop: StopSignal(stop.clone()) });
        let running = SharedFuture(Arc::new(Mutex::new(Some(Box::pin(future)))));
        let (mut task, shared) = (JoinSet::new(), running.0.clone());
        task.spawn(poll_fn(move |context| {
            shared.lock().as_mut().map_or(Poll::Pending, |future| future.as_mut().poll(context))
        }));
        Ok(Self { stdin, stdout, stderr, stop, _running: running, task, result: None })
    }

    /// Takes the standard input and output. Fails unless both are piped.
    pub fn take_stdio(&mut self) -> io::Result<(ChildInput, ChildOutput)> {
        let both = self.stdin.take().zip(self.stdout.take());
        both.ok_or_else(|| io::Error::other("the process has no piped input and output"))
    }

    /// Asks the supervisor to end the process tree: with TERM, and two seconds later with KILL.
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// Waits until the whole process tree is gone. Safe to cancel, and to call again.
    pub async fn wait(&mut self) -> Result<ExitStatus, RunError> {
        self.finished().await.map(|output| output.status).map_err(RunError::clone)
    }

    /// Like [`Self::wait`], and lends what was captured.
    pub async fn finished(&mut self) -> Result<&ProcessOutput, &RunError> {
        let result = self.take_result().await;
        self.result.insert(result).as_ref()
    }

    /// Like [`Self::wait`], and returns what was captured.
    pub async fn wait_with_output(mut self) -> Result<ProcessOutput, RunError> {
        self.take_result().await
    }

    async fn take_result(&mut self) -> Result<ProcessOutput, RunError> {
        if let Some(result) = self.result.take() {
            return result;
        }
        let result = self.task.join_next().await.and_then(Result::ok);
        result.unwrap_or_else(|| Err(RunError::Lost("Volery itself failed".into())))
    }
}
