//! Runs a long-lived program, with no isolation, that cannot outlive the host.
//!
//! This executable stands between the two. Its standard error is a socket, the tether, which brings
//! it the [`Program`] and takes back the program's own standard error. When the tether closes or
//! the program exits, it ends every process that the program started.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};

use crate::supervisor::{GRACE, KILL_INTERVAL, KILL_PATIENCE, outlive_polite_signals};
use crate::{helper, os};

/// Lets a program that has seen the end of its input leave by itself.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub struct Program {
    /// A path, or a name on the `PATH` of `env`.
    pub name: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
}

pub struct Tethered {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    /// The program's standard error, then a line on how it ended or why it did not start.
    /// Must be drained. Dropping it ends the program.
    pub tether: tokio::net::UnixStream,
}

impl Program {
    pub async fn start(&self) -> io::Result<Tethered> {
        self.start_with(None).await
    }

    /// It begins only once every process of the last program with this lock file is gone. One whose
    /// host was killed takes a moment to go.
    pub async fn start_alone(&self, lock: &Path) -> io::Result<Tethered> {
        self.start_with(Some(lock)).await
    }

    async fn start_with(&self, lock: Option<&Path>) -> io::Result<Tethered> {
        let (near, far) = UnixStream::pair()?;
        let mut child = tokio::process::Command::new(helper::own_executable()?)
            .args(helper::TETHER)
            .env_clear()
            // Out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(OwnedFd::from(far))
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        tokio::spawn(async move { child.wait().await });
        near.set_nonblocking(true)?;
        let mut tether = tokio::net::UnixStream::from_std(near)?;
        tether.write_all((serde_json::to_string(&(self, lock))? + "\n").as_bytes()).await?;
        Ok(Tethered { stdin, stdout, tether })
    }

    fn spawn(&self) -> io::Result<Child> {
        let mut command = Command::new(&self.name);
        command.args(&self.args).current_dir(&self.cwd).env_clear().envs(&self.env);
        #[expect(unsafe_code)]
        // SAFETY: the closure only makes system calls.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                os::die_with_parent()
            });
        }
        let spawned = command.stderr(Stdio::piped()).spawn();
        spawned.map_err(|error| io::Error::other(format!("cannot run `{}`: {error}", self.name)))
    }
}

enum News {
    HostGone,
    Exited(WaitStatus),
    NoneLeft,
}

pub(crate) fn run() -> ! {
    let last_line = serve().unwrap_or_else(|error| error.to_string());
    let _ = writeln!(io::stderr(), "\n{last_line}");
    std::process::exit(0)
}

fn serve() -> io::Result<String> {
    os::become_supervisor()?;
    outlive_polite_signals();
    let socket = UnixStream::from(io::stderr().as_fd().try_clone_to_owned()?);
    let (mut to_host, mut from_host) = (socket.try_clone()?, BufReader::new(socket));
    let mut line = String::new();
    from_host.read_line(&mut line)?;
    let (program, lock): (Program, Option<PathBuf>) = serde_json::from_str(&line)?;
    let open = |path| File::options().create(true).append(true).mode(0o600).open(path);
    let lock = lock.map(open).transpose()?;
    lock.iter().try_for_each(File::lock)?;
    let mut child = program.spawn()?;
    let leader = Pid::from_child(&child);
    let mut stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;

    let (from_reaper, news) = mpsc::channel();
    let from_tether = from_reaper.clone();
    let (copying, copied) = mpsc::channel::<()>();
    thread::spawn(move || reap(leader, &from_reaper));
    thread::spawn(move || {
        let _ = io::copy(&mut from_host, &mut io::sink());
        from_tether.send(News::HostGone)
    });
    thread::spawn(move || {
        let _ = io::copy(&mut stderr, &mut to_host);
        // A program that logs as it shuts down must not die of a closed pipe.
        let _ = io::copy(&mut stderr, &mut io::sink());
        drop(copying);
    });

    let is_empty_within = |patience| {
        let deadline = Instant::now() + patience;
        loop {
            match news.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(News::NoneLeft) | Err(RecvTimeoutError::Disconnected) => return true,
                Err(RecvTimeoutError::Timeout) => return false,
                Ok(_) => {}
            }
        }
    };
    let ending = match news.recv() {
        Ok(News::Exited(status)) => match status.terminating_signal() {
            Some(signal) => format!("(it was ended by signal {signal})"),
            None => format!("(it exited with code {})", status.exit_status().unwrap_or_default()),
        },
        _ => String::new(),
    };
    let mut is_empty = is_empty_within(LINGER);
    if !is_empty {
        os::signal_tree(leader, Signal::TERM);
        is_empty = is_empty_within(GRACE);
    }
    let give_up = Instant::now() + KILL_PATIENCE;
    while !is_empty && Instant::now() < give_up {
        os::signal_tree(leader, Signal::KILL);
        is_empty = is_empty_within(KILL_INTERVAL);
    }
    if !os::ADOPTS_ORPHANS {
        os::signal_tree(leader, Signal::KILL);
    }
    let _ = copied.recv_timeout(LINGER);
    Ok(ending)
}

fn reap(leader: Pid, news: &Sender<News>) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == leader => drop(news.send(News::Exited(status))),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return drop(news.send(News::NoneLeft)),
        }
    }
}
