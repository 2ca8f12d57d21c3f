//! A child's standard streams: what the caller asks for, and the pipes that result.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::descriptors;

/// Writes to a child's standard input. Dropping it ends the input.
pub type ChildInput = tokio::net::unix::pipe::Sender;
/// Reads a child's standard output or error. A child whose output nobody reads may block.
pub type ChildOutput = tokio::net::unix::pipe::Receiver;

/// A child's streams and its time limit.
#[derive(Debug, Clone, Copy)]
pub struct SpawnOptions {
    pub stdin: InputMode,
    pub stdout: OutputMode,
    pub stderr: OutputMode,
    /// Without one, the child runs until it exits, or is stopped or dropped.
    pub timeout: Option<Duration>,
    /// While it runs, the later commands of its sandbox share its loopback.
    pub is_background: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputMode {
    Empty,
    Piped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputMode {
    /// The supervisor reads the stream, and keeps this many bytes at each end of it.
    Captured(usize),
    Piped,
}

impl SpawnOptions {
    /// Three pipes and no timeout.
    pub const PIPED: Self = Self {
        stdin: InputMode::Piped,
        stdout: OutputMode::Piped,
        stderr: OutputMode::Piped,
        timeout: None,
        is_background: false,
    };

    /// No input and no timeout. `keep_bytes` are kept at each end of each output stream.
    pub const fn captured(keep_bytes: usize) -> Self {
        let output = OutputMode::Captured(keep_bytes);
        Self { stdin: InputMode::Empty, stdout: output, stderr: output, ..Self::PIPED }
    }

    pub const fn in_background(self) -> Self {
        Self { is_background: true, ..self }
    }

    pub const fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl OutputMode {
    pub(crate) fn keep_bytes(self) -> usize {
        match self {
            Self::Captured(bytes) => bytes,
            Self::Piped => 0,
        }
    }
}

/// The child's ends of the streams that are piped.
///
/// A back end gives them to the child, or copies bytes between them and the child's streams.
#[derive(Debug, Default)]
pub(crate) struct ChildEnds {
    pub stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
    /// A second reading end of `stderr`. The supervisor drains it once the caller is gone, so that a
    /// program that logs while it shuts down does not die of a closed pipe.
    pub stderr_drain: Option<OwnedFd>,
    /// Under Landlock, the table of servers that the broker shares with other commands' brokers.
    pub servers: Option<OwnedFd>,
    /// A locked file, to be held until the process tree is gone.
    pub lock: Option<OwnedFd>,
}

/// The caller's ends of the streams that are piped.
#[derive(Default)]
pub(crate) struct CallerEnds {
    pub stdin: Option<ChildInput>,
    pub stdout: Option<ChildOutput>,
    pub stderr: Option<ChildOutput>,
}

pub(crate) fn open_pipes(options: &SpawnOptions) -> io::Result<(CallerEnds, ChildEnds)> {
    let (mut caller, mut child) = (CallerEnds::default(), ChildEnds::default());
    if options.stdin == InputMode::Piped {
        let (reader, writer) = io::pipe()?;
        caller.stdin = Some(ChildInput::from_owned_fd(writer.into())?);
        child.stdin = Some(reader.into());
    }
    if options.stdout == OutputMode::Piped {
        let (reader, writer) = io::pipe()?;
        caller.stdout = Some(ChildOutput::from_owned_fd(reader.into())?);
        child.stdout = Some(writer.into());
    }
    if options.stderr == OutputMode::Piped {
        let (reader, writer) = io::pipe()?;
        child.stderr_drain = Some(reader.try_clone()?.into());
        caller.stderr = Some(ChildOutput::from_owned_fd(reader.into())?);
        child.stderr = Some(writer.into());
    }
    Ok((caller, child))
}

impl ChildEnds {
    /// Sends a supervisor one byte that carries the descriptors. Its bits say which are present.
    pub fn send(&self, socket: &UnixStream) -> io::Result<()> {
        let Self { stdin, stdout, stderr, stderr_drain, servers, lock } = self;
        let ends = [stdin, stdout, stderr, stderr_drain, servers, lock];
        let present = ends.iter().rev().fold(0, |bits, end| (bits << 1) | u8::from(end.is_some()));
        let fds: Vec<_> = ends.into_iter().flatten().map(AsFd::as_fd).collect();
        descriptors::send(socket, &[present], &fds)
    }

    pub fn receive(socket: &UnixStream) -> io::Result<Self> {
        let mut present = [0];
        let mut fds = descriptors::receive(socket, &mut present)?.into_iter();
        let [stdin, stdout, stderr, stderr_drain, servers, lock] =
            [1, 2, 4, 8, 16, 32].map(|bit| if present[0] & bit == 0 { None } else { fds.next() });
        Ok(Self { stdin, stdout, stderr, stderr_drain, servers, lock })
    }
}
