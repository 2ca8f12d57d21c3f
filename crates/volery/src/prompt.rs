//! Asks the person at the terminal about one approval at a time.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use console::Style;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::net::unix::pipe::Receiver;
use volery_core::{ApprovalId, GrantExtent, Refusal, Verdict};
use volery_project::{ApprovalView, Command, Error, Time};
use volery_runtime::Client;
use volery_spec::text::printable;

use crate::output::note;
use crate::show;

const LONG_LINES: usize = 20;

/// The question that is open at the terminal, if there is one.
#[derive(Default)]
pub struct ApprovalPrompt {
    open: Option<OpenQuestion>,
    input_has_ended: bool,
}

#[derive(Clone)]
struct OpenQuestion {
    id: ApprovalId,
    offers: Vec<GrantExtent>,
    refused_at: Option<Time>,
}

impl ApprovalPrompt {
    pub fn can_ask(&self) -> bool {
        // A job in the background is stopped if it touches its terminal's input.
        let is_in_background =
            tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
        !self.input_has_ended
            && !is_in_background
            && io::stdin().is_terminal()
            && io::stderr().is_terminal()
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn ask(&mut self, approval: &ApprovalView) {
        // Discard what was typed before the question, which must not count as its answer.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let mut text = String::from("\n");
        let whole = printable(&show::approval(approval));
        // The heading of a long approval has scrolled away by its end, so it is repeated there.
        let heading = whole.lines().next().filter(|_| whole.lines().count() > LONG_LINES);
        for line in whole.lines().chain(heading) {
            let style = match line
                .strip_prefix("    ")
                .filter(|_| approval.diff.is_some())
                .and_then(|line| line.chars().next())
            {
                _ if !line.starts_with(' ') && !line.is_empty() => Style::new().yellow().bold(),
                Some('+') => Style::new().green(),
                Some('-') => Style::new().red(),
                Some('@') => Style::new().dim(),
                _ => Style::new(),
            };
            text += &format!("{}\n", style.for_stderr().apply_to(line));
        }
        let _ = io::stderr().write_all(text.as_bytes());
        self.open
            .insert(OpenQuestion {
                id: approval.id,
                offers: approval.offers.clone(),
                refused_at: approval.refused_at,
            })
            .print_choices();
    }

    /// Withdraws the open question unless it is about one of these approvals.
    pub fn keep_only(&mut self, approvals: &[&ApprovalView]) {
        let is_closed = |open: &mut OpenQuestion| approvals.iter().all(|it| it.id != open.id);
        if let Some(closed) = self.open.take_if(is_closed) {
            let is_late = closed.refused_at.is_some_and(|at| at.0 <= volery_project::now());
            note(if is_late { "(not answered in time)" } else { "(answered elsewhere)" });
        }
    }

    /// Waits for an answer to the open question. `None` if the input ends first.
    pub async fn answer(&mut self) -> Option<(ApprovalId, Verdict)> {
        let Some(question) = self.open.clone() else { return std::future::pending().await };
        let verdict = loop {
            let Ok(Some(line)) = read_line().await else { break None };
            let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
            let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
            match word.to_lowercase().as_str() {
                "y" | "yes" if reason.is_none() => break Some(Verdict::Allow),
                word if let Some(extent) = question.offer(word).filter(|_| reason.is_none()) => {
                    break Some(extent.verdict());
                }
                "n" => break Some(Verdict::Deny { reason }),
                // As in "no way", the word may be part of the reason.
                "no" => break Some(Verdict::Deny { reason: reason.map(|_| line.trim().into()) }),
                _ => question.print_choices(),
            }
        };
        self.open = None;
        if verdict.is_none() {
            self.input_has_ended = true;
            note("(not answered, so the approval stays open)");
        }
        Some((question.id, verdict?))
    }
}

impl OpenQuestion {
    fn offer(&self, word: &str) -> Option<GrantExtent> {
        self.offers.iter().copied().find(|extent| words_for(*extent).contains(&word))
    }

    fn print_choices(&self) {
        let choice =
            |extent: &GrantExtent| format!(", {} (for this {extent})", words_for(*extent)[0]);
        let more: String = self.offers.iter().map(choice).collect();
        let _ = write!(io::stderr(), "Allow? y{more}, or n and an optional reason: ");
    }
}

fn words_for(extent: GrantExtent) -> [&'static str; 2] {
    match extent {
        GrantExtent::Chat | GrantExtent::Task | GrantExtent::Run => ["a", "always"],
        GrantExtent::Project => ["p", "project"],
    }
}

/// Asks a yes-or-no question. Any answer but yes counts as no.
pub async fn confirm(question: &str) -> bool {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let line = read_line().await.ok().flatten().unwrap_or_default();
    is_yes(&line)
}

/// Whether a pipe or file on standard input holds anything but a yes. Some callers leave a pipe open
/// and never write to it, so the wait is short.
pub fn is_declined_by_input() -> bool {
    let (input, mut text) = (io::stdin(), [0; 64]);
    let wait = Timespec { tv_sec: 2, tv_nsec: 0 };
    if input.is_terminal() || poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&wait)) == Ok(0)
    {
        return false;
    }
    let length = rustix::io::read(&input, &mut text).unwrap_or_default();
    String::from_utf8_lossy(&text[..length]).lines().next().is_some_and(|line| !is_yes(line))
}

fn is_yes(line: &str) -> bool {
    matches!(line.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Reads a line from the terminal. Nothing is read until a whole line is ready, so the future can
/// be dropped without taking input from the next reader.
async fn read_line() -> io::Result<Option<String>> {
    let terminal = Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?;
    let read = || {
        // The terminal is shared with the shell, so it stays in blocking mode.
        if poll(&mut [PollFd::new(&terminal, PollFlags::IN)], Some(&Timespec::default()))? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let mut line = [0; 4096];
        let length = rustix::io::read(&terminal, &mut line)?;
        Ok((length > 0).then(|| String::from_utf8_lossy(&line[..length]).into_owned()))
    };
    loop {
        terminal.readable().await?;
        match terminal.try_io(read) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome,
        }
    }
}

pub async fn send_answer(
    client: &mut Client,
    id: ApprovalId,
    verdict: Verdict,
) -> Result<(), Error> {
    unless_answered(client.send(Command::Answer(id, verdict)).await)
}

/// It is no error if someone else has answered the approval first.
pub fn unless_answered<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Ok(_) | Err(Error::Refused(Refusal::NotOpen(_))) => Ok(()),
        Err(error) => Err(error),
    }
}
