//! Watches a running child: captures its output, and ends its process tree when that is due.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

use crate::capture::{Capture, Captured};
use crate::confinement::{ADOPTS_ORPHANS, UsageWatch, signal_tree};
use crate::exit::{ExitStatus, ProcessOutput};
use crate::job::{CANCEL_GRACE, Exec, GRACE, Job, KILL_PATIENCE};
use crate::proxy_link::ProxyPorts;

/// Lets a `tee` behind a command finish writing.
const COMMAND_LINGER: Duration = Duration::from_millis(100);
/// Lets a program that has seen the end of its input exit by itself.
const PROGRAM_LINGER: Duration = Duration::from_millis(200);
/// KILL is repeated, since a process may fork while the tree is being listed.
const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// Each phase lasts until its deadline, or until no process is left.
#[derive(Clone, Copy, PartialEq)]
enum WatchPhase {
    Running,
    /// The processes may still exit by themselves.
    Lingering,
    /// They were sent TERM.
    Terminating,
    Killing {
        give_up: Instant,
    },
}

/// Returns when the child's whole process tree is gone, unless the job leaves background processes.
pub(super) fn watch(
    job: &Job,
    mut child: Child,
    socket: &UnixStream,
    mut stderr_drain: Option<OwnedFd>,
    ports: Option<&ProxyPorts>,
) -> io::Result<ProcessOutput> {
    let leader = Pid::from_child(&child);
    let mut stdout = Stream::new(child.stdout.take().map(OwnedFd::from), job.keep_stdout)?;
    let mut stderr = Stream::new(child.stderr.take().map(OwnedFd::from), job.keep_stderr)?;
    let (mut exits, exits_writer) = io::pipe()?;
    let own_status = Arc::new(OnceLock::new());
    let reaped = Arc::clone(&own_status);
    let reaper = std::thread::Builder::new().spawn(move || reap(leader, &reaped, exits_writer))?;

    let (is_command, leaves_background) = match &job.exec {
        Exec::Shell(_) => (true, false),
        Exec::Program(program) => (false, program.leaves_background),
    };
    let (after_exit, after_stop) = match is_command {
        true => (COMMAND_LINGER, Duration::ZERO),
        false => (PROGRAM_LINGER, PROGRAM_LINGER),
    };
    let mut buffer = vec![0; 64 << 10];
    let mut caller = Some(socket);
    // The status of a child that did not end by itself.
    let mut imposed = None;
    let mut ended_background = false;
    let mut phase = WatchPhase::Running;
    let mut deadline = job.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut usage = UsageWatch::of(job);
    loop {
        let wake = deadline.into_iter().chain(usage.as_ref().map(UsageWatch::due)).min();
        let sources = [Some(exits.as_fd()), caller.map(AsFd::as_fd), stdout.fd(), stderr.fd()];
        let [has_exit, has_request, has_stdout, has_stderr] = wait_for(sources, ports, wake)?;
        let now = Instant::now();
        if has_stdout {
            stdout.read_some(&mut buffer);
        }
        if has_stderr {
            stderr.read_some(&mut buffer);
        }
        if has_exit && exits.read(&mut buffer)? == 0 {
            // The next command must be forked from a process with one thread.
            let _ = reaper.join();
            break;
        }
        if has_exit && phase == WatchPhase::Running {
            if leaves_background {
                break;
            }
            (phase, deadline) = (WatchPhase::Lingering, Some(now + after_exit));
        }
        if has_request && phase == WatchPhase::Running {
            imposed = Some(ExitStatus::Stopped);
            (phase, deadline) = (WatchPhase::Lingering, Some(now + after_stop));
        }
        // A byte is a request to stop. Anything else means that the caller is gone.
        if has_request && !matches!((&mut &*socket).read(&mut [0]), Ok(1)) {
            caller = None;
            if stderr_drain.is_some() {
                stderr = Stream::new(stderr_drain.take(), 0)?;
            }
            if is_command {
                signal_tree(leader, Signal::TERM);
                (phase, deadline) = (WatchPhase::Terminating, Some(now + CANCEL_GRACE));
            }
        }
        let is_killing = matches!(phase, WatchPhase::Killing { .. });
        if usage.as_mut().is_some_and(UsageWatch::must_end) && !is_killing {
            (phase, deadline) = (WatchPhase::Killing { give_up: now + KILL_PATIENCE }, Some(now));
        }
        if deadline.is_none_or(|deadline| now < deadline) {
            continue;
        }
        match phase {
            WatchPhase::Running | WatchPhase::Lingering => {
                if phase == WatchPhase::Running {
                    imposed = Some(ExitStatus::TimedOut);
                }
                ended_background = imposed.is_none();
                signal_tree(leader, Signal::TERM);
                (phase, deadline) = (WatchPhase::Terminating, Some(now + GRACE));
            }
            WatchPhase::Terminating => phase = WatchPhase::Killing { give_up: now + KILL_PATIENCE },
            WatchPhase::Killing { give_up } if now >= give_up => break,
            WatchPhase::Killing { .. } => {
                signal_tree(leader, Signal::KILL);
                deadline = Some(now + KILL_INTERVAL);
            }
        }
    }
    let is_left_running = leaves_background && imposed.is_none();
    if !(ADOPTS_ORPHANS || is_left_running) {
        signal_tree(leader, Signal::KILL);
    }
    Ok(ProcessOutput {
        status: imposed.or(own_status.get().copied()).unwrap_or(ExitStatus::TimedOut),
        stdout: stdout.finish(&mut buffer),
        stderr: stderr.finish(&mut buffer),
        ended_background,
        undone: None,
        exceeded: usage.and_then(UsageWatch::exceeded),
    })
}

