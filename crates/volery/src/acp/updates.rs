//! Tells the editor what happens in a chat. The journal is the record, and deltas only tell it sooner.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use agent_client_protocol_schema::v1::{
    ContentChunk, CurrentModeUpdate, SessionId, SessionNotification, SessionUpdate, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields,
};
use volery_core::{
    Address, CallId, ChatChange, ChatMode, Content, ContentId, EventKind, MessageKind, Party,
    RequestId,
};
use volery_project::{
    DeltaKind, Error, EventRecord, LiveDelta, Speaker, StepKind, Tone, View, Window,
};
use volery_spec::{AgentId, text};

use super::calls;
use super::peer::Peer;
use crate::output::note;
use crate::session::ChatSession;

/// How much of an earlier chat is shown again.
const REPLAYED_EVENTS: u64 = 5000;
/// The editor is sent all of a running command's output again with each piece, so only its end is kept.
const OUTPUT_BYTES: usize = 8 << 10;

pub struct Updates {
    peer: Rc<Peer>,
    pub session: SessionId,
    pub workspace: PathBuf,
    cursor: u64,
    subagents: BTreeSet<AgentId>,
    /// The calls that the editor knows to be open, with their output so far.
    open_calls: BTreeMap<CallId, String>,
    reply: Option<OpenReply>,
    /// The editor joins chunks, so a new message after text needs a gap.
    follows_text: bool,
}

struct OpenReply {
    request: RequestId,
    sent: String,
    has_sent_reasoning: bool,
}

pub fn mode_id(mode: ChatMode) -> &'static str {
    match mode {
        ChatMode::Default => "default",
        ChatMode::Plan => "plan",
    }
}

impl Updates {
    pub fn new(peer: Rc<Peer>, session: SessionId, workspace: PathBuf, cursor: u64) -> Self {
        let (subagents, open_calls, reply, follows_text) = Default::default();
        Self { peer, session, workspace, cursor, subagents, open_calls, reply, follows_text }
    }

    pub fn send(&self, update: SessionUpdate) {
        self.peer.notify("session/update", SessionNotification::new(self.session.clone(), update));
    }

    pub fn start_turn(&mut self) {
        self.follows_text = false;
    }

    /// Sends a whole message, or the start of one.
    pub fn say(&mut self, text: &str) {
        if !text.is_empty() {
            let gap = if std::mem::replace(&mut self.follows_text, true) { "\n\n" } else { "" };
            self.send(SessionUpdate::AgentMessageChunk(chunk(format!("{gap}{text}"))));
        }
    }

    /// Sends more of the reply that has started with `sent`.
    fn say_more(&mut self, sent: &str, more: &str) {
        match (sent, more) {
            (_, "") | ("", _) => self.say(more),
            _ => self.send(SessionUpdate::AgentMessageChunk(chunk(more))),
        }
    }

    pub fn stream(&mut self, delta: LiveDelta, chat: &ChatSession) -> Result<(), Error> {
        // A delta may arrive before the event that announces its request or its call.
        self.catch_up(chat)?;
        if let Some((call, output)) =
            delta.call.and_then(|id| Some((id, self.open_calls.get_mut(&id)?)))
        {
            *output = text::tail(&format!("{output}{}", delta.text), OUTPUT_BYTES).into();
            let fields = ToolCallUpdateFields::new().content(vec![calls::verbatim(output)]);
            self.update_call(call, fields);
        }
        let is_own = Some(&delta.agent) == chat.id.as_ref();
        let Some(mut reply) = self.reply.take_if(|it| is_own && it.request == delta.request) else {
            return Ok(());
        };
        match delta.kind {
            DeltaKind::Text if delta.offset == reply.sent.len() => {
                self.say_more(&reply.sent, &delta.text);
                reply.sent += &delta.text;
            }
            DeltaKind::Reasoning => {
                reply.has_sent_reasoning = true;
                self.send(SessionUpdate::AgentThoughtChunk(chunk(delta.text)));
            }
            _ => {}
        }
        self.reply = Some(reply);
        Ok(())
    }

