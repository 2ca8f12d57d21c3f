//! What a chat shows: the agent's text as it arrives, a line for each action, and a live footer.
//!
//! The journal is the record of what was said. Deltas only show it sooner, and may be missed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};

use console::Style;
use volery_core::{Address, EventKind, MessageKind, ModelJob, RequestId, Timestamp, ToolOutcome};
use volery_project::{DeltaKind, EventView, LiveDelta, Tone, View, Window, now, span};
use volery_spec::text::{self, printable};
use volery_spec::{AgentId, Tool};

use super::markdown::Markdown;
use crate::exit::Failure;
use crate::live::{self, LiveArea};
use crate::output::Output;
use crate::show;

pub struct ChatScreen {
    output: Output,
    is_live: bool,
    live: LiveArea,
    cursor: u64,
    chat: Option<AgentId>,
    /// The chat and its sub-agents at work, and what each is doing.
    activity: BTreeMap<AgentId, String>,
    /// The open calls of the to-do tool, whose output is shown as a list.
    todo_calls: BTreeSet<volery_core::CallId>,
    since: Timestamp,
    /// The streamed text of each request. A delta may arrive before the event that announces its
    /// request.
    streams: BTreeMap<RequestId, String>,
    request: Option<RequestId>,
    /// The part of that request's text that is already in the scrollback.
    shown: String,
    markdown: Markdown,
    /// Complete lines that the next draw adds to the scrollback.
    scrollback: String,
}