/// Writes a byte to `exits` when the leader has ended, and closes it when no child is left.
fn reap(leader: Pid, leader_status: &OnceLock<ExitStatus>, mut exits: PipeWriter) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == leader => {
                leader_status.get_or_init(|| match status.terminating_signal() {
                    Some(signal) => ExitStatus::Signalled(signal),
                    None => ExitStatus::Exited(status.exit_status().unwrap_or_default()),
                });
                let _ = exits.write_all(&[0]);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

/// Says which sources are readable or closed, at the deadline or before. It also passes on the
/// connections that come to `ports`.
pub(super) fn wait_for<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    ports: Option<&ProxyPorts>,
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let fds = sources.into_iter().flatten().chain(ports.into_iter().flat_map(ProxyPorts::fds));
    let mut polled: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    match poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    let found = sources.map(|source| source.is_some() && ready.next() == Some(true));
    if let Some(ports) = ports.filter(|_| ready.any(|is_ready| is_ready)) {
        ports.pass_on();
    }
    Ok(found)
}

/// An output stream that the supervisor reads itself.
struct Stream {
    pipe: Option<File>,
    capture: Capture,
}

impl Stream {
    fn new(pipe: Option<OwnedFd>, keep_bytes: usize) -> io::Result<Self> {
        pipe.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        Ok(Self { pipe: pipe.map(File::from), capture: Capture::new(keep_bytes) })
    }

    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Returns whether anything was read.
    fn read_some(&mut self, buffer: &mut [u8]) -> bool {
        match self.pipe.as_mut().map(|pipe| pipe.read(buffer)) {
            Some(Ok(count @ 1..)) => {
                self.capture.push(&buffer[..count]);
                return true;
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.pipe = None,
        }
        false
    }

    /// Takes what the pipe holds, without waiting for a writer that could not be killed.
    fn finish(mut self, buffer: &mut [u8]) -> Captured {
        const LARGEST_PIPE: usize = 1 << 20;
        for _ in 0..=LARGEST_PIPE / buffer.len() {
            if !self.read_some(buffer) {
                break;
            }
        }
        self.capture.finish()
    }
}
