//! A CLI's process. Its three pipes are served together, so that none can block another.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;
use volery_sandbox::Program;
use volery_spec::text;

use crate::Ending;

const MAX_LINE_BYTES: usize = 64 << 20;
const STDERR_BYTES: usize = 2000;
/// Longer than the supervisor tries to kill.
const KILL_PATIENCE: Duration = Duration::from_secs(15);
const SIGNED_OUT: [&str; 7] =
    ["api key", "api_key", "authenticat", "logged in", "login", "sign in", "unauthorized"];

pub(crate) enum Output {
    /// With its line break, unless it is the last.
    Line(Vec<u8>),
    /// A line is over [`MAX_LINE_BYTES`].
    Flood,
    /// All input so far is written.
    Written,
    /// No process is left.
    Gone,
}

pub(crate) struct Process {
    stdin: Option<ChildStdin>,
    unwritten: VecDeque<u8>,
    stdout: BufReader<ChildStdout>,
    is_stdout_open: bool,
    line: Vec<u8>,
    tether: UnixStream,
    is_tether_open: bool,
    stderr: Vec<u8>,
}

impl Process {
    pub(crate) async fn start(program: &Program, launch: &crate::Launch) -> Result<Self, String> {
        let started =
            launch.paths.masks.around(program).start_alone(&launch.scratch.join("lock")).await;
        let started = started.map_err(|error| format!("cannot run `{}`: {error}", program.name))?;
        Ok(Self {
            stdin: Some(started.stdin),
            unwritten: VecDeque::new(),
            stdout: BufReader::new(started.stdout),
            is_stdout_open: true,
            line: Vec::new(),
            tether: started.tether,
            is_tether_open: true,
            stderr: Vec::new(),
        })
    }

    /// Queues input, which [`Self::next`] writes.
    pub(crate) fn write(&mut self, text: &str) {
        self.unwritten.extend(text.as_bytes());
    }

    pub(crate) fn close_input(&mut self) {
        self.stdin = None;
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Output {
        let mut chunk = [0; 4096];
        loop {
            if !self.is_stdout_open && !self.is_tether_open {
                return Output::Gone;
            }
            let room = (MAX_LINE_BYTES + 1).saturating_sub(self.line.len());
            let mut stdout = (&mut self.stdout).take(room as u64);
            let (stdin, unwritten) = (self.stdin.as_mut(), self.unwritten.as_slices().0);
            let writing = async move {
                Some(stdin.filter(|_| !unwritten.is_empty())?.write(unwritten).await)
            };
            tokio::select! {
                biased;
                Some(written) = writing => match written {
                    Ok(count) => {
                        self.unwritten.drain(..count);
                        if self.unwritten.is_empty() {
                            return Output::Written;
                        }
                    }
                    Err(_) => self.stdin = None,
                },
                _ = stdout.read_until(b'\n', &mut self.line), if self.is_stdout_open => {
                    match std::mem::take(&mut self.line) {
                        line if line.is_empty() => self.is_stdout_open = false,
                        line if line.len() > MAX_LINE_BYTES => return Output::Flood,
                        line => return Output::Line(line),
                    }
                }
                read = self.tether.read(&mut chunk), if self.is_tether_open => {
                    let count = read.unwrap_or(0);
                    self.is_tether_open = count > 0;
                    self.stderr.extend(&chunk[..count]);
                    self.stderr.drain(..self.stderr.len().saturating_sub(2 * STDERR_BYTES));
                }
            }
        }
    }

    /// Closes its input, gives it `grace` to leave by itself, and then ends its whole tree.
    pub(crate) async fn end(&mut self, grace: Duration) {
        self.close_input();
        if timeout(grace, self.drain()).await.is_err() {
            let _ = self.tether.shutdown().await;
            let _ = timeout(KILL_PATIENCE, self.drain()).await;
        }
    }

    async fn drain(&mut self) {
        while !matches!(self.next().await, Output::Gone) {}
    }

    /// The end of its standard error, and then how it ended.
    pub(crate) fn last_words(&self) -> String {
        let stderr = String::from_utf8_lossy(&self.stderr);
        let mut pieces = stderr.split("\x1b[");
        let mut plain = pieces.next().unwrap_or_default().to_owned();
        // Colour codes end in a letter.
        let is_code = |c: char| c.is_ascii_digit() || c == ';';
        plain.extend(pieces.flat_map(|piece| piece.trim_start_matches(is_code).chars().skip(1)));
        text::tail(plain.trim(), STDERR_BYTES).to_owned()
    }

    /// Once it is gone. The supervisor writes the last line, so the CLI cannot forge it.
    pub(crate) fn exit(&self) -> Exit {
        let words = self.last_words();
        let last = words.lines().next_back().unwrap_or_default();
        let code = last.strip_prefix("(it exited with code ").and_then(|it| it.strip_suffix(')'));
        match code.and_then(|code| code.parse::<u8>().ok()) {
            Some(0) => Exit::Clean,
            // A launcher script's way to say that its child was aborted, killed or terminated.
            Some(134 | 137 | 139 | 143) => Exit::Killed,
            Some(_) => Exit::Failed,
            None if last.starts_with("cannot run ") => Exit::Failed,
            None => Exit::Killed,
        }
    }

    /// The ending of a turn whose process went without a result.
    pub(crate) fn loss(&self) -> Ending {
        match self.exit() {
            Exit::Killed => Ending::Crashed("it was killed in mid-turn".into()),
            Exit::Clean | Exit::Failed => Ending::Failed("it ended without a result".into()),
        }
    }

    /// Adds to a bad ending the CLI's name, its standard error, and advice on signing in.
    pub(crate) fn explain(&self, name: &str, ending: Ending) -> Ending {
        let told = |why: String| format!("{name}: {why}\n{}", self.last_words()).trim_end().into();
        match ending {
            Ending::Crashed(why) => Ending::Crashed(told(why)),
            Ending::Failed(why) => {
                let mut why: String = told(why);
                let lower = why.to_lowercase();
                if SIGNED_OUT.iter().any(|sign| lower.contains(sign)) {
                    why += "\nRun the CLI by hand and sign in, or set its vendor's API key.";
                }
                Ending::Failed(why)
            }
            Ending::Answered(_) | Ending::Interrupted => ending,
        }
    }
}

#[derive(PartialEq)]
pub(crate) enum Exit {
    Clean,
    Failed,
    Killed,
}
