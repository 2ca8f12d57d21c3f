//! The process between the host and a command.
//!
//! It reads a [`Job`] from the socket that is its standard output, confines and starts the
//! command, keeps the ends of its output, and answers only when no process of the command is left.
//! If the socket closes first, it kills them all.
//!
//! Inside bubblewrap it may stay for further jobs, while the sandbox is as good as new. It sends one
//! byte before it starts a command, so a host that gets none can safely ask another supervisor.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use volery_spec::Network;

use crate::capture::Capture;
use crate::shape::MountPoint;
use crate::{DraftFolder, Ending, Finished, Layout, Pipes, RunError, os};

/// Lets a `tee` behind the command finish writing.
const LINGER: Duration = Duration::from_millis(100);
/// From TERM to KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// The same for a call that is cancelled. It is enough for a program such as Git to remove its locks.
pub(crate) const LAST_CHANCE: Duration = Duration::from_millis(100);
/// KILL is repeated, since a process may fork while the tree is being listed.
pub(crate) const KILL_INTERVAL: Duration = Duration::from_millis(5);
/// A process that is stuck in the kernel, or that `sudo` started, may never go.
pub(crate) const KILL_PATIENCE: Duration = Duration::from_secs(10);
/// An activation may wait for days, and should hold no sandbox meanwhile.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// The part of a call's own folder that the command can use.
pub(crate) const SHARED_SCRATCH: &str = "tmp";

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) shell: PathBuf,
    pub(crate) script: String,
    pub(crate) cwd: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
    /// Without one, the call's own folder serves.
    pub(crate) temp: Option<PathBuf>,
    /// Where the call gets a folder of its own, which is removed when it ends.
    pub(crate) scratch_parent: PathBuf,
    /// Scripts to put first on `PATH`, by name.
    pub(crate) wrappers: Vec<(String, String)>,
    pub(crate) timeout: Duration,
    pub(crate) keep_bytes: usize,
    pub(crate) confinement: Confinement,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Confinement {
    None,
    /// The supervisor is already inside bubblewrap, as its first process.
    Namespaces {
        network: Network,
        /// The mounts that this job needs, if the supervisor is to stay for more.
        stay_with: Option<Vec<MountPoint>>,
    },
    Landlock {
        network: Network,
        abi: i32,
        layout: Layout,
    },
}

pub(crate) fn run() -> ! {
    std::process::exit(i32::from(serve().is_err()))
}

fn serve() -> io::Result<()> {
    os::become_supervisor()?;
    outlive_polite_signals();
    let lifeline = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let served = serve_jobs(&lifeline);
    // The host need not wait while Linux takes the sandbox down.
    let _ = lifeline.shutdown(Shutdown::Both);
    served
}

fn serve_jobs(lifeline: &UnixStream) -> io::Result<()> {
    let (mut job, mut pipes) = receive(lifeline)?;
    let baseline = match &job.confinement {
        Confinement::Namespaces { network, stay_with: Some(points) } => {
            os::Baseline::take(*network, points).ok()
        }
        _ => None,
    };
    loop {
        (&*lifeline).write_all(&[0])?;
        let outcome = supervise(&job, pipes, lifeline);
        let mut answer = serde_json::to_vec(&outcome)?;
        answer.push(b'\n');
        (&*lifeline).write_all(&answer)?;

        let Some(baseline) = baseline.as_ref().filter(|it| outcome.is_ok() && it.is_clean()) else {
            return Ok(());
        };
        if wait_for([Some(lifeline.as_fd())], Instant::now() + LONGEST_IDLE)? == [false] {
            return Ok(());
        }
        (job, pipes) = receive(lifeline)?;
        match &job.confinement {
            Confinement::Namespaces { stay_with: Some(points), .. }
                if baseline.has_mounts(points) => {}
            _ => return Ok(()),
        }
    }
}

/// Fails once the host has let go.
fn receive(lifeline: &UnixStream) -> io::Result<(Job, Option<Pipes>)> {
    let pipes = Pipes::receive(lifeline)?;
    let mut line = Vec::new();
    BufReader::new(lifeline).read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, pipes))
}

/// A service manager sends TERM to every process. The host's end then closes the lifeline.
#[expect(unsafe_code)]
pub(crate) fn outlive_polite_signals() {
    // Unlike an ignored signal, a handled one is back to normal in the command.
    extern "C" fn do_nothing(_: libc::c_int) {}
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGIO] {
        // SAFETY: a handler that does nothing is safe at any point of the program.
        unsafe { libc::signal(signal, do_nothing as *const () as libc::sighandler_t) };
    }
}

fn supervise(job: &Job, pipes: Option<Pipes>, lifeline: &UnixStream) -> Result<Finished, RunError> {
    let is_needed = job.temp.is_none()
        || !job.wrappers.is_empty()
        || matches!(job.confinement, Confinement::Landlock { .. });
    let scratch = is_needed.then(|| DraftFolder::unwatched(&job.scratch_parent.canonicalize()?));
    let scratch = scratch.transpose().map_err(RunError::not_started)?;
    let child = spawn(job, pipes, scratch.as_ref().map(DraftFolder::path));
    let child = child.map_err(RunError::not_started)?;
    let leader = Pid::from_child(&child);
    watch(job, child, lifeline).map_err(|error| {
        os::signal_tree(leader, Signal::KILL);
        RunError::Lost(error.to_string())
    })
}

