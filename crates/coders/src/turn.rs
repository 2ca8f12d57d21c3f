//! One turn of a CLI that speaks JSON lines. A [`Driver`] knows the protocol and does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use volery_sandbox::Program;
use volery_spec::text;

use crate::process::{CliProcess, ProcessEvent};
use crate::{
    CliAction, CliCall, CliEvent, PermissionAnswer, Prompt, Tokens, TurnCommand, TurnOutcome,
};

pub(crate) const HANDSHAKE: Duration = Duration::from_secs(60);
pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_ERROR_BYTES: usize = 4000;
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(3);
/// A CLI that waits out a limit by itself holds a slot and a process, so it gets only this long.
const RETRY_PATIENCE: Duration = Duration::from_secs(60);
/// The time that a CLI gets to save its conversation, before it is sent TERM.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Headless {
    pub(crate) program: Program,
    pub(crate) driver: Box<dyn Driver>,
}

pub(crate) trait Driver: Send {
    fn start(&mut self, turn: &mut TurnState);
    fn receive(&mut self, message: &Value, turn: &mut TurnState);
    /// Called only after [`TurnState::begin`].
    fn steer(&mut self, prompt: Prompt, turn: &mut TurnState);
    /// Called only after [`TurnState::begin`].
    fn interrupt(&mut self, turn: &mut TurnState);
    /// `request` is what was given to [`TurnState::ask`].
    fn answer(&mut self, request: Value, answer: PermissionAnswer, turn: &mut TurnState);
    /// Called when [`TurnState::alarm`] is due.
    fn wake(&mut self, _turn: &mut TurnState) {}
    /// Called when the process has ended without a result.
    fn lost(&mut self, _stderr: &str, _turn: &mut TurnState) {}
}

/// The state of a turn that every driver shares, and what the driver wants sent or reported.
#[derive(Default)]
pub(crate) struct TurnState {
    pub(crate) alarm: Option<Instant>,
    outgoing: Vec<Value>,
    events: Vec<CliEvent>,
    questions: HashMap<u64, Value>,
    asked: u64,
    has_begun: bool,
    has_acknowledged: bool,
    open_calls: usize,
    /// When to end the turn if the CLI is still retrying, and why it retries.
    retry_by: Option<(Instant, String)>,
    outcome: Option<TurnOutcome>,
}

impl TurnState {
    pub(crate) fn send(&mut self, message: Value) {
        self.outgoing.push(message);
    }

    pub(crate) fn emit(&mut self, event: CliEvent) {
        self.has_acknowledged |= matches!(event, CliEvent::Acked(_));
        match event {
            CliEvent::Called { .. } => self.open_calls += 1,
            CliEvent::Returned { .. } => self.open_calls = self.open_calls.saturating_sub(1),
            _ => {}
        }
        if !matches!(event, CliEvent::Notice(_) | CliEvent::Retrying) {
            self.retry_by = None;
        }
        self.events.push(event);
    }

    /// The handshake is over, and the first prompt is under way.
    pub(crate) fn begin(&mut self) {
        self.has_begun = true;
    }

    pub(crate) fn words(&mut self, kind: fn(String) -> CliEvent, words: &str) {
        if !words.trim().is_empty() {
            self.emit(kind(cut(words, MAX_MESSAGE_BYTES)));
        }
    }

    pub(crate) fn returned(&mut self, id: &str, output: &str, failed: bool) {
        self.emit(CliEvent::Returned {
            id: id.into(),
            output: cut(output, MAX_OUTPUT_BYTES),
            failed,
        });
    }

    pub(crate) fn used(&mut self, model: Option<String>, tokens: Tokens) {
        if tokens != Tokens::default() {
            self.emit(CliEvent::Used { model, tokens });
        }
    }

    pub(crate) fn ask(&mut self, request: Value, call: CliCall, action: CliAction) {
        self.asked += 1;
        self.questions.insert(self.asked, request);
        self.emit(CliEvent::PermissionRequested { question: self.asked, call, action });
    }

    /// Takes the requests that have no answer yet.
    pub(crate) fn withdraw_questions(&mut self) -> Vec<Value> {
        self.questions.drain().map(|(_, request)| request).collect()
    }

    pub(crate) fn end(&mut self, outcome: TurnOutcome) {
        self.outcome.get_or_insert(outcome);
    }

    pub(crate) fn answered(&mut self, text: &str) {
        // A CLI may end its turn as usual, with its provider's error in place of the answer.
        if text.trim_start_matches(['[', ' ', '\n']).starts_with("API Error:") {
            return self.fail(text);
        }
        self.end(TurnOutcome::Answered(cut(text, MAX_MESSAGE_BYTES)));
    }

    pub(crate) fn fail(&mut self, why: &str) {
        self.end(TurnOutcome::Failed(cut(why, MAX_ERROR_BYTES)));
    }

    pub(crate) fn limited(&mut self, why: &str, resets_at: Option<u64>) {
        self.end(TurnOutcome::Limited { why: cut(why, MAX_ERROR_BYTES), resets_at });
    }

    pub(crate) fn retrying(&mut self, why: &str, is_limited: bool) {
        self.words(CliEvent::Notice, &format!("it retries a model call: {why}"));
        // With a call open, the retry may be a sub-agent's, while other work goes on.
        if self.open_calls > 0 {
            return;
        }
        self.emit(CliEvent::Retrying);
        if is_limited {
            let why = format!("its provider keeps turning it away ({why})");
            self.retry_by.get_or_insert((Instant::now() + RETRY_PATIENCE, why));
        }
    }

