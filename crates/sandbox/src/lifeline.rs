//! The host's hold on a local supervisor.
//!
//! The host sends a [`Job`](crate::supervisor::Job) over a socket and reads one answer. The socket
//! is also the lifeline: when the host's end closes, for whatever reason, the supervisor kills the
//! command and leaves. Unlike a parent-death signal, that does not depend on any thread.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use volery_spec::text::one_line;

use crate::guard::OpenCall;
use crate::{Finished, Pipes, RunError, helper};

/// Belongs to no runtime, so it can wait for a job on any.
pub(crate) struct Lifeline {
    socket: UnixStream,
    complaints: PipeReader,
}

/// A job that was sent. Dropping it kills the command.
pub(crate) struct Call {
    socket: BufReader<tokio::net::UnixStream>,
    complaints: PipeReader,
    /// If not, the supervisor has left and nothing ran.
    pub(crate) is_accepted: bool,
    vigil: Vigil,
}

/// Once dropped, keeps the call open until the supervisor's standard error shows that it has left.
struct Vigil(Option<(PipeReader, Arc<OpenCall>)>);

impl Drop for Vigil {
    fn drop(&mut self) {
        let Some((complaints, open)) = self.0.take() else { return };
        std::thread::spawn(move || {
            let mut closing = [PollFd::new(&complaints, PollFlags::empty())];
            let _ = rustix::io::retry_on_intr(|| poll(&mut closing, None));
            drop(open);
        });
    }
}

impl Lifeline {
    pub(crate) fn spawn(process: Command) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let (complaints, stderr) = io::pipe()?;
        // Never killed, since it has a tree to kill first. Tokio reaps it once it is dropped.
        tokio::process::Command::from(process)
            .args(helper::SUPERVISOR)
            .env_clear()
            .current_dir("/")
            .stdout(OwnedFd::from(far_end))
            .stderr(stderr)
            // A signal to the host's group must leave the supervisor alive to clean up.
            .process_group(0)
            .spawn()?;
        Ok(Self { socket, complaints })
    }

    pub(crate) async fn offer(
        self,
        job: &[u8],
        pipes: Option<&Pipes>,
        open: Option<Arc<OpenCall>>,
    ) -> Result<Call, RunError> {
        let watched = open.map(|open| self.complaints.try_clone().map(|pipe| (pipe, open)));
        let vigil = Vigil(watched.transpose().map_err(RunError::not_started)?);
        let is_there = Pipes::send(pipes, &self.socket).is_ok();
        let socket = tokio::net::UnixStream::from_std(self.socket);
        let mut socket = BufReader::new(socket.map_err(RunError::not_started)?);
        let is_accepted =
            is_there && socket.write_all(job).await.is_ok() && socket.read_u8().await.is_ok();
        Ok(Call { socket, complaints: self.complaints, is_accepted, vigil })
    }
}

impl Call {
    /// Also returns the lifeline, though its supervisor may not stay for another job.
    pub(crate) async fn finish(mut self) -> Result<(Finished, Option<Lifeline>), RunError> {
        let mut answer = Vec::new();
        if self.is_accepted {
            // A failed read leaves no whole answer, which is handled below.
            let _ = self.socket.read_until(b'\n', &mut answer).await;
        }
        let Self { socket, complaints, mut vigil, .. } = self;
        if let Ok(outcome) = serde_json::from_slice::<Result<_, RunError>>(&answer) {
            vigil.0 = None;
            let socket = socket.into_inner().into_std().ok();
            return Ok((outcome?, socket.map(|socket| Lifeline { socket, complaints })));
        }
        drop(socket);
        let mut complaint = Vec::new();
        if let Ok(stderr) = Receiver::from_owned_fd(complaints.into()) {
            let _ = stderr.take(4096).read_to_end(&mut complaint).await;
        }
        let complaint = one_line(&String::from_utf8_lossy(&complaint), 500);
        Err(if complaint.starts_with("bwrap:") {
            RunError::NotStarted(complaint)
        } else {
            RunError::Lost(format!("its supervisor ended early. {complaint}").trim_end().into())
        })
    }
}