fn spawn(job: &Job, pipes: Option<Pipes>, scratch: Option<&Path>) -> io::Result<Child> {
    let shared = scratch.map(|folder| folder.join(SHARED_SCRATCH));
    shared.iter().try_for_each(|folder| fs::DirBuilder::new().mode(0o700).create(folder))?;
    let temp = job.temp.as_ref().or(shared.as_ref()).map(|temp| ("TMPDIR", temp));
    let mut command = Command::new(&job.shell);
    command.arg0(job.shell.file_name().unwrap_or_default()).arg("-c").arg("--").arg(&job.script);
    command.current_dir(&job.cwd).env_clear().envs(temp).envs(&job.env);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(Pipes { stdin, stdout }) = pipes {
        command.stdin(stdin).stdout(stdout);
    }
    if let (Some(path), Some(shared), [_, ..]) = (job.env.get("PATH"), &shared, &*job.wrappers) {
        let folder = shared.join(".bin");
        fs::create_dir(&folder)?;
        for (name, script) in &job.wrappers {
            let mut options = File::options();
            let mut file =
                options.write(true).create_new(true).mode(0o700).open(folder.join(name))?;
            file.write_all(script.as_bytes())?;
        }
        command.env("PATH", format!("{}:{path}", folder.display()));
    }
    #[expect(unsafe_code)]
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            os::die_with_parent()
        });
    }
    os::spawn_confined(command, &job.confinement, scratch)
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Lingering,
    Terminating,
    Killing { give_up: Instant },
}

fn watch(job: &Job, mut child: Child, lifeline: &UnixStream) -> io::Result<Finished> {
    let leader = Pid::from_child(&child);
    let mut stdout = Stream::new(child.stdout.take().map(OwnedFd::from), job.keep_bytes)?;
    let mut stderr = Stream::new(child.stderr.take().map(OwnedFd::from), job.keep_bytes)?;
    let (mut news, reaper_end) = io::pipe()?;
    let exit = Arc::new(OnceLock::new());
    let reaper_exit = Arc::clone(&exit);
    let reaper =
        std::thread::Builder::new().spawn(move || reap(leader, &reaper_exit, reaper_end))?;

    let mut buffer = vec![0; 64 << 10];
    let mut lifeline = Some(lifeline);
    let (mut timed_out, mut ended_background) = (false, false);
    let (mut phase, mut deadline) = (Phase::Running, Instant::now() + job.timeout);
    loop {
        let sources = [Some(news.as_fd()), lifeline.map(AsFd::as_fd), stdout.fd(), stderr.fd()];
        let [has_news, host_gone, has_stdout, has_stderr] = wait_for(sources, deadline)?;
        let now = Instant::now();
        if has_stdout {
            stdout.read_some(&mut buffer);
        }
        if has_stderr {
            stderr.read_some(&mut buffer);
        }
        if has_news && news.read(&mut buffer)? == 0 {
            // The next command must be forked from a process with one thread.
            let _ = reaper.join();
            break;
        }
        if has_news && phase == Phase::Running {
            (phase, deadline) = (Phase::Lingering, now + LINGER);
        }
        if host_gone {
            lifeline = None;
            os::signal_tree(leader, Signal::TERM);
            (phase, deadline) = (Phase::Terminating, now + LAST_CHANCE);
        }
        if now < deadline {
            continue;
        }
        match phase {
            Phase::Running | Phase::Lingering => {
                timed_out = phase == Phase::Running;
                ended_background = !timed_out;
                os::signal_tree(leader, Signal::TERM);
                (phase, deadline) = (Phase::Terminating, now + GRACE);
            }
            Phase::Terminating => phase = Phase::Killing { give_up: now + KILL_PATIENCE },
            Phase::Killing { give_up } if now >= give_up => break,
            Phase::Killing { .. } => {
                os::signal_tree(leader, Signal::KILL);
                deadline = now + KILL_INTERVAL;
            }
        }
    }
    if !os::ADOPTS_ORPHANS {
        os::signal_tree(leader, Signal::KILL);
    }
    Ok(Finished {
        ending: exit.get().copied().filter(|_| !timed_out).unwrap_or(Ending::TimedOut),
        stdout: stdout.finish(&mut buffer),
        stderr: stderr.finish(&mut buffer),
        ended_background,
        undone: None,
    })
}

/// Writes a byte to `news` when the leader has ended, and closes it when no child is left.
fn reap(leader: Pid, exit: &OnceLock<Ending>, mut news: PipeWriter) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == leader => {
                exit.get_or_init(|| match status.terminating_signal() {
                    Some(signal) => Ending::Signalled(signal),
                    None => Ending::Exited(status.exit_status().unwrap_or_default()),
                });
                let _ = news.write_all(&[0]);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

/// Which sources are readable or closed, at the deadline or before.
fn wait_for<const N: usize>(
    sources: [Option<std::os::fd::BorrowedFd<'_>>; N],
    deadline: Instant,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    match poll(&mut polled, left.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
}

struct Stream {
    pipe: Option<File>,
    capture: Capture,
}

impl Stream {
    fn new(pipe: Option<OwnedFd>, keep_bytes: usize) -> io::Result<Self> {
        pipe.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        Ok(Self { pipe: pipe.map(File::from), capture: Capture::new(keep_bytes) })
    }

    fn fd(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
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
    fn finish(mut self, buffer: &mut [u8]) -> crate::Captured {
        const LARGEST_PIPE: usize = 1 << 20;
        for _ in 0..=LARGEST_PIPE / buffer.len() {
            if !self.read_some(buffer) {
                break;
            }
        }
        self.capture.finish()
    }
}