    pub(crate) fn session_lost(&mut self, why: &str) {
        let why = format!("its conversation cannot be resumed: {}", text::one_line(why, 300));
        self.emit(CliEvent::Notice(why.clone()));
        self.emit(CliEvent::SessionLost);
        self.end(TurnOutcome::Crashed(why));
    }
}

fn cut(whole: &str, max_bytes: usize) -> String {
    if whole.len() <= max_bytes {
        return whole.to_owned();
    }
    let (head, tail) = (text::head(whole, max_bytes / 2), text::tail(whole, max_bytes / 2));
    format!("{head}\n[{} bytes left out]\n{tail}", whole.len() - head.len() - tail.len())
}

pub(crate) async fn run(
    launch: &crate::Launch,
    Headless { program, mut driver }: Headless,
    first_id: u64,
    mut orders: UnboundedReceiver<TurnCommand>,
    on_event: &mut (dyn FnMut(CliEvent) + Send),
) -> TurnOutcome {
    let name = launch.kind.as_str();
    let mut process = match CliProcess::start(&program, launch) {
        Ok(process) => process,
        Err(why) => return TurnOutcome::Failed(why.into()),
    };
    on_event(CliEvent::Spawned);
    let (mut turn, mut steers) = (TurnState::default(), Vec::new());
    let (begin_by, mut stop_by) = (Instant::now() + HANDSHAKE, None);
    driver.start(&mut turn);
    let outcome = loop {
        if turn.has_begun && turn.outcome.is_none() && stop_by.is_none() {
            steers.drain(..).for_each(|prompt| driver.steer(prompt, &mut turn));
        }
        turn.events.drain(..).for_each(&mut *on_event);
        turn.outgoing.drain(..).for_each(|message| process.write(&format!("{message}\n")));
        if let Some(outcome) = turn.outcome.take() {
            break outcome;
        }
        tokio::select! {
            output = process.next() => match output {
                ProcessEvent::Line(line) => {
                    if let Some(message) = parse(&line) {
                        driver.receive(&message, &mut turn);
                    }
                }
                ProcessEvent::Written => {}
                ProcessEvent::LineTooLong => turn.fail("it wrote a line of over 64 MiB"),
                ProcessEvent::Exited => {
                    driver.lost(&process.last_output(), &mut turn);
                    turn.end(process.outcome_without_result());
                }
            },
            order = orders.recv(), if stop_by.is_none() => match order {
                Some(TurnCommand::Steer(prompt)) => steers.push(prompt),
                Some(TurnCommand::Answer { question, answer }) => {
                    if let Some(request) = turn.questions.remove(&question) {
                        driver.answer(request, answer, &mut turn);
                    }
                }
                Some(TurnCommand::Interrupt) | None if turn.has_begun => {
                    stop_by = Some(Instant::now() + INTERRUPT_PATIENCE);
                    driver.interrupt(&mut turn);
                }
                Some(TurnCommand::Interrupt) | None => turn.end(TurnOutcome::Interrupted),
            },
            () = at(stop_by) => turn.end(TurnOutcome::Interrupted),
            () = at(turn.retry_by.as_ref().map(|(due, _)| *due)) => {
                let why = turn.retry_by.take().map(|(_, why)| why);
                turn.limited(&why.unwrap_or_default(), None);
            }
            () = at(turn.alarm) => {
                turn.alarm = None;
                driver.wake(&mut turn);
            }
            () = sleep_until(begin_by), if !turn.has_begun => {
                turn.fail("it did not start within 60 s; run it by hand to see what it waits for");
            }
        }
    };
    // A CLI whose extension rewrites prompts acknowledges the first only by answering it.
    if !turn.has_acknowledged && matches!(outcome, TurnOutcome::Answered(_)) {
        on_event(CliEvent::Acked(first_id));
    }
    process
        .end(if let TurnOutcome::Answered(_) = outcome { EXIT_GRACE } else { Duration::ZERO })
        .await;
    match outcome {
        TurnOutcome::Failed(_) | TurnOutcome::Crashed(_) | TurnOutcome::Limited { .. }
            if stop_by.is_some() =>
        {
            TurnOutcome::Interrupted
        }
        TurnOutcome::Interrupted if stop_by.is_none() && turn.has_begun => {
            process.explain(name, TurnOutcome::Failed("it cancelled its own turn".into()))
        }
        outcome => process.explain(name, outcome),
    }
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

fn parse(line: &[u8]) -> Option<Value> {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_start_matches('\u{feff}');
    serde_json::from_str(line).or_else(|_| serde_json::from_str(&mend(line))).ok()
}

/// Replaces each escaped half of a surrogate pair, which JavaScript writes when it has cut a string
/// inside a character. Dropping such a line could lose a request, and so hang the turn.
fn mend(line: &str) -> String {
    let (mut mended, mut rest) = (String::new(), line);
    while let Some((before, after)) = rest.split_once('\\') {
        let unit =
            after.strip_prefix('u').and_then(|it| u16::from_str_radix(it.get(..4)?, 16).ok());
        let (escape, length) = match unit {
            Some(0xD800..=0xDFFF) => ("ufffd", 5),
            _ => (text::head(after, 1), text::head(after, 1).len()),
        };
        mended.extend([before, "\\", escape]);
        rest = after.split_at(length).1;
    }
    mended + rest
}
