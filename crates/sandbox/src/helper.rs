//! Other roles of this same executable: supervisors, and workers for risky parsing.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{docker, drafts, os, supervisor, tether};

const FLAG: &str = "--internal-role";
pub(crate) const SUPERVISOR: [&str; 2] = [FLAG, "supervisor"];
pub(crate) const TETHER: [&str; 2] = [FLAG, "tether"];
pub(crate) const SWEEPER: [&str; 2] = [FLAG, "sweeper"];
pub(crate) const WARDEN: [&str; 2] = [FLAG, "warden"];

/// Starting an executable that ignores the flag would run its `main` again, perhaps without end.
static ANSWERS_THE_FLAG: AtomicBool = AtomicBool::new(false);

/// Becomes a command's supervisor, and never returns, if the process was started as one.
///
/// Must come first in `main`, before any thread starts. A program that uses `volery-tools` calls
/// that crate's function of the same name, which includes this one.
pub fn run_helper_if_asked() {
    if is_asked_for(SUPERVISOR[1]) {
        supervisor::run();
    }
    if is_asked_for(TETHER[1]) {
        tether::run();
    }
    if is_asked_for(SWEEPER[1]) {
        drafts::run_sweeper();
    }
    if is_asked_for(WARDEN[1]) {
        docker::warden::run();
    }
    ANSWERS_THE_FLAG.store(true, Ordering::Relaxed);
}

fn is_asked_for(role: &str) -> bool {
    std::env::args_os().skip(1).eq([FLAG, role])
}

pub(crate) fn own_executable() -> io::Result<std::path::PathBuf> {
    if !ANSWERS_THE_FLAG.load(Ordering::Relaxed) {
        return Err(io::Error::other("this program's `main` does not call `run_helper_if_asked`"));
    }
    os::own_executable()
}

/// A function that runs in a process of its own, so that no input can crash or exhaust the host.
pub struct Worker {
    role: &'static str,
    work: fn(&[u8]) -> Result<String, String>,
    answers: AtomicBool,
    max_memory: u64,
    max_cpu: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// The function's own error.
    #[error("{0}")]
    Refused(String),
    #[error("it is malformed, or takes too much time or memory")]
    Died,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Worker {
    const MAX_OUTPUT: u64 = 32 << 20;
    const REFUSED: i32 = 3;

    pub const fn new(role: &'static str, work: fn(&[u8]) -> Result<String, String>) -> Self {
        let (max_memory, max_cpu) = (1 << 30, Duration::from_secs(30));
        Self { role, work, answers: AtomicBool::new(false), max_memory, max_cpu }
    }

    /// With limits low enough for [`Self::call_blocking`].
    pub const fn brief(self) -> Self {
        Self { max_memory: 64 << 20, max_cpu: Duration::from_secs(1), ..self }
    }

    /// Does the work, and never returns, if the process was started for it. Belongs in `main`.
    pub fn run_if_asked(&self) {
        if is_asked_for(self.role) {
            std::process::exit(self.serve().unwrap_or(1));
        }
        self.answers.store(true, Ordering::Relaxed);
    }

    fn serve(&self) -> io::Result<i32> {
        os::die_with_parent()?;
        let limits = [
            (Resource::Data, self.max_memory),
            (Resource::Cpu, self.max_cpu.as_secs()),
            (Resource::Core, 0),
        ];
        for (resource, limit) in limits {
            // This fails only where the limit is lower already, or the system has no such limit.
            let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
        }
        let mut input = Vec::new();
        io::stdin().read_to_end(&mut input)?;
        let (code, text) = match (self.work)(&input) {
            Ok(text) => (0, text),
            Err(text) => (Self::REFUSED, text),
        };
        let mut stdout = io::stdout();
        stdout.write_all(text.as_bytes())?;
        stdout.flush()?;
        Ok(code)
    }

    /// Runs the function on `input`. Dropping the future kills the process.
    pub async fn call(&self, input: &[u8]) -> Result<String, WorkerError> {
        let mut child =
            tokio::process::Command::from(self.process()?).kill_on_drop(true).spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(input).await?;
        }
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(Self::MAX_OUTPUT).read_to_end(&mut output).await?;
        }
        Self::outcome(child.wait().await?, &output)
    }

    /// Like [`Self::call`], for a caller that cannot await.
    pub fn call_blocking(&self, input: &[u8]) -> Result<String, WorkerError> {
        let mut child = self.process()?.spawn()?;
        let sent = child.stdin.take().map(|mut stdin| stdin.write_all(input));
        let ended = child.wait_with_output()?;
        sent.transpose()?;
        Self::outcome(ended.status, &ended.stdout)
    }

    fn process(&self) -> io::Result<std::process::Command> {
        if !self.answers.load(Ordering::Relaxed) {
            let role = self.role;
            return Err(io::Error::other(format!("this program's `main` has no {role} role")));
        }
        let mut process = std::process::Command::new(os::own_executable()?);
        process.args([FLAG, self.role]).env_clear();
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Ok(process)
    }

    fn outcome(status: std::process::ExitStatus, output: &[u8]) -> Result<String, WorkerError> {
        let text = String::from_utf8_lossy(output).into_owned();
        match status.code() {
            Some(0) => Ok(text),
            Some(Self::REFUSED) => Err(WorkerError::Refused(text)),
            _ => Err(WorkerError::Died),
        }
    }
}
