//! One page of an agent's transcript, for a person to read: messages as they were written, and each
//! call together with its result.

use std::ops::RangeInclusive;

use serde_json::Value;
use volery_core::{
    ActivationId, ActivationTotals, Address, Agent, Attached, CallId, CallState, Cause, Content,
    ContentId, EventKind, Message, ModelJob, Party, Phase, Project, Recovery, Signal, Subject,
    ToolCall, ToolOutcome,
};
use volery_spec::{AgentId, Channel, Tool};
use volery_store::{EventRecord, Window};

use super::{ActivationStatus, FileEdit, Time, Tone, View, event_text};
use crate::Error;
use crate::wording::{self, arguments};

/// How far past a window to look for the results of its calls.
const LOOKAHEAD: u64 = 100;
/// How many of a chat's first events are searched for its first message.
const OPENING: u64 = 64;

#[derive(Debug, Default)]
pub struct TranscriptPage {
    pub steps: Vec<TranscriptStep>,
    /// The first and the last event that were read.
    pub read: Option<RangeInclusive<u64>>,
    pub has_older: bool,
    pub has_newer: bool,
}

#[derive(Debug)]
pub struct TranscriptStep {
    /// The sequence number of its event, which several steps may share.
    pub seq: u64,
    pub at: Time,
    pub kind: StepKind,
}

#[derive(Debug)]
pub enum StepKind {
    Woke { activation: ActivationId, cause: String },
    Ended { status: ActivationStatus, how: String, totals: ActivationTotals },
    Received(Received),
    Reasoning(String),
    Said(String),
    Call(CallStep),
    Summary(String),
    Note(Tone, String),
}

#[derive(Debug)]
pub struct Received {
    pub from: Speaker,
    pub channel: Option<Channel>,
    pub text: String,
    pub attached: Option<Attached>,
}

#[derive(Debug, PartialEq)]
pub enum Speaker {
    Party(Party),
    /// Whoever gave a task or a sub-agent its work.
    Objective,
    /// A nudge, a warning or a toolpack's signal.
    Volery,
}

#[derive(Debug)]
pub struct CallStep {
    pub id: CallId,
    pub name: String,
    /// Arguments that are not valid JSON are kept as the text that the model sent.
    pub arguments: Value,
    pub progress: CallProgress,
    /// The sub-agent that this call started.
    pub child: Option<AgentId>,
    /// What a chat's file tool changed, as a unified diff.
    pub diff: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum CallProgress {
    Queued,
    Asking,
    Running,
    Done {
        output: String,
        /// Set if the call ran a command that exited by itself.
        exit_code: Option<i32>,
    },
    Failed(String),
    /// No result was found within `LOOKAHEAD` events.
    Unanswered,
}

impl View {
    pub fn transcript_page(
        &self,
        project: &Project,
        agent: &AgentId,
        window: Window,
    ) -> Result<TranscriptPage, Error> {
        let events = |window| self.journal.events(Some(agent), window);
        let records = events(window)?;
        let Some((first, last)) = records.first().zip(records.last()).map(|(a, z)| (a.seq, z.seq))
        else {
            return Ok(TranscriptPage::default());
        };
        let mut steps = Vec::new();
        for record in records {
            self.add_steps(&mut steps, record)?;
        }
        let later = events(Window::After { cursor: last, limit: LOOKAHEAD })?;
        for record in &later {
            if let Some(call) = affected_call(&record.kind).and_then(|id| call_in(&mut steps, id)) {
                self.advance(call, &record.kind)?;
            }
        }
        if later.len() < LOOKAHEAD as usize && later.iter().all(|it| it.kind.ends().is_none()) {
            mark_open_calls(&mut steps, project, agent);
        }
        let has_older = !events(Window::Before { cursor: first, limit: 1 })?.is_empty();
        Ok(TranscriptPage {
            steps,
            read: Some(first..=last),
            has_older,
            has_newer: !later.is_empty(),
        })
    }

    /// The first messages that wait for the agent's next step.
    pub fn unread(
        &self,
        project: &Project,
        agent: &AgentId,
        most: usize,
    ) -> Result<Vec<Received>, Error> {
        let messages = project.inbox(agent).filter(|signal| signal.cause.message().is_some());
        messages.take(most).map(|signal| self.received(signal)).collect()
    }

