//! The caller's side of `supervisor.sh`.
//!
//! A container has a supervisor of its own, in shell, because its image may be unable to run this
//! executable.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use volery_spec::NotReady;
use volery_spec::text::one_line;

use super::job::quoted;
use crate::capture::{Capture, Captured};
use crate::exit::ExitStatus;
use crate::streams::OutputMode;

/// How long the engine or a container may take to answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn random_name() -> String {
    format!("volery-{:016x}", fastrand::u64(..))
}

/// The command line that runs `script`. Its comments are left out, as the engine stores the line.
pub(super) fn shell(script: &str) -> Vec<String> {
    let code = script.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    vec!["sh".into(), "-c".into(), code.collect::<Vec<_>>().join("\n")]
}

/// A file system in memory, for the supervisor's own files.
pub(super) const FOLDER: &str = "/dev/.volery";

pub(super) fn entry_point() -> Vec<String> {
    let code = shell(include_str!("supervisor.sh")).pop().unwrap_or_default();
    [shell(include_str!("shield.sh")), vec!["sh".into(), code, FOLDER.into()]].concat()
}

pub(super) struct Supervisor {
    streams: AttachContainerResults,
    /// How many of the container's processes the kernel has killed for lack of memory.
    oom_kills: u64,
}

/// The supervisor's answer about a command.
pub(super) struct CommandReport {
    pub status: ExitStatus,
    pub ended_background: bool,
    /// Whether some process of it would not end.
    pub has_leftovers: bool,
    /// Whether a process was killed for lack of memory.
    pub ran_out_of_memory: bool,
}

pub(super) struct Sinks {
    pub stdout: StreamTarget,
    pub stderr: StreamTarget,
}

impl Sinks {
    fn brief() -> Self {
        Self { stdout: StreamTarget::captured(1000), stderr: StreamTarget::captured(1000) }
    }

    fn printed_or(self, otherwise: &str) -> String {
        let printed = one_line(&(self.stderr.finish().head + &self.stdout.finish().head), 300);
        if printed.is_empty() { otherwise.into() } else { printed }
    }
}

/// Where one of a command's output streams goes.
pub(super) enum StreamTarget {
    Captured(Capture),
    Piped(Sender),
}

impl StreamTarget {
    fn captured(keep_bytes: usize) -> Self {
        Self::Captured(Capture::new(keep_bytes))
    }

    pub fn new(mode: OutputMode, pipe: Option<OwnedFd>) -> io::Result<Self> {
        match pipe {
            Some(pipe) => Sender::from_owned_fd(pipe).map(Self::Piped),
            None => Ok(Self::captured(mode.keep_bytes())),
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        match self {
            Self::Captured(capture) => capture.push(bytes),
            // The reader may have closed its end.
            Self::Piped(pipe) => drop(pipe.write_all(bytes).await),
        }
    }

    pub fn finish(self) -> Captured {
        match self {
            Self::Captured(capture) => capture.finish(),
            Self::Piped(_) => Captured::default(),
        }
    }
}

impl Supervisor {
    pub fn new(streams: AttachContainerResults) -> Self {
        Self { streams, oom_kills: 0 }
    }

    /// Fails if the container has ended.
    pub async fn ping(&mut self) -> Result<(), NotReady> {
        let mut output = Sinks::brief();
        let answer = tokio::time::timeout(PATIENCE, self.ask("", &mut output)).await;
        if answer.map_err(|_| "it does not answer")?.is_some() {
            return Ok(());
        }
        Err(output.printed_or("it has ended").into())
    }

