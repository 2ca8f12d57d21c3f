//! Shows a caller a process's output as it comes, and still captures it.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::capture::Capture;
use crate::child::Control;
use crate::exit::{ProcessOutput, RunError};
use crate::streams::{ChildOutput, OutputMode};

/// A process that could not be killed may hold its pipes for ever.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

type OnOutput = dyn Fn(OutputStream, &[u8]) + Send + Sync;

/// Gets each piece of output. It must not block.
#[derive(Clone)]
pub struct OutputWatcher(Arc<OnOutput>);

impl fmt::Debug for OutputWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OutputWatcher")
    }
}

impl OutputWatcher {
    pub fn new(on_output: impl Fn(OutputStream, &[u8]) + Send + Sync + 'static) -> Self {
        Self(Arc::new(on_output))
    }

    /// Calls `run` with pipes in place of the captured streams, and captures those here. If the
    /// caller reads a stream itself, nothing is watched.
    pub(crate) async fn run<Running: Future<Output = Result<ProcessOutput, RunError>>>(
        &self,
        mut control: Control,
        run: impl FnOnce(Control) -> Running,
    ) -> Result<ProcessOutput, RunError> {
        let Control { options, ends, .. } = &mut control;
        if ends.stdout.is_some() || ends.stderr.is_some() {
            return run(control).await;
        }
        let (out_pipe, mut out) = pipe(&mut options.stdout, &mut ends.stdout)?;
        let (err_pipe, mut err) = pipe(&mut options.stderr, &mut ends.stderr)?;
        let finished = {
            let mut running = Box::pin(run(control));
            let mut reading = Box::pin(async {
                tokio::join!(
                    self.read(OutputStream::Stdout, out_pipe, &mut out),
                    self.read(OutputStream::Stderr, err_pipe, &mut err),
                )
            });
            tokio::select! {
                finished = &mut running => {
                    drop(running);
                    let _ = tokio::time::timeout(DRAIN_PATIENCE, reading).await;
                    finished
                }
                _ = &mut reading => running.await,
            }
        };
        Ok(ProcessOutput { stdout: out.finish(), stderr: err.finish(), ..finished? })
    }

    async fn read(&self, stream: OutputStream, mut pipe: ChildOutput, capture: &mut Capture) {
        let mut bytes = Vec::with_capacity(64 << 10);
        while let Ok(1..) = pipe.read_buf(&mut bytes).await {
            capture.push(&bytes);
            self.0(stream, &bytes);
            bytes.clear();
            // A flood must leave time for the rest of the thread.
            tokio::task::yield_now().await;
        }
    }
}

fn pipe(
    mode: &mut OutputMode,
    end: &mut Option<OwnedFd>,
) -> Result<(ChildOutput, Capture), RunError> {
    let (reader, writer) = io::pipe().map_err(RunError::not_started)?;
    let reader = ChildOutput::from_owned_fd(reader.into()).map_err(RunError::not_started)?;
    let capture = Capture::new(mode.keep_bytes());
    (*mode, *end) = (OutputMode::Piped, Some(writer.into()));
    Ok((reader, capture))
}