    /// What the user first said in a chat.
    pub fn opening_words(&self, chat: &AgentId) -> Result<Option<String>, Error> {
        let records =
            self.journal.events(Some(chat), Window::After { cursor: 0, limit: OPENING })?;
        let first = records.into_iter().find_map(|record| match record.kind {
            EventKind::SignalCreated(signal) => signal.cause.users_message(),
            _ => None,
        });
        let Some(first) = first else { return Ok(None) };
        let (text, attached) = self.body_with_attached(&self.journal.message(first)?.body)?;
        Ok(Some(attached.map(|it| it.words).filter(|words| !words.is_empty()).unwrap_or(text)))
    }

    /// A call as it was made, with no result.
    pub fn call_step(&self, id: CallId) -> Result<CallStep, Error> {
        Ok(CallStep::new(id, self.journal.call(id)?))
    }

    fn received(&self, signal: &Signal) -> Result<Received, Error> {
        if let Some(id) = signal.cause.message() {
            let Message { from, to, body, .. } = self.journal.message(id)?;
            let channel = if let Address::Channel(channel) = to { Some(channel) } else { None };
            let (text, attached) = self.body_with_attached(&body)?;
            return Ok(Received { from: Speaker::Party(from), channel, text, attached });
        }
        let is_objective = matches!(signal.cause, Cause::Objective { .. } | Cause::Takeover(_));
        Ok(Received {
            from: if is_objective { Speaker::Objective } else { Speaker::Volery },
            channel: None,
            text: wording::signals(std::slice::from_ref(signal), &self.journal)?.join("\n\n"),
            attached: None,
        })
    }

    fn add_steps(&self, steps: &mut Vec<TranscriptStep>, record: EventRecord) -> Result<(), Error> {
        let (seq, at) = (record.seq, Time(record.at));
        let step = |kind| TranscriptStep { seq, at, kind };
        let Some(id) = affected_call(&record.kind) else {
            steps.extend(self.step_kinds(record)?.into_iter().map(step));
            return Ok(());
        };
        if let Some(call) = call_in(steps, id) {
            return self.advance(call, &record.kind);
        }
        // The call was made before this page began.
        let mut call = self.call_step(id)?;
        self.advance(&mut call, &record.kind)?;
        steps.push(step(StepKind::Call(call)));
        Ok(())
    }