    /// Those of the paths that the container does not have.
    pub async fn missing(&mut self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, NotReady> {
        let words: Vec<_> = paths.iter().map(|path| quoted(&path.to_string_lossy())).collect();
        let list = words.join(" ");
        let job = format!("for path in {list}; do [ -e \"$path\" ]; printf $?; done");
        let statuses = self.run_quietly(&job).await?;
        let mut statuses = statuses.chars();
        paths.retain(|_| statuses.next() != Some('0'));
        Ok(paths)
    }

    /// Runs a job of Volery's own, and returns the start of its output.
    pub async fn run_quietly(&mut self, job: &str) -> Result<String, NotReady> {
        let mut output = Sinks::brief();
        let report = tokio::time::timeout(PATIENCE, self.run(job, None, &mut output)).await;
        match report.map_err(|_| "it does not answer")?.map(|report| report.status) {
            Some(status) if status.is_success() => Ok(output.stdout.finish().head),
            Some(status) => Err(output.printed_or(&status.to_string()).into()),
            None => Err(output.printed_or("it has ended").into()),
        }
    }

    /// `None` if the container ends first.
    pub async fn run(
        &mut self,
        job: &str,
        holder: Option<u32>,
        output: &mut Sinks,
    ) -> Option<CommandReport> {
        let holder = holder.map(|id| id.to_string()).unwrap_or_default();
        let answer = self.ask(&format!("run {holder}\n{job}"), output).await?;
        let numbers: Option<Vec<i32>> =
            answer.split_whitespace().map(|it| it.parse().ok()).collect();
        let [status, signalled, background, left, oom_kills] = numbers?[..] else { return None };
        let oom_kills = u64::try_from(oom_kills).ok()?;
        Some(CommandReport {
            status: match signalled {
                0 => ExitStatus::Exited(status),
                _ => ExitStatus::Signalled(status.checked_sub(128)?),
            },
            ended_background: background != 0,
            has_leftovers: left != 0,
            ran_out_of_memory: std::mem::replace(&mut self.oom_kills, oom_kills) < oom_kills,
        })
    }

    async fn ask(&mut self, question: &str, output: &mut Sinks) -> Option<String> {
        let mark = random_name();
        // If it has ended, its output may say why.
        let _ = self.streams.input.write_all(format!("{mark} {question}\n").as_bytes()).await;
        let (mut stdout, mut stderr) = (MarkSplitter::new(&mark), MarkSplitter::new(&mark));
        while stdout.answer().is_none() || stderr.answer().is_none() {
            match self.streams.output.next().await?.ok()? {
                LogOutput::StdErr { message } => output.stderr.write(&stderr.pass(&message)).await,
                frame => output.stdout.write(&stdout.pass(frame.as_ref())).await,
            }
        }
        stdout.answer()
    }
}

/// Splits a stream into a command's output and the supervisor's answer.
struct MarkSplitter {
    mark: Vec<u8>,
    /// The mark and what follows it, or as much as may turn out to be the mark.
    held: Vec<u8>,
}

impl MarkSplitter {
    /// UTF-8 never contains this byte, so text is never held back.
    const FIRST_BYTE: u8 = 255;
    const MAX_ANSWER_BYTES: usize = 200;

    fn new(mark: &str) -> Self {
        Self { mark: [&[Self::FIRST_BYTE], mark.as_bytes()].concat(), held: Vec::new() }
    }

    /// Returns what is now known to be output.
    fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut seen = std::mem::take(&mut self.held);
        seen.extend_from_slice(bytes);
        if seen.contains(&Self::FIRST_BYTE) {
            let fits = |at: &usize| seen[*at..].iter().zip(&self.mark).all(|(a, b)| a == b);
            self.held = seen.split_off((0..seen.len()).find(fits).unwrap_or(seen.len()));
            self.held.truncate(Self::MAX_ANSWER_BYTES);
        }
        seen
    }

    fn answer(&self) -> Option<String> {
        let rest = String::from_utf8_lossy(self.held.strip_prefix(&*self.mark)?);
        Some(rest.split_once('\n')?.0.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_and_answer_are_parted_wherever_the_stream_is_cut() {
        let stream = b"a\xFFmar\xFF\xFFmark 1 2\n";
        for size in 1..=stream.len() {
            let mut parts = MarkSplitter::new("mark");
            let output: Vec<u8> = stream.chunks(size).flat_map(|it| parts.pass(it)).collect();
            assert_eq!(output, b"a\xFFmar\xFF");
            assert_eq!(parts.answer().as_deref(), Some(" 1 2"));
        }
    }
}
