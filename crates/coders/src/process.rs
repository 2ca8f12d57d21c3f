//! A CLI's process. Its input and output are served together, so that neither can block the other.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use volery_sandbox::{
    Child, ChildInput, ChildOutput, ExitStatus, OutputMode, Program, RunError, SpawnOptions,
    exit_note,
};
use volery_spec::{NotReady, text};

use crate::{Launch, TurnOutcome};

const MAX_LINE_BYTES: usize = 64 << 20;
const STDERR_BYTES: usize = 2000;
/// Longer than the supervisor tries to kill.
const KILL_PATIENCE: Duration = Duration::from_secs(15);
const SIGNED_OUT: [&str; 7] =
    ["api key", "api_key", "authenticat", "logged in", "login", "sign in", "unauthorized"];

pub(crate) enum ProcessEvent {
    /// A line of output, with its line break unless it is the last.
    Line(Vec<u8>),
    /// A line is over [`MAX_LINE_BYTES`].
    LineTooLong,
    /// All input so far is written.
    Written,
    /// No process is left.
    Exited,
}

pub(crate) struct CliProcess {
    stdin: Option<ChildInput>,
    unwritten: VecDeque<u8>,
    stdout: BufReader<ChildOutput>,
    is_stdout_open: bool,
    line: Vec<u8>,
    child: Child,
    /// Set once no process is left.
    exit: Option<Result<ExitStatus, RunError>>,
    /// The end of its standard error. Set with `exit`.
    stderr: String,
}

impl CliProcess {
    pub(crate) fn start(program: &Program, launch: &Launch) -> Result<Self, NotReady> {
        let failed = |error| format!("cannot run `{}`: {error}", program.name);
        // Twice as much, since colour codes are taken out later.
        let stderr = OutputMode::Captured(2 * STDERR_BYTES);
        let options = SpawnOptions { stderr, ..SpawnOptions::PIPED };
        let lock = launch.scratch.join("lock");
        let mut child = match &launch.sandbox {
            Some(confined) => (confined.sandbox)
                .spawn_exclusive(confined.command_for(program, launch)?, lock, options)
                .map_err(|error| error.reason().to_owned())?,
            None => {
                let masked = launch.paths.masks.around(program);
                masked.spawn_exclusive(&lock, options).map_err(failed)?
            }
        };
        let (stdin, stdout) = child.take_stdio().map_err(failed)?;
        Ok(Self {
            stdin: Some(stdin),
            unwritten: VecDeque::new(),
            stdout: BufReader::new(stdout),
            is_stdout_open: true,
            line: Vec::new(),
            child,
            exit: None,
            stderr: String::new(),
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
    pub(crate) async fn next(&mut self) -> ProcessEvent {
        loop {
            if !self.is_stdout_open && self.exit.is_some() {
                return ProcessEvent::Exited;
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
                            return ProcessEvent::Written;
                        }
                    }
                    Err(_) => self.stdin = None,
                },
                _ = stdout.read_until(b'\n', &mut self.line), if self.is_stdout_open => {
                    match std::mem::take(&mut self.line) {
                        line if line.is_empty() => self.is_stdout_open = false,
                        line if line.len() > MAX_LINE_BYTES => return ProcessEvent::LineTooLong,
                        line => return ProcessEvent::Line(line),
                    }
                }
                finished = self.child.finished(), if self.exit.is_none() => {
                    self.stderr = finished.map_or("", |output| output.stderr.end()).into();
                    let exceeded = finished.ok().and_then(|output| output.exceeded);
                    self.stderr.extend(exceeded.map(|bound| format!("\n{bound}\n")));
                    self.exit = Some(finished.map(|output| output.status).map_err(RunError::clone));
                }
            }
        }
    }

    /// Closes its input, gives it `grace` to leave by itself, and then ends its whole tree.
    pub(crate) async fn end(&mut self, grace: Duration) {
        self.close_input();
        if timeout(grace, self.drain()).await.is_err() {
            self.child.stop();
            let _ = timeout(KILL_PATIENCE, self.drain()).await;
        }
    }

    async fn drain(&mut self) {
        while !matches!(self.next().await, ProcessEvent::Exited) {}
    }

    /// The end of its standard error, and then how it ended.
    pub(crate) fn last_output(&self) -> String {
        let note = self.exit.as_ref().map(exit_note).unwrap_or_default();
        // Codex says this at each start in our sandbox, where its own is not used.
        let lines =
            self.stderr.lines().filter(|line| !line.contains("Linux sandbox uses bubblewrap"));
        let stderr = lines.chain([&*note]).collect::<Vec<_>>().join("\n");
        let mut pieces = stderr.split("\x1b[");
        let mut plain = pieces.next().unwrap_or_default().to_owned();
        // Colour codes end in a letter.
        let is_code = |c: char| c.is_ascii_digit() || c == ';';
        plain.extend(pieces.flat_map(|piece| piece.trim_start_matches(is_code).chars().skip(1)));
        text::tail(plain.trim(), STDERR_BYTES).to_owned()
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.exit, Some(Ok(ExitStatus::Exited(0))))
    }

    fn was_killed(&self) -> bool {
        match self.exit {
            // With these codes a launcher script says that its child crashed or was killed.
            Some(Ok(ExitStatus::Exited(code))) => [134, 137, 139, 143].contains(&code),
            Some(Err(RunError::NotStarted(_) | RunError::Unavailable(_))) => false,
            Some(Ok(_) | Err(RunError::Lost(_))) | None => true,
        }
    }

    /// The outcome of a turn whose process ended without a result.
    pub(crate) fn outcome_without_result(&self) -> TurnOutcome {
        match self.was_killed() {
            true => TurnOutcome::Crashed("it was killed in mid-turn".into()),
            false => TurnOutcome::Failed("it ended without a result".into()),
        }
    }

    /// Adds to a failure the CLI's name, its standard error, and advice on signing in.
    pub(crate) fn explain(&self, name: &str, outcome: TurnOutcome) -> TurnOutcome {
        let told = |why: String| format!("{name}: {why}\n{}", self.last_output()).trim_end().into();
        match outcome {
            TurnOutcome::Crashed(why) => TurnOutcome::Crashed(told(why)),
            TurnOutcome::Failed(why) => {
                let mut why: String = told(why);
                let lower = why.to_lowercase();
                if SIGNED_OUT.iter().any(|sign| lower.contains(sign)) {
                    why += "\nRun the CLI by hand and sign in, or set its vendor's API key.";
                }
                TurnOutcome::Failed(why)
            }
            TurnOutcome::Limited { why, resets_at } => {
                TurnOutcome::Limited { why: format!("{name}: {why}"), resets_at }
            }
            TurnOutcome::Answered(_) | TurnOutcome::Interrupted => outcome,
        }
    }
}