    /// Applies an event of the call to it.
    pub fn advance(&self, call: &mut CallStep, event: &EventKind) -> Result<(), Error> {
        match event {
            EventKind::SubagentStarted { child, .. } => call.child = Some(child.clone()),
            EventKind::ToolCompleted { outcome, exit_code, .. } => {
                let result = wording::outcome(outcome, &self.journal)?;
                if let ToolOutcome::Done(output) = outcome
                    && let Content::Edit { diff, .. } = self.journal.content(*output)?
                {
                    call.diff = Some(diff);
                }
                call.progress = match result.failed {
                    true => CallProgress::Failed(result.text),
                    false => CallProgress::Done { exit_code: *exit_code, output: result.text },
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn step_kinds(&self, record: EventRecord) -> Result<Vec<StepKind>, Error> {
        use EventKind::*;
        let received = |signals: &[Signal]| -> Result<Vec<StepKind>, Error> {
            let told = signals.iter().filter(|signal| signal.cause != Cause::Compact);
            told.map(|signal| self.received(signal).map(StepKind::Received)).collect()
        };
        let ended = |status, how: &str, totals: &ActivationTotals| {
            vec![StepKind::Ended { status, how: how.into(), totals: *totals }]
        };
        Ok(match &record.kind {
            ActivationStarted { activation, signals } => {
                let woke = StepKind::Woke { activation: *activation, cause: self.causes(signals)? };
                [woke].into_iter().chain(received(signals)?).collect()
            }
            SignalsJoined { signals, .. } => received(signals)?,
            ActivationCompleted { finish, useful, totals, .. } => {
                ended(ActivationStatus::Completed, &event_text::finished(*finish, *useful), totals)
            }
            ActivationFailed { error, totals, .. } => {
                ended(ActivationStatus::Failed, error, totals)
            }
            ActivationCancelled { reason, totals, .. } => {
                ended(ActivationStatus::Cancelled, event_text::cancelled(*reason), totals)
            }
            ModelReplied { reply, .. } | CoderSaid { reply } => self.reply_steps(*reply)?,
            Compacted { digest, .. } => vec![StepKind::Summary(self.text(*digest)?)],
            Warned { warning } => {
                let text = wording::warning(*warning);
                vec![StepKind::Received(Received {
                    from: Speaker::Volery,
                    channel: None,
                    text,
                    attached: None,
                })]
            }
            ModelFailed { next: Recovery::GiveUp, .. } => Vec::new(),
            ModelFailed { .. }
            | ModelRequested { job: ModelJob::ReplyToTrimmed, .. }
            | LimitReached { .. }
            | CoderStarted { .. }
            | CoderRuled { denial: Some(_), .. }
            | ProcessStarted { .. }
            | ProcessEnded { .. }
            | CoderHalted
            | CoderCrashed { .. }
            | CoderLimited { .. }
            | WorktreeCreated { .. }
            | WorktreeMerged { .. }
            | TaskNotAcked { .. }
            | TaskDialog { .. }
            | ReportChecked { .. }
            | TaskChecked { .. }
            | TaskEnded { .. } => {
                let told = self.describe_event(record)?;
                vec![StepKind::Note(told.tone, told.summary)]
            }
            _ => Vec::new(),
        })
    }

    fn reply_steps(&self, stored: ContentId) -> Result<Vec<StepKind>, Error> {
        let Content::Reply(reply) = self.journal.content(stored)? else { return Ok(Vec::new()) };
        let said = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        let words =
            [said(reply.reasoning).map(StepKind::Reasoning), said(reply.text).map(StepKind::Said)];
        let calls = (reply.calls.into_iter().map(ToolCall::unwrapped).enumerate())
            .map(|(index, call)| CallStep::new(CallId { reply: stored, index }, call));
        let cut = reply.truncated.then(|| {
            StepKind::Note(Tone::Warning, "the model's output limit cut its reply short".into())
        });
        Ok(words.into_iter().flatten().chain(calls.map(StepKind::Call)).chain(cut).collect())
    }
}

impl CallStep {
    /// What it changed or would change, if it edits files.
    pub fn edits(&self) -> Vec<FileEdit> {
        match &self.diff {
            Some(diff) => FileEdit::of_diff(diff),
            // The arguments of another program's tool say nothing of what it does.
            None if self.name.starts_with("mcp") => Vec::new(),
            None => FileEdit::of_arguments(&self.arguments),
        }
    }

    fn new(id: CallId, call: ToolCall) -> Self {
        // A provider's names for tools have no dots.
        let own = Tool::ALL.into_iter().find(|tool| tool.wire_name() == call.name);
        Self {
            id,
            arguments: arguments(&call).unwrap_or(Value::String(call.arguments)),
            name: own.map_or(call.name, |tool| tool.name().into()),
            progress: CallProgress::Unanswered,
            child: None,
            diff: None,
        }
    }
}

/// The call whose progress this event changes.
fn affected_call(event: &EventKind) -> Option<CallId> {
    match event {
        EventKind::ToolCompleted { call, .. } | EventKind::SubagentStarted { call, .. } => {
            Some(*call)
        }
        _ => None,
    }
}

fn call_in(steps: &mut [TranscriptStep], id: CallId) -> Option<&mut CallStep> {
    steps.iter_mut().rev().find_map(|step| match &mut step.kind {
        StepKind::Call(call) if call.id == id => Some(call),
        _ => None,
    })
}

/// Marks the open activation's unanswered calls as queued, waiting for approval, or running.
fn mark_open_calls(steps: &mut [TranscriptStep], project: &Project, agent: &AgentId) {
    let Some(activation) = project.agent(agent.as_str()).and_then(Agent::activation) else {
        return;
    };
    let is_asked = |id: CallId| {
        project.approvals().any(|it| matches!(it.subject, Subject::Call { call, .. } if call == id))
    };
    let is_queued = |id: CallId| match &activation.phase {
        Phase::Round(round) => round
            .calls
            .get(id.index)
            .is_some_and(|call| matches!(call.state, CallState::Queued | CallState::Cleared)),
        _ => false,
    };
    for step in steps.iter_mut().rev() {
        match &mut step.kind {
            StepKind::Woke { .. } => break,
            StepKind::Call(call) if call.progress == CallProgress::Unanswered => {
                call.progress = match call.id {
                    id if is_asked(id) => CallProgress::Asking,
                    id if is_queued(id) => CallProgress::Queued,
                    _ => CallProgress::Running,
                };
            }
            _ => {}
        }
    }
}
