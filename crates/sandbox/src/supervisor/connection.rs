//! The caller's side of the socket to a supervisor.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use volery_spec::text::one_line;

use crate::bounds::Bounds;
use crate::cgroup::{Cgroup, IN_CGROUP};
use crate::child::Control;
use crate::exit::{ExitStatus, ProcessOutput, RunError};
use crate::guard::GuardedCall;
use crate::streams::ChildEnds;

/// A supervisor that waits for a job. It is tied to no runtime, so any runtime can give it one.
pub(crate) struct IdleSupervisor {
    socket: UnixStream,
    /// The supervisor's own standard error, and that of `bwrap`.
    stderr: PipeReader,
    cgroup: Option<Cgroup>,
}

/// A job that was sent to a supervisor. Dropping it ends the job's processes.
pub(crate) struct SentJob {
    socket: BufReader<tokio::net::UnixStream>,
    stderr: PipeReader,
    /// If not, the supervisor has exited and nothing ran.
    pub is_accepted: bool,
    guarded: HoldUntilExit,
    cgroup: Option<Cgroup>,
}

/// When this is dropped, it holds the guarded call until the supervisor's standard error closes.
/// So the changes of a cancelled command are checked only after its last process has ended.
struct HoldUntilExit(Option<(PipeReader, Arc<GuardedCall>)>);

impl Drop for HoldUntilExit {
    fn drop(&mut self) {
        let Some((stderr, guarded)) = self.0.take() else { return };
        std::thread::spawn(move || {
            let mut closing = [PollFd::new(&stderr, PollFlags::empty())];
            let _ = rustix::io::retry_on_intr(|| poll(&mut closing, None));
            drop(guarded);
        });
    }
}

impl IdleSupervisor {
    /// `supervisor` must run this executable in the supervisor's role.
    pub fn start(mut supervisor: Command, bounds: Option<Bounds>) -> io::Result<Self> {
        let cgroup = bounds.and_then(|bounds| Cgroup::around(&mut supervisor, bounds));
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let (stderr, stderr_writer) = io::pipe()?;
        // It is never killed, since it has a tree to end first. Tokio reaps it once it is dropped.
        tokio::process::Command::from(supervisor)
            .env_clear()
            .envs(cgroup.as_ref().map(|_| (IN_CGROUP, "1")))
            .current_dir("/")
            .stdout(OwnedFd::from(far_end))
            .stderr(stderr_writer)
            // A signal to the caller's group, such as Ctrl-C, must leave it alive to clean up.
            .process_group(0)
            .spawn()?;
        Ok(Self { socket, stderr, cgroup })
    }

    pub async fn offer(
        self,
        job: &[u8],
        ends: &ChildEnds,
        guarded: Option<Arc<GuardedCall>>,
    ) -> Result<SentJob, RunError> {
        let held = guarded.map(|call| self.stderr.try_clone().map(|pipe| (pipe, call)));
        let guarded = HoldUntilExit(held.transpose().map_err(RunError::not_started)?);
        let is_alive = ends.send(&self.socket).is_ok();
        let socket = tokio::net::UnixStream::from_std(self.socket);
        let mut socket = BufReader::new(socket.map_err(RunError::not_started)?);
        let is_accepted =
            is_alive && socket.write_all(job).await.is_ok() && socket.read_u8().await.is_ok();
        Ok(SentJob { socket, stderr: self.stderr, is_accepted, guarded, cgroup: self.cgroup })
    }
}

impl SentJob {
    /// Waits for the supervisor's answer. Also returns the connection if it can take another job,
    /// though the supervisor may decline that job.
    pub async fn finish(
        self,
        Control { ends, mut stop, .. }: Control,
    ) -> Result<(ProcessOutput, Option<IdleSupervisor>), RunError> {
        // The pipes must close when the child closes them.
        drop(ends);
        let Self { mut socket, stderr, is_accepted, mut guarded, mut cgroup } = self;
        let (mut answer, mut was_stopped) = (Vec::new(), false);
        // A failed read or write leaves no whole answer, which is handled below.
        if is_accepted {
            was_stopped = tokio::select! {
                _ = socket.read_until(b'\n', &mut answer) => false,
                () = stop.requested() => true,
            };
        }
        if was_stopped {
            let _ = socket.write_u8(0).await;
            let _ = socket.read_until(b'\n', &mut answer).await;
        }
        let exceeded = cgroup.as_mut().and_then(Cgroup::take_exceeded);
        // The supervisor shares the command's cgroup, so a full one can bring it down too.
        let starved = exceeded.map(|_| {
            let killed = ProcessOutput::silent(ExitStatus::Signalled(libc::SIGKILL));
            (ProcessOutput { exceeded, ..killed }, None)
        });
        if let Ok(result) = serde_json::from_slice::<Result<ProcessOutput, RunError>>(&answer) {
            guarded.0 = None;
            // A stop byte that came too late would be read as the start of the next job.
            let socket = socket.into_inner().into_std().ok().filter(|_| !was_stopped);
            let mut output = match result {
                Ok(output) => output,
                Err(error) => return starved.ok_or(error),
            };
            output.exceeded = output.exceeded.or(exceeded);
            return Ok((output, socket.map(|socket| IdleSupervisor { socket, stderr, cgroup })));
        }
        drop(socket);
        let mut printed = Vec::new();
        if let Ok(stderr) = Receiver::from_owned_fd(stderr.into()) {
            let _ = stderr.take(4096).read_to_end(&mut printed).await;
        }
        let printed = one_line(&String::from_utf8_lossy(&printed), 500);
        starved.ok_or(if printed.starts_with("bwrap:") {
            RunError::NotStarted(printed)
        } else {
            RunError::Lost(format!("its supervisor ended early. {printed}").trim_end().into())
        })
    }
}
