//! The host's side of `supervisor.sh`.

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use volery_spec::text::one_line;

use super::container::{PATIENCE, random_name, shell};
use crate::Ending;
use crate::capture::Capture;

/// A file system in memory, for the supervisor's own files.
pub(super) const FOLDER: &str = "/dev/.volery";

pub(super) fn entry_point() -> Vec<String> {
    let code = shell(include_str!("supervisor.sh")).pop().unwrap_or_default();
    [shell(include_str!("shield.sh")), vec!["sh".into(), code, FOLDER.into()]].concat()
}

pub(super) struct Supervisor {
    streams: AttachContainerResults,
    starved: u64,
}

/// What became of a command.
pub(super) struct Report {
    pub ending: Ending,
    pub ended_background: bool,
    /// Whether some process of it would not end.
    pub has_leftovers: bool,
    /// Whether one was killed for lack of memory.
    pub has_starved: bool,
}

pub(super) struct Output {
    pub stdout: Capture,
    /// Takes the place of `stdout`.
    pipe: Option<Sender>,
    pub stderr: Capture,
}

impl Output {
    pub fn new(keep_bytes: usize, pipe: Option<Sender>) -> Self {
        Self { stdout: Capture::new(keep_bytes), pipe, stderr: Capture::new(keep_bytes) }
    }
}

impl Supervisor {
    pub fn new(streams: AttachContainerResults) -> Self {
        Self { streams, starved: 0 }
    }

    /// Fails if the container has ended.
    pub async fn greet(&mut self) -> Result<(), String> {
        let mut output = Output::new(1000, None);
        let answer = tokio::time::timeout(PATIENCE, self.ask("", &mut output)).await;
        if answer.map_err(|_| "it does not answer")?.is_some() {
            return Ok(());
        }
        let said = one_line(&(output.stderr.finish().head + &output.stdout.finish().head), 300);
        Err(if said.is_empty() { "it has ended".into() } else { said })
    }

    /// `None` if the container ends first.
    pub async fn run(
        &mut self,
        job: &str,
        holder: Option<u32>,
        output: &mut Output,
    ) -> Option<Report> {
        let holder = holder.map(|id| id.to_string()).unwrap_or_default();
        let answer = self.ask(&format!("run {holder}\n{job}"), output).await?;
        let numbers: Option<Vec<i32>> =
            answer.split_whitespace().map(|it| it.parse().ok()).collect();
        let [status, signalled, background, left, starved] = numbers?[..] else { return None };
        let starved = u64::try_from(starved).ok()?;
        Some(Report {
            ending: match signalled {
                0 => Ending::Exited(status),
                _ => Ending::Signalled(status.checked_sub(128)?),
            },
            ended_background: background != 0,
            has_leftovers: left != 0,
            has_starved: std::mem::replace(&mut self.starved, starved) < starved,
        })
    }

    async fn ask(&mut self, question: &str, output: &mut Output) -> Option<String> {
        let mark = random_name();
        // If it has ended, its output may say why.
        let _ = self.streams.input.write_all(format!("{mark} {question}\n").as_bytes()).await;
        let (mut stdout, mut stderr) = (UpToMark::new(&mark), UpToMark::new(&mark));
        while stdout.answer().is_none() || stderr.answer().is_none() {
            match (self.streams.output.next().await?.ok()?, &mut output.pipe) {
                (LogOutput::StdErr { message }, _) => output.stderr.push(&stderr.pass(&message)),
                // Its reader may have had enough.
                (frame, Some(pipe)) => drop(pipe.write_all(&stdout.pass(frame.as_ref())).await),
                (frame, None) => output.stdout.push(&stdout.pass(frame.as_ref())),
            }
        }
        stdout.answer()
    }
}

/// Parts a stream into a command's output and the supervisor's answer.
struct UpToMark {
    mark: Vec<u8>,
    /// The mark and what follows it, or as much as may turn out to be the mark.
    held: Vec<u8>,
}

impl UpToMark {
    /// No UTF-8 holds it, so text is never held back.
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
            let mut parts = UpToMark::new("mark");
            let output: Vec<u8> = stream.chunks(size).flat_map(|it| parts.pass(it)).collect();
            assert_eq!(output, b"a\xFFmar\xFF");
            assert_eq!(parts.answer().as_deref(), Some(" 1 2"));
        }
    }
}