impl ChatScreen {
    pub fn new(output: Output, cursor: u64) -> Self {
        Self {
            output,
            is_live: live::is_available() && io::stdout().is_terminal(),
            live: LiveArea::default(),
            cursor,
            chat: None,
            activity: BTreeMap::new(),
            todo_calls: BTreeSet::new(),
            since: now(),
            streams: BTreeMap::new(),
            request: None,
            shown: String::new(),
            markdown: Markdown::default(),
            scrollback: String::new(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Follows this chat, and those of its sub-agents that are already at work.
    pub fn show_chat(
        &mut self,
        chat: Option<AgentId>,
        subagents: impl IntoIterator<Item = AgentId>,
    ) {
        self.activity = subagents.into_iter().map(|id| (id, String::new())).collect();
        (self.chat, self.request) = (chat, None);
        self.streams.clear();
    }

    pub fn start_turn(&mut self) {
        self.since = now();
    }

    pub fn stream(&mut self, delta: LiveDelta) {
        if Some(&delta.agent) == self.chat.as_ref() && delta.kind == DeltaKind::Text {
            let stream = self.streams.entry(delta.request).or_default();
            if stream.len() == delta.offset {
                stream.push_str(&delta.text);
            }
        }
    }

    /// Reads the new events from the journal, and queues their lines.
    pub fn catch_up(&mut self, view: &View) -> Result<(), Failure> {
        for record in view.records(Window::After { cursor: self.cursor, limit: u64::MAX })? {
            self.cursor = record.seq;
            if record.agent.as_ref().is_none_or(|agent| {
                Some(agent) == self.chat.as_ref() || self.activity.contains_key(agent)
            }) {
                self.follow(view.describe_event(record)?, view)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, event: EventView, view: &View) -> Result<(), Failure> {
        let is_own = event.agent.is_some() && event.agent == self.chat;
        if let Some(agent) = &event.agent {
            let activity = match &event.kind {
                EventKind::ModelRequested { job: ModelJob::Summary, .. } => {
                    Some("summarising".into())
                }
                EventKind::CoderSaid { .. } if event.tone == Tone::Action => {
                    Some(event.summary.clone())
                }
                EventKind::ModelRequested { .. }
                | EventKind::CoderStarted { .. }
                | EventKind::CoderSaid { .. } => Some("thinking".into()),
                EventKind::ToolCalled { .. } | EventKind::ModelFailed { .. } => {
                    Some(event.summary.clone())
                }
                EventKind::SubagentStarted { child, .. } => {
                    self.activity.insert(child.clone(), "starting".into());
                    Some("waiting for sub-agents".into())
                }
                _ => None,
            };
            self.activity.extend(activity.map(|activity| (agent.clone(), activity)));
            if event.kind.ends().is_some() {
                self.activity.remove(agent);
            }
        }
        match &event.kind {
            EventKind::ModelRequested { request, .. } if is_own => {
                self.streams.retain(|other, _| other >= request);
                self.request = Some(*request);
            }
            EventKind::ModelReplied { reply, .. } | EventKind::CoderSaid { reply } if is_own => {
                self.finish_text(&view.text(*reply)?)?
            }
            // Unlike an answer, what a tool sends has not been shown as a reply.
            EventKind::MessageCreated(message)
                if is_own
                    && message.to == Address::User
                    && message.kind == MessageKind::Message =>
            {
                self.finish_text(&view.body(message)?)?
            }
            EventKind::ModelFailed { .. } | EventKind::ModelAbandoned { .. } if is_own => {
                self.abandon_reply()
            }
            EventKind::ToolCalled { call, tool } if tool.builtin() == Some(Tool::Todos) => {
                self.todo_calls.extend(is_own.then_some(*call));
                return Ok(());
            }
            EventKind::ToolCompleted { call, outcome: ToolOutcome::Done(list), .. }
                if self.todo_calls.remove(call) =>
            {
                view.text(*list)?.lines().for_each(|line| self.print_note(Tone::Aside, line));
            }
            EventKind::Configured => {
                self.print_note(Tone::Aside, "the configuration has been reloaded")
            }
            _ => {}
        }
        let is_shown = match &event.kind {
            EventKind::ModelReplied { .. } => event.tone == Tone::Warning,
            EventKind::CoderSaid { .. } => event.tone == Tone::Action,
            EventKind::MessageCreated(message) => is_own && message.to != Address::User,
            EventKind::ActivationStarted { .. } | EventKind::SignalsJoined { .. } => false,
            EventKind::ApprovalRequested(_) => event.agent.is_none(),
            EventKind::ApprovalAnswered { .. } => false,
            EventKind::ToolCompleted { outcome: ToolOutcome::Interrupted, .. } => is_own,
            _ => event.tone != Tone::Detail,
        };
        if is_shown {
            let who = event
                .agent
                .as_ref()
                .filter(|_| !is_own)
                .map(|agent| format!("  {agent}  "))
                .unwrap_or_default();
            self.print_note(event.tone, &format!("{who}{}", event.summary));
        }
        Ok(())
    }

    /// Queues a line that is not the agent's own text.
    pub fn print_note(&mut self, tone: Tone, text: &str) {
        self.scrollback += &format!("  {}\n", show::style(tone).apply_to(printable(text)));
    }

    /// Shows the part of a complete reply that streaming has not shown.
    pub fn finish_text(&mut self, whole: &str) -> Result<(), Failure> {
        let shown = std::mem::take(&mut self.shown);
        self.request = None;
        if whole.trim().is_empty() {
            return Ok(());
        }
        if self.is_live {
            self.render_lines(whole.strip_prefix(&shown).unwrap_or(whole).trim_end());
            self.end_text();
            return Ok(());
        }
        self.live.draw(&std::mem::take(&mut self.scrollback), &[]);
        Ok(self.output.document(whole)?)
    }

    /// Shows as much as had arrived of a reply that will never be finished.
    fn abandon_reply(&mut self) {
        let arrived = self
            .request
            .take()
            .and_then(|request| self.streams.remove(&request))
            .unwrap_or_default();
        let shown = std::mem::take(&mut self.shown);
        self.render_lines(arrived.strip_prefix(&shown).unwrap_or_default());
        self.end_text();
    }

    fn end_text(&mut self) {
        let rows = std::mem::take(&mut self.markdown).end(live::footer_size().1);
        self.scrollback.extend(rows.into_iter().map(|row| row + "\n"));
    }

    fn render_lines(&mut self, lines: &str) {
        let (_, width) = live::footer_size();
        for row in lines.lines().flat_map(|line| self.markdown.line(line, width)) {
            self.scrollback += &row;
            self.scrollback.push('\n');
        }
    }

    /// Draws the new lines, and below them the footer of a running turn.
    pub fn draw(&mut self) {
        let mut footer_lines = Vec::new();
        if self.is_live {
            let (height, width) = live::footer_size();
            let stream = self
                .request
                .and_then(|request| self.streams.get(&request))
                .cloned()
                .unwrap_or_default();
            let fresh = stream.strip_prefix(&self.shown).unwrap_or_default();
            let (whole, partial) = fresh.split_at(fresh.rfind('\n').map_or(0, |end| end + 1));
            self.render_lines(whole);
            self.shown.push_str(whole);
            let mut so_far = self.markdown.clone();
            if !partial.is_empty() {
                footer_lines = so_far.line(partial, width);
            }
            footer_lines.extend(so_far.end(width));
            let dim = Style::new().dim().for_stderr();
            let subagents = self.activity.iter().filter(|(id, _)| Some(*id) != self.chat.as_ref());
            footer_lines.extend(subagents.map(|(id, activity)| {
                dim.apply_to(format!("    {id}  {}", printable(&text::one_line(activity, width))))
                    .to_string()
            }));
            let own = self
                .chat
                .as_ref()
                .and_then(|chat| self.activity.get(chat))
                .map_or("working".into(), |activity| text::one_line(activity, width / 2));
            let status = format!(
                "{} {} · {} · Ctrl-C interrupts",
                live::spinner(),
                printable(&own),
                span(now().since(self.since).max(1000))
            );
            footer_lines.push(dim.apply_to(status).to_string());
            footer_lines.drain(..footer_lines.len().saturating_sub(height));
        }
        self.live.draw(&std::mem::take(&mut self.scrollback), &footer_lines);
    }

    /// Draws the new lines, and removes the footer.
    pub fn flush(&mut self) {
        self.live.draw(&std::mem::take(&mut self.scrollback), &[]);
    }

    /// Takes the new lines, so that the editor can print them above the line that is being typed.
    pub fn take_lines(&mut self) -> String {
        std::mem::take(&mut self.scrollback)
    }
}
