//! Runs a parser in a helper process, with limits on its memory and time.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use volery_spec::StepFailure;

use crate::helper::HelperName;
use crate::os;

/// A function that runs in a process of its own, so that no input can crash or exhaust this one.
///
/// In the table of helper roles, its `role` must run [`Self::serve`].
pub struct Worker {
    pub role: HelperName,
    work: fn(&[u8]) -> Result<String, StepFailure>,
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

    pub const fn new(role: &'static str, work: fn(&[u8]) -> Result<String, StepFailure>) -> Self {
        let (max_memory, max_cpu) = (1 << 30, Duration::from_secs(30));
        Self { role: HelperName(role), work, max_memory, max_cpu }
    }

    /// Lowers the limits enough for [`Self::call_blocking`].
    pub const fn brief(self) -> Self {
        Self { max_memory: 64 << 20, max_cpu: Duration::from_secs(1), ..self }
    }

    /// The helper process's `main`.
    pub fn serve(&self) -> i32 {
        self.work_on_stdin().unwrap_or(1)
    }

    fn work_on_stdin(&self) -> io::Result<i32> {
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
            Err(text) => (Self::REFUSED, text.into()),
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
        let mut process = self.role.command()?;
        process.env_clear();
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