    pub fn catch_up(&mut self, chat: &ChatSession) -> Result<(), Error> {
        for record in chat.view.records(Window::After { cursor: self.cursor, limit: u64::MAX })? {
            self.cursor = record.seq;
            match (&record.agent, &record.kind) {
                (Some(agent), _) if Some(agent) == chat.id.as_ref() => {
                    self.follow(record, true, &chat.view)?
                }
                (Some(agent), _) if self.subagents.contains(agent) => {
                    self.follow(record, false, &chat.view)?
                }
                (_, EventKind::TaskEnded { task, .. }) if chat.handed_over.contains(task) => self
                    .say(&format!(
                        "Task {} is {}",
                        task.clone(),
                        chat.view.describe_event(record)?.summary
                    )),
                (None, _) => log(record, &chat.view)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn follow(&mut self, record: EventRecord, is_own: bool, view: &View) -> Result<(), Error> {
        match &record.kind {
            EventKind::ModelRequested { request, .. } if is_own => {
                self.reply = Some(OpenReply {
                    request: *request,
                    sent: String::new(),
                    has_sent_reasoning: false,
                });
            }
            EventKind::ModelReplied { reply, .. } | EventKind::CoderSaid { reply } => {
                self.finish_reply(*reply, is_own, view)?
            }
            EventKind::MessageCreated(it)
                if it.to == Address::User && it.kind == MessageKind::Message =>
            {
                self.say(&view.body(it)?)
            }
            EventKind::ToolCalled { call, .. } | EventKind::SubagentStarted { call, .. } => {
                if let EventKind::SubagentStarted { child, .. } = &record.kind {
                    self.subagents.insert(child.clone());
                }
                self.announce(*call, view)?;
                self.update_call(
                    *call,
                    ToolCallUpdateFields::new().status(ToolCallStatus::InProgress),
                );
            }
            EventKind::ToolCompleted { call, .. } => {
                self.announce(*call, view)?;
                self.open_calls.remove(call);
                let mut step = view.call_step(*call)?;
                view.advance(&mut step, &record.kind)?;
                self.update_call(*call, calls::progress(&step, &self.workspace));
                if let Some(list) = calls::todo_list(&step).filter(|_| is_own) {
                    self.send(SessionUpdate::Plan(list));
                }
            }
            EventKind::ChatChanged { change: ChatChange::Mode(mode) } => {
                self.send(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(mode_id(*mode))))
            }
            EventKind::ApprovalRequested(_) => {}
            _ => log(record, view)?,
        }
        Ok(())
    }

    fn finish_reply(&mut self, id: ContentId, is_own: bool, view: &View) -> Result<(), Error> {
        let Content::Reply(reply) = view.journal.content(id)? else { return Ok(()) };
        if is_own {
            let open = self.reply.take();
            if !reply.reasoning.is_empty() && open.as_ref().is_none_or(|it| !it.has_sent_reasoning)
            {
                self.send(SessionUpdate::AgentThoughtChunk(chunk(reply.reasoning)));
            }
            let sent = open.map(|open| open.sent).unwrap_or_default();
            match reply.text.strip_prefix(&sent) {
                Some(rest) => self.say_more(&sent, rest),
                None if sent.trim() == reply.text.trim() => {}
                None => self.say(&reply.text),
            }
        }
        (0..reply.calls.len())
            .try_for_each(|index| self.announce(CallId { reply: id, index }, view))
    }

    /// Tells the editor of a call, unless it knows it.
    pub fn announce(&mut self, id: CallId, view: &View) -> Result<(), Error> {
        if !self.open_calls.contains_key(&id) {
            self.send(SessionUpdate::ToolCall(calls::whole(&view.call_step(id)?, &self.workspace)));
            self.open_calls.insert(id, String::new());
            self.follows_text = false;
        }
        Ok(())
    }

    pub fn update_call(&self, id: CallId, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(calls::call_id(id), fields)));
    }

    /// Sends the conversation so far.
    pub fn replay(&mut self, chat: &ChatSession) -> Result<(), Error> {
        let (Some(id), project) = (&chat.id, chat.view.project()?) else { return Ok(()) };
        for step in chat.view.transcript_page(&project, id, Window::Last(REPLAYED_EVENTS))?.steps {
            match step.kind {
                StepKind::Received(it) if it.from == Speaker::Party(Party::User) => {
                    self.start_turn();
                    let words = it.attached.map(|it| it.words).filter(|words| !words.is_empty());
                    self.send(SessionUpdate::UserMessageChunk(chunk(words.unwrap_or(it.text))));
                }
                StepKind::Said(text) => self.say(&text),
                StepKind::Reasoning(text) => {
                    self.send(SessionUpdate::AgentThoughtChunk(chunk(text)))
                }
                StepKind::Call(call) => {
                    self.follows_text = false;
                    self.send(SessionUpdate::ToolCall(calls::whole(&call, &self.workspace)));
                    calls::todo_list(&call)
                        .into_iter()
                        .for_each(|it| self.send(SessionUpdate::Plan(it)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Also follows the sub-agents that are already at work.
    pub fn adopt(&mut self, subagents: impl Iterator<Item = AgentId>) {
        self.subagents.extend(subagents);
    }
}

fn chunk(text: impl Into<String>) -> ContentChunk {
    ContentChunk::new(text.into().into())
}

/// The protocol has no place for a warning, and editors keep an agent's stderr.
fn log(record: EventRecord, view: &View) -> Result<(), Error> {
    let event = view.describe_event(record)?;
    if matches!(event.tone, Tone::Warning | Tone::Bad) {
        note(event.summary);
    }
    Ok(())
}
