//! One command in the background: it gathers the output and takes input.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use volery_sandbox::{Child, ChildInput, ChildOutput, ExitStatus, ProcessOutput, RunError};
use volery_secrets::Secrets;
use volery_spec::ToolError;
use volery_spec::text::one_line;

use super::unread::Unread;

/// Output that has paused for this long is taken to be all there is for now.
const PAUSE: Duration = Duration::from_millis(300);
const INPUT_PATIENCE: Duration = Duration::from_secs(5);
/// A process that could not be killed may hold its pipes for ever.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);
/// Slows a process that floods its output, so that it leaves time for the agents.
const FLOOD_PAUSE: Duration = Duration::from_millis(5);
/// A read this large may be a program's full buffer, which can end anywhere.
const BUFFERED_BYTES: usize = 1 << 10;
/// How much of the output comes with the news of an exit.
const LAST_WORDS_BYTES: usize = 4_000;

/// A command for the background.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct BackgroundCommand {
    pub command: String,
    pub cwd: Option<String>,
    pub timeout: Option<Duration>,
    pub network: bool,
}

/// How long a call stays with a process. It always leaves when the process ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Stay {
    /// Until new output has come and paused, or for this long.
    ForOutput(Duration),
    ForExit(Duration),
}

pub(crate) struct Process {
    pub number: u32,
    pub started_as: BackgroundCommand,
    started_at: Instant,
    input: Mutex<Option<ChildInput>>,
    stop: Notify,
    state: watch::Sender<ProcessState>,
}

#[derive(Default)]
struct ProcessState {
    unread: Unread,
    exit: Option<Result<ExitStatus, RunError>>,
    /// What its sandbox had to say at the end, which the agent has not read.
    notes: String,
    is_stopping: bool,
    /// The calls that will report its state, and so also its exit.
    visitors: usize,
}

/// The end of a background process.
pub struct ProcessExit {
    pub status: Result<ExitStatus, RunError>,
    /// The last of its unread output, masked.
    pub last_words: String,
    /// A running call tells the agent of it.
    pub is_told: bool,
}

/// What is new of a process, and how it stands.
pub(crate) struct ProcessReading {
    pub number: u32,
    pub age: Duration,
    pub unread: Unread,
    pub exit: Option<Result<ExitStatus, RunError>>,
    pub notes: String,
}

/// A call that is with a process.
pub(crate) struct Visit(Arc<Process>);

impl Process {
    pub fn new(number: u32, started_as: BackgroundCommand, input: Option<ChildInput>) -> Self {
        let (stop, state) = Default::default();
        Self { number, started_as, started_at: Instant::now(), input: input.into(), stop, state }
    }

    /// Its command on one short line.
    pub fn name(&self) -> String {
        one_line(&self.started_as.command, 200).replace(char::is_control, "\u{FFFD}")
    }

    pub fn is_running(&self) -> bool {
        self.state.borrow().exit.is_none()
    }

    pub fn is_stopping(&self) -> bool {
        self.is_running() && self.state.borrow().is_stopping
    }

    pub fn stop(&self) {
        self.state.send_modify(|state| state.is_stopping = true);
        self.stop.notify_one();
    }

    pub async fn ended(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.exit.is_some()).await;
    }

    pub fn visit(self: &Arc<Self>) -> Visit {
        self.state.send_modify(|state| state.visitors += 1);
        Visit(self.clone())
    }

    /// Follows the child until its whole tree is gone.
    pub async fn follow(self: &Arc<Self>, mut child: Child) -> Result<ProcessOutput, RunError> {
        let mut readers = JoinSet::new();
        for stream in [child.stdout.take(), child.stderr.take()].into_iter().flatten() {
            readers.spawn(self.clone().gather(stream));
        }
        tokio::select! {
            _ = child.wait() => {}
            () = self.stop.notified() => child.stop(),
        }
        let finished = child.wait_with_output().await;
        let _ = timeout(DRAIN_PATIENCE, readers.join_all()).await;
        self.input.lock().await.take();
        finished
    }

    /// Records its end.
    pub fn finish(
        &self,
        status: Result<ExitStatus, RunError>,
        notes: String,
        secrets: &Secrets,
    ) -> ProcessExit {
        let unread = self.state.borrow().unread.clone();
        let last_words = secrets.mask(unread.into_text(LAST_WORDS_BYTES, secrets) + &notes);
        self.state.send_modify(|state| (state.exit, state.notes) = (Some(status.clone()), notes));
        ProcessExit { status, last_words, is_told: self.state.borrow().visitors > 0 }
    }

    async fn gather(self: Arc<Self>, mut stream: ChildOutput) {
        let mut bytes = Vec::with_capacity(64 << 10);
        while let Ok(count @ 1..) = stream.read_buf(&mut bytes).await {
            // Half of a secret cannot be masked, so a word that may be cut waits for its end.
            let word = bytes.iter().rev().take(BUFFERED_BYTES).position(u8::is_ascii_whitespace);
            let whole = bytes.len() - word.filter(|_| count >= BUFFERED_BYTES).unwrap_or(0);
            self.state.send_modify(|state| state.unread.push(bytes.drain(..whole).as_slice()));
            if count >= BUFFERED_BYTES && self.state.borrow().unread.is_full() {
                sleep(FLOOD_PAUSE).await;
            }
        }
        self.state.send_modify(|state| state.unread.push(&bytes));
    }
}

impl Visit {
    pub async fn write(&self, text: &str) -> Result<(), ToolError> {
        let (number, mut input) = (self.0.number, self.0.input.lock().await);
        let closed = || format!("process {number} takes no more input");
        let writing = input.as_mut().ok_or_else(closed)?.write_all(text.as_bytes());
        match timeout(INPUT_PATIENCE, writing).await {
            Ok(written) => Ok(written.map_err(|_| closed())?),
            Err(_) => {
                Err(format!("process {number} is not reading, and got only part of the input")
                    .into())
            }
        }
    }

    pub async fn read(self, stay: Stay) -> ProcessReading {
        let process = self.0.clone();
        let (Stay::ForOutput(longest) | Stay::ForExit(longest)) = stay;
        let deadline = Instant::now() + longest;
        let mut changes = process.state.subscribe();
        while process.is_running() {
            let has_output = !changes.borrow_and_update().unread.is_empty();
            let until = match stay {
                Stay::ForOutput(_) if has_output => deadline.min(Instant::now() + PAUSE),
                _ => deadline,
            };
            if timeout_at(until, changes.changed()).await.is_err() || Instant::now() >= deadline {
                break;
            }
        }
        let (mut unread, mut exit, mut notes) = Default::default();
        process.state.send_modify(|state| {
            (unread, exit) = (state.unread.take(), state.exit.clone());
            notes = std::mem::take(&mut state.notes);
        });
        ProcessReading {
            number: process.number,
            age: process.started_at.elapsed(),
            unread,
            exit,
            notes,
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.visitors -= 1);
    }
}
