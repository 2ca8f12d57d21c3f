//! What a chat shows: the agent's text as it arrives, a line for each action, and a live footer.
//!
//! The journal is the record of what was said. Deltas only show it sooner, and may be missed.

use std::collections::{BTreeMap, BTreeSet};

use console::Style;
use volery_core::{
    Address, CallId, EventKind, MessageKind, ModelJob, Project, RequestId, Timestamp, ToolOutcome,
};
use volery_project::{
    CallProgress, DeltaKind, EventView, LiveDelta, Tone, View, Window, now, span,
};
use volery_spec::text::{self, printable};
use volery_spec::{AgentId, TaskId, Tool};

use super::calls::{self, OutputTail};
use super::editor::Editor;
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
    todo_calls: BTreeSet<CallId>,
    /// The commands that are running. The user's own has no call.
    outputs: BTreeMap<Option<CallId>, OutputTail>,
    /// The diff of the last question, which need not be shown again.
    pub asked_diff: Option<String>,
    /// The tasks whose end is shown.
    pub tasks: Vec<TaskId>,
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
    pub fn new(output: Output, cursor: u64, is_live: bool) -> Self {
        Self {
            output,
            is_live,
            live: LiveArea::default(),
            cursor,
            chat: None,
            activity: BTreeMap::new(),
            todo_calls: BTreeSet::new(),
            outputs: BTreeMap::new(),
            asked_diff: None,
            tasks: Vec::new(),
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

    /// Follows this chat from now on, and those of its sub-agents that are already at work.
    pub fn show_chat(&mut self, chat: Option<&AgentId>, project: &Project) {
        if chat != self.chat.as_ref() {
            let subagents = chat.into_iter().flat_map(|chat| project.subagents_of(chat));
            self.activity = subagents.map(|id| (id.clone(), String::new())).collect();
            (self.chat, self.request) = (chat.cloned(), None);
            self.streams.clear();
            self.outputs.clear();
        }
    }

    pub fn start_turn(&mut self) {
        self.since = now();
    }

    /// Shows the latest lines of the user's own command, or with `None`, stops that.
    pub fn user_output(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.outputs.entry(None).or_default().push(text),
            None => drop(self.outputs.remove(&None)),
        }
    }

    pub fn stream(&mut self, delta: LiveDelta) {
        if let Some(tail) = self.outputs.get_mut(&delta.call).filter(|_| delta.call.is_some()) {
            tail.push(&delta.text);
        }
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
                Some(agent) == self.chat.as_ref()
                    || self.activity.contains_key(agent)
                    || is_news_of(&record.kind, &self.tasks)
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
        if self.is_live && self.show_call(&event, view)? {
            return Ok(());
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

    /// Shows a command's output and an edit's diff. Returns whether that says all of the event.
    fn show_call(&mut self, event: &EventView, view: &View) -> Result<bool, Failure> {
        let (id, outcome) = match &event.kind {
            EventKind::ToolCalled { call, tool } if tool.builtin() == Some(Tool::Shell) => {
                self.outputs.insert(Some(*call), OutputTail::default());
                return Ok(false);
            }
            EventKind::ToolCompleted { call, outcome, .. } => (*call, outcome),
            _ => return Ok(false),
        };
        let is_watched = self.outputs.remove(&Some(id)).is_some();
        if !matches!(outcome, ToolOutcome::Done(_) | ToolOutcome::Failed(_)) {
            return Ok(false);
        }
        let mut call = view.call_step(id)?;
        view.advance(&mut call, &event.kind)?;
        let was_shown = call.diff.is_some() && self.asked_diff.take() == call.diff;
        let rows = match &call.progress {
            // Several sub-agents may be at work, so each of their commands gets one named line.
            CallProgress::Done { output, .. } | CallProgress::Failed(output)
                if is_watched && event.agent == self.chat =>
            {
                calls::result_rows(output, event.tone)
            }
            CallProgress::Done { .. } if !was_shown => {
                call.edits().iter().flat_map(calls::edit_rows).collect()
            }
            _ => Vec::new(),
        };
        rows.iter().for_each(|row| self.print(row));
        Ok(!rows.is_empty())
    }

    /// Queues lines that are printable already.
    pub fn print(&mut self, lines: &str) {
        self.scrollback.extend([lines.strip_suffix('\n').unwrap_or(lines), "\n"]);
    }

    /// Queues what the user has typed after this prompt.
    pub fn print_typed(&mut self, prompt: &str, text: &str) {
        let text = printable(text).replace('\n', "\n  ");
        self.print(&format!("{prompt}{}", Style::new().bold().for_stderr().apply_to(text)));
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

    /// Draws the new lines, and below them what is under way, the editor, and how the work stands.
    pub fn draw(&mut self, editor: &Editor, prompt: &str, status: Option<&str>) {
        let (height, width) = live::footer_size();
        let mut rows = self.unfinished_text(width);
        rows.extend(self.outputs.values().flat_map(OutputTail::rows));
        let dim =
            |text: String| Style::new().dim().for_stderr().apply_to(printable(&text)).to_string();
        let subagents = self.activity.iter().filter(|(id, _)| Some(*id) != self.chat.as_ref());
        rows.extend(
            subagents.map(|(id, it)| dim(format!("    {id}  {}", text::one_line(it, width)))),
        );
        let (typed, (row, column)) = editor.rows(prompt, (height / 2 + 1, width));
        // All of it must fit the screen, or its top could not be erased.
        rows.drain(
            ..rows.len().saturating_sub((2 * height).saturating_sub(typed.len() + 2).min(height)),
        );
        let cursor = (rows.len() + row, column);
        rows.extend(typed);
        rows.extend(status.map(|status| {
            let own = self.chat.as_ref().and_then(|chat| self.activity.get(chat));
            let own = own.map_or("working".into(), |activity| text::one_line(activity, width / 3));
            let time = span(now().since(self.since).max(1000));
            dim(format!("{} {own} · {time} · {status}", live::spinner()))
        }));
        rows.truncate((2 * height).max(cursor.0 + 1));
        self.live.draw_with_cursor(&std::mem::take(&mut self.scrollback), &rows, cursor);
    }

    /// Queues the lines of the reply that are complete, and returns the rows of the rest.
    fn unfinished_text(&mut self, width: usize) -> Vec<String> {
        let stream = self.request.and_then(|it| self.streams.get(&it)).cloned().unwrap_or_default();
        let fresh = stream.strip_prefix(&self.shown).unwrap_or_default();
        let (whole, partial) = fresh.split_at(fresh.rfind('\n').map_or(0, |end| end + 1));
        self.render_lines(whole);
        self.shown.push_str(whole);
        let mut so_far = self.markdown.clone();
        let rows = if partial.is_empty() { Vec::new() } else { so_far.line(partial, width) };
        [rows, so_far.end(width)].concat()
    }

    /// Draws the new lines, and removes the footer.
    pub fn flush(&mut self) {
        self.live.draw(&std::mem::take(&mut self.scrollback), &[]);
    }
}

/// Whether the event tells the user of the end or the question of one of these tasks.
fn is_news_of(event: &EventKind, tasks: &[TaskId]) -> bool {
    matches!(event, EventKind::TaskEnded { task, .. } | EventKind::TaskReported { task, .. } if tasks.contains(task))
}
