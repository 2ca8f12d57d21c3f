//! A reply that is still arriving, as every decoder builds it.

use std::time::Instant;

use volery_core::{Reply, ToolCall};

use crate::exchange_error::ExchangeError;
use crate::json::Fields;
use crate::native::{IncomingPart, PartKind};
use crate::prices::ReportedUsage;
use crate::reading::SharedReading;
use crate::{Delta, NextStep};

const MAX_CALLS: usize = 256;

pub(crate) type OnDelta<'a> = dyn FnMut(Delta<'_>) + Send + 'a;

/// How far the server has got.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum StreamPhase {
    /// No event has yet shown that the server speaks the protocol.
    NoEvents,
    Begun,
    /// The reply is over, though its usage may follow.
    ReplyComplete,
    /// The stream is over.
    Closed,
}

pub(crate) struct ReplyBuilder<'a> {
    pub reply: Reply,
    pub slots: Vec<IncomingPart>,
    pub stage: StreamPhase,
    /// The model has produced something, even if it is hidden.
    pub has_output: bool,
    /// The reply has failed, so the rest is read only for its usage.
    pub is_discarded: bool,
    reading: &'a SharedReading,
    on_delta: &'a mut OnDelta<'a>,
}

impl<'a> ReplyBuilder<'a> {
    pub fn new(reading: &'a SharedReading, on_delta: &'a mut OnDelta<'a>) -> Self {
        Self {
            reply: Reply::default(),
            slots: Vec::new(),
            reading,
            stage: StreamPhase::NoEvents,
            has_output: false,
            is_discarded: false,
            on_delta,
        }
    }

    pub fn reach(&mut self, stage: StreamPhase) {
        if stage > self.stage {
            self.stage = stage;
        }
    }

    /// Records the provider's latest usage, which is billed even if the reply then fails.
    pub fn count(&mut self, metered: Option<ReportedUsage>) {
        if metered.is_some() {
            let mut reading = self.reading.lock();
            (reading.counted, reading.reasons_since) = (metered, None);
        }
    }

    /// Notes that reasoning has begun. From here on the model may write, and bill for, more than it
    /// sends.
    pub fn begin_reasoning(&mut self) {
        self.reading.lock().reasons_since.get_or_insert_with(Instant::now);
    }

    /// Passes a piece to the caller's callback and counts its bytes. It does not add the piece to
    /// the reply.
    pub fn show(&mut self, delta: Delta<'_>) {
        let (Delta::Text(piece) | Delta::Reasoning(piece) | Delta::Arguments(piece)) = delta;
        if !piece.is_empty() {
            self.has_output = true;
            self.reading.lock().bytes += piece.len() as u64;
            if !self.is_discarded {
                (self.on_delta)(delta);
            }
        }
    }

    pub fn open(&mut self, kind: PartKind, fields: Fields) {
        self.has_output = true;
        self.slots.push(IncomingPart { kind, fields });
    }

    pub fn add_text(&mut self, text: &str, fields: Fields) {
        self.reply.text.push_str(text);
        self.open(PartKind::Text { bytes: text.len() }, fields);
    }

    pub fn add_thought(&mut self, text: &str, fields: Fields) {
        self.reply.reasoning.push_str(text);
        self.open(PartKind::Thought { bytes: text.len() }, fields);
    }

    /// Joins the last two parts if they are prose of one kind with nothing attached.
    pub fn join_prose(&mut self) {
        let [.., earlier, later] = self.slots.as_mut_slice() else { return };
        match (&mut earlier.kind, later.kind) {
            _ if !earlier.fields.is_empty() || !later.fields.is_empty() => {}
            (PartKind::Text { bytes }, PartKind::Text { bytes: more })
            | (PartKind::Thought { bytes }, PartKind::Thought { bytes: more }) => {
                *bytes += more;
                self.slots.pop();
            }
            _ => {}
        }
    }

    /// Returns the call's index.
    pub fn add_call(&mut self, call: ToolCall, fields: Fields) -> Result<usize, ExchangeError> {
        let index = self.reply.calls.len();
        if index == MAX_CALLS {
            let message = format!("sent more than {MAX_CALLS} tool calls in one reply");
            return Err(ExchangeError::billed(message, NextStep::Stop));
        }
        self.reply.calls.push(call);
        self.open(PartKind::Call, fields);
        Ok(index)
    }
}
