//! Asks the person at the terminal about one approval at a time.

use std::io::{self, IsTerminal, Write};

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::sync::mpsc;
use volery_core::{ApprovalId, Verdict};
use volery_runtime::ApprovalView;

use crate::output::note;
use crate::show;

#[derive(Default)]
pub struct Prompt {
    open: Option<ApprovalId>,
    /// Started at the first question.
    lines: Option<mpsc::UnboundedReceiver<String>>,
    input_has_ended: bool,
}

impl Prompt {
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
        // What was typed before the question is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let lines = self.lines.get_or_insert_with(read_lines);
        while lines.try_recv().is_ok() {}
        self.open = Some(approval.id);
        note(format_args!("\n{}", show::approval(approval)));
        question();
    }

    /// Takes the question back if it is no longer among these.
    pub fn keep_only(&mut self, approvals: &[&ApprovalView]) {
        if self.open.take_if(|open| approvals.iter().all(|approval| approval.id != *open)).is_some()
        {
            note("(settled elsewhere)");
        }
    }

    /// Waits for an answer to the open question. `None` if the input ends first.
    pub async fn answer(&mut self) -> Option<(ApprovalId, Verdict)> {
        let (Some(id), Some(lines)) = (self.open, &mut self.lines) else {
            return std::future::pending().await;
        };
        let verdict = loop {
            let Some(line) = lines.recv().await else { break None };
            let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
            let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
            match word.to_lowercase().as_str() {
                "y" | "yes" if reason.is_none() => break Some(Verdict::Allow),
                "n" | "no" => break Some(Verdict::Deny { reason }),
                _ => question(),
            }
        };
        self.open = None;
        if verdict.is_none() {
            self.input_has_ended = true;
            note("(left open)");
        }
        Some((id, verdict?))
    }
}

fn question() {
    let _ = write!(io::stderr(), "Allow? y, or n and an optional reason: ");
}

fn read_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    lines
}
