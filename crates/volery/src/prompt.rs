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
    open: Option<Question>,
    input_has_ended: bool,
}

#[derive(Clone)]
pub struct Question {
    pub id: ApprovalId,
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
        discard_typed();
        let question = self.open.insert(Question::about(approval));
        let _ = write!(io::stderr(), "{}{}", Question::text(approval), question.choices());
    }

    /// Withdraws the open question unless it is about one of these approvals.
    pub fn keep_only(&mut self, approvals: &[&ApprovalView]) {
        if let Some(closed) = self.open.take_if(|open| approvals.iter().all(|it| it.id != open.id))
        {
            note(closed.why_closed());
        }
    }

    /// Waits for an answer to the open question. `None` if the input ends first.
    pub async fn answer(&mut self) -> Option<(ApprovalId, Verdict)> {
        let Some(question) = self.open.clone() else { return std::future::pending().await };
        let verdict = loop {
            let Ok(Some(line)) = read_line().await else { break None };
            match question.verdict(&line) {
                Some(verdict) => break Some(verdict),
                None => drop(write!(io::stderr(), "{}", question.choices())),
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

impl Question {
    pub fn about(approval: &ApprovalView) -> Self {
        Self { id: approval.id, offers: approval.offers.clone(), refused_at: approval.refused_at }
    }

    /// The lines that come before the choices.
    pub fn text(approval: &ApprovalView) -> String {
        let mut text = String::from("\n");
        let whole = printable(&show::approval(approval));
        // The heading of a long approval has scrolled away by its end, so it is repeated there.
        let heading = whole.lines().next().filter(|_| whole.lines().count() > LONG_LINES);
        for line in whole.lines().chain(heading) {
            let style = match line.strip_prefix("    ").filter(|_| approval.diff.is_some()) {
                Some(line) => show::diff_style(line),
                None if line.starts_with(' ') || line.is_empty() => Style::new(),
                None => Style::new().yellow().bold(),
            };
            text += &format!("{}\n", style.for_stderr().apply_to(line));
        }
        text
    }

    pub fn choices(&self) -> String {
        let choice =
            |extent: &GrantExtent| format!(", {} (for this {extent})", words_for(*extent)[0]);
        let more: String = self.offers.iter().map(choice).collect();
        format!("Allow? y{more}, or n and an optional reason: ")
    }

    /// `None` if the line is no answer.
    pub fn verdict(&self, line: &str) -> Option<Verdict> {
        let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
        let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
        match word.to_lowercase().as_str() {
            "n" => Some(Verdict::Deny { reason }),
            // As in "no way", the word may be part of the reason.
            "no" => Some(Verdict::Deny { reason: reason.map(|_| line.trim().into()) }),
            _ if reason.is_some() => None,
            "y" | "yes" => Some(Verdict::Allow),
            word => {
                let extent = self.offers.iter().find(|extent| words_for(**extent).contains(&word));
                extent.map(|extent| extent.verdict())
            }
        }
    }

    pub fn why_closed(&self) -> &'static str {
        let is_late = self.refused_at.is_some_and(|at| at.0 <= volery_project::now());
        if is_late { "(not answered in time)" } else { "(answered elsewhere)" }
    }
}

/// What was typed before a question must not count as its answer.
pub fn discard_typed() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

fn words_for(extent: GrantExtent) -> [&'static str; 2] {
    match extent {
        GrantExtent::Chat | GrantExtent::Task | GrantExtent::Run => ["a", "always"],
        GrantExtent::Project => ["p", "project"],
    }
}

/// Asks a yes-or-no question. Any answer but yes counts as no.
pub async fn confirm(question: &str) -> bool {
    discard_typed();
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

pub fn is_yes(line: &str) -> bool {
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
