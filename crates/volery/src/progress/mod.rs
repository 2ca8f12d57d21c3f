//! Progress on stderr: a line for each thing that happens and, on a terminal, a live board below.

mod board;

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use console::Style;
use volery_core::{Address, EventKind, Message, MessageKind, TimerPurpose, Usage};
use volery_project::{Error, EventView, LiveDelta, Tone, View, Window};
use volery_spec::text::printable;
use volery_spec::{AgentId, Spec, TaskId, Tool};

use self::board::StatusBoard;
use crate::live::{self, LiveArea};
use crate::output::note;
use crate::show;

const PAGE: u64 = 1000;
const WIDEST_NAME: usize = 24;
/// Wide enough for a task's agent, such as `reviewer~t_0123456789ab`.
const TASK_NAME: usize = 23;

pub struct ProgressPrinter {
    cursor: u64,
    started: Instant,
    /// What this run has spent.
    pub usage: Usage,
    pub has_worked: bool,
    /// Whether a host has started. A configuration that is pinned after that is shown as a reload.
    is_hosted: bool,
    name_width: usize,
    yes: bool,
    /// If a report is expected, messages to the user are not printed as the result, so they are
    /// shown in full here.
    expects_report: bool,
    errors_shown: HashSet<String>,
    /// If set, only these tasks are shown.
    tasks: Option<BTreeSet<TaskId>>,
    board: Option<StatusBoard>,
    live: LiveArea,
}

impl ProgressPrinter {
    pub fn new(spec: &Spec, cursor: u64, yes: bool) -> Self {
        let widest =
            spec.members().map(|member| console::measure_text_width(member.id.as_str())).max();
        Self {
            cursor,
            started: Instant::now(),
            usage: Usage::default(),
            has_worked: false,
            is_hosted: false,
            name_width: widest.unwrap_or(0).clamp(4, WIDEST_NAME),
            yes,
            expects_report: spec.anyone_holds(Tool::Submit),
            errors_shown: HashSet::new(),
            tasks: None,
            board: live::is_available().then(StatusBoard::default),
            live: LiveArea::default(),
        }
    }

    pub fn show_only(&mut self, tasks: &BTreeSet<TaskId>) {
        (self.tasks, self.name_width) = (Some(tasks.clone()), TASK_NAME);
    }

    fn shows(&self, agent: Option<&AgentId>) -> bool {
        let task = agent.and_then(AgentId::task);
        self.tasks.as_ref().is_none_or(|tasks| task.is_some_and(|task| tasks.contains(task)))
    }

    pub fn is_live(&self) -> bool {
        self.board.is_some()
    }

    /// Whether the board changes with time alone.
    pub fn is_animated(&self) -> bool {
        self.board.as_ref().is_some_and(StatusBoard::is_busy)
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// Shows the activations and waits that were already open.
    pub fn begin(&mut self, view: &View) -> Result<(), Error> {
        self.has_worked = true;
        let project = view.project()?;
        let shown = project.agents().filter(|(id, _)| self.shows(Some(id)));
        let retries = shown.flat_map(|(id, _)| project.timers_of(id));
        for timer in retries.filter(|timer| {
            timer.purpose == TimerPurpose::Retry && timer.due > volery_project::now().plus(5000)
        }) {
            note(format_args!(
                "{} retries in {}.",
                timer.agent,
                volery_project::span(timer.due.since(volery_project::now()))
            ));
        }
        let schedules = view.schedules(&project, false)?;
        let firings = schedules.iter().filter_map(|it| Some((it.next_at?.0, it.id)));
        if let Some((due, id)) = firings.min().filter(|_| self.tasks.is_none()) {
            let wait = volery_project::span(due.since(volery_project::now()));
            note(format_args!("Schedule {id} is due in {wait}."));
        }
        if self.is_live() {
            let mut agents = view.status(true)?.agents;
            agents.retain(|agent| self.shows(Some(&agent.id)));
            self.board.get_or_insert_default().seed(agents);
        }
        Ok(())
    }

    pub fn stream(&mut self, delta: &LiveDelta) {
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
                if !self.shows(event.agent.as_ref()) {
                    continue;
                }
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
        let footer = || {
            let (took, usage) = (volery_project::span(self.elapsed_ms()), show::usage(self.usage));
            let effect = if self.tasks.is_some() { "stops waiting" } else { "pauses" };
            format!("{took} · {usage} · Ctrl-C {effect}")
        };
        let footer_lines = self
            .board
            .as_ref()
            .map(|board| board.lines(live::footer_size().0, self.name_width, &footer()));
        self.live.draw(&text, &footer_lines.unwrap_or_default());
        Ok(())
    }

    pub fn clear(&mut self) {
        self.live.clear();
    }

    /// Prints the last events, and takes the board away.
    pub fn finish(&mut self, view: &View) -> Result<(), Error> {
        self.board = None;
        self.catch_up(view)
    }

    fn line(&mut self, event: &EventView, view: &View) -> Result<Option<String>, Error> {
        let is_reload = event.kind == EventKind::Configured && self.is_hosted;
        self.is_hosted |= event.kind == EventKind::HostStarted;
        if event.tone == Tone::Detail && !is_reload {
            return Ok(None);
        }
        let words = match &event.kind {
            EventKind::ApprovalRequested(approval) if self.yes && approval.is_routine() => {
                return Ok(None);
            }
            EventKind::Configured => "the configuration has been reloaded".into(),
            // A model server that is down fails every agent with the same error, which is printed
            // only once.
            EventKind::ActivationFailed { error, .. }
                if !self.errors_shown.insert(error.clone()) =>
            {
                "failed with the same error".into()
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
            show::style(event.tone).apply_to(printable(&words))
        )))
    }
}
