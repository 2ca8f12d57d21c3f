//! A command's standard input and output, for a host that talks with it while it runs.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use tokio::net::unix::pipe::{Receiver, Sender};

/// The command's ends of two blocking pipes.
///
/// A back end gives them to the command, or copies bytes between them and its streams as they
/// come. The end of `stdin` is the end of the command's input. `stdout` is closed once the command
/// has ended and all its output is written, and `Finished::stdout` is then empty.
#[derive(Debug)]
pub struct Pipes {
    pub(crate) stdin: OwnedFd,
    pub(crate) stdout: OwnedFd,
}

impl Pipes {
    /// Also returns the host's ends: what writes the input, and what reads the output.
    pub fn open() -> io::Result<(Self, Sender, Receiver)> {
        let (stdin, input) = io::pipe()?;
        let (output, stdout) = io::pipe()?;
        let pipes = Self { stdin: stdin.into(), stdout: stdout.into() };
        Ok((pipes, Sender::from_owned_fd(input.into())?, Receiver::from_owned_fd(output.into())?))
    }

    /// Sends a supervisor one byte, which carries the pipes if there are any.
    pub(crate) fn send(pipes: Option<&Self>, socket: &UnixStream) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let fds = pipes.map(|pipes| [pipes.stdin.as_fd(), pipes.stdout.as_fd()]);
        if let Some(fds) = &fds {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Ok(())
    }

    pub(crate) fn receive(socket: &UnixStream) -> io::Result<Option<Self>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::empty();
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
        let pipes = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => {
                Some(Self { stdin: fds.next()?, stdout: fds.next()? })
            }
            _ => None,
        });
        for fd in pipes.iter().flat_map(|pipes| [&pipes.stdin, &pipes.stdout]) {
            fcntl_setfd(fd, FdFlags::CLOEXEC)?;
        }
        Ok(pipes)
    }
}
