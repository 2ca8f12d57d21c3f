//! Progress on stderr: a line for each thing that happens and, on a terminal, a live board below.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use console::{Style, Term, truncate_str};
use volery_core::{Address, EventKind, Message, MessageKind, Usage};
use volery_runtime::{Delta, Error, EventView, Tone, View, Window};
use volery_spec::{Spec, Tool};

use super::board::Board;
use crate::output::printable;
use crate::show;

const PAGE: u64 = 1000;
const WIDEST_NAME: usize = 24;

pub struct Progress {
    cursor: u64,
    started: Instant,
    /// What this run has spent.
    pub usage: Usage,
    pub has_worked: bool,
    name_width: usize,
    yes: bool,
    /// With a report to come, messages to the user will not be the result, so they are shown whole.
    expects_report: bool,
    errors_shown: HashSet<String>,
    board: Option<Board>,
    board_height: usize,
}

impl Progress {
    pub fn new(spec: &Spec, cursor: u64, yes: bool) -> Self {
        let widest =
            spec.members().map(|member| console::measure_text_width(member.id.as_str())).max();
        let is_live = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            cursor,
            started: Instant::now(),
            usage: Usage::default(),
            has_worked: false,
            name_width: widest.unwrap_or(0).clamp(4, WIDEST_NAME),
            yes,
            expects_report: spec.anyone_holds(Tool::Submit),
            errors_shown: HashSet::new(),
            board: is_live.then(Board::default),
            board_height: 0,
        }
    }

    pub fn is_live(&self) -> bool {
        self.board.is_some()
    }

    /// Whether the board changes with time alone.
    pub fn is_animated(&self) -> bool {
        self.board.as_ref().is_some_and(Board::is_busy)
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// Puts the activations that were already open on the board.
    pub fn begin(&mut self, view: &View) -> Result<(), Error> {
        self.has_worked = true;
        if let Some(board) = &mut self.board {
            board.seed(view.status(true)?.agents);
        }
        Ok(())
    }

    pub fn stream(&mut self, delta: &Delta) {
        if let Some(board) = &mut self.board {
            board.stream(delta);
        }
    }

    /// Prints the events that are new, and redraws the board.
    pub fn catch_up(&mut self, view: &View) -> Result<(), Error> {
        let mut text = String::new();
        loop {
            let events = view.events(Window::After { cursor: self.cursor, limit: PAGE })?;
            for event in &events {
                self.cursor = event.seq;
                self.usage += event.kind.usage();
                if let Some(board) = &mut self.board {
                    board.follow(event);
                }
                text.extend(self.line(event, view)?);
            }
            if (events.len() as u64) < PAGE {
                break;
            }
        }
        let (height, width) = self.board.as_ref().map_or((0, 0), |_| Term::stderr().size());
        let footer =
            format!("{} · {}", volery_runtime::span(self.elapsed_ms()), show::usage(self.usage));
        let lines = self
            .board
            .as_ref()
            .map(|board| board.lines(usize::from(height) / 2, self.name_width, &footer));
        let lines = lines.unwrap_or_default();
        // A line that wrapped would throw off the count of lines to erase.
        text.extend(lines.iter().map(|line| {
            format!("{}\n", truncate_str(line, usize::from(width).saturating_sub(1), "…"))
        }));
        self.replace_board(&text, lines.len());
        Ok(())
    }

    pub fn clear(&mut self) {
        self.replace_board("", 0);
    }

    /// Prints the last events, and takes the board away.
    pub fn finish(&mut self, view: &View) -> Result<(), Error> {
        self.board = None;
        self.catch_up(view)
    }

    /// One write, so that the terminal does not flicker.
    fn replace_board(&mut self, text: &str, height: usize) {
        let erase = match std::mem::replace(&mut self.board_height, height) {
            0 => String::new(),
            old => format!("\r\x1b[{old}A\x1b[J"),
        };
        let _ = io::stderr().write_all((erase + text).as_bytes());
    }

    fn line(&mut self, event: &EventView, view: &View) -> Result<Option<String>, Error> {
        let style = match event.tone {
            Tone::Detail => return Ok(None),
            Tone::Aside => Style::new().dim(),
            Tone::Action => Style::new().cyan(),
            Tone::Speech => Style::new(),
            Tone::Good => Style::new().green(),
            Tone::Warning => Style::new().yellow(),
            Tone::Bad => Style::new().red(),
        };
        let words = match &event.kind {
            EventKind::ApprovalRequested(approval) if self.yes && approval.escape.is_none() => {
                return Ok(None);
            }
            // A dead server fails every agent alike.
            EventKind::ActivationFailed { error, .. }
                if !self.errors_shown.insert(error.clone()) =>
            {
                "failed the same way".into()
            }
            EventKind::MessageCreated(Message {
                id,
                to: Address::User,
                kind: MessageKind::Message,
                ..
            }) if self.expects_report => {
                let whole = view.messages(Window::After { cursor: id.0 - 1, limit: 1 })?.pop();
                format!(
                    "to user: {}",
                    whole
                        .map(|message| message.body)
                        .unwrap_or_default()
                        .trim_end()
                        .replace('\n', "\n    ")
                )
            }
            _ => event.summary.clone(),
        };
        let name = console::pad_str(
            &printable(&show::actor(event)),
            self.name_width,
            console::Alignment::Left,
            None,
        )
        .into_owned();
        Ok(Some(format!(
            "{}  {}  {}\n",
            Style::new().dim().for_stderr().apply_to(show::clock(event.at)),
            Style::new().bold().for_stderr().apply_to(name),
            style.for_stderr().apply_to(printable(&words))
        )))
    }
}
