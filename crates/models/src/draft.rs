//! A reply that is still arriving, as every decoder builds it.

use std::time::Instant;

use volery_core::{Reply, ToolCall};

use crate::adapter::Fields;
use crate::failure::Fault;
use crate::native::{Kind, Slot};
use crate::prices::Metered;
use crate::{Delta, Meter, Next};

const MOST_CALLS: usize = 256;

pub(crate) type OnDelta<'a> = dyn FnMut(Delta<'_>) + Send + 'a;

/// How far the server has got.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Stage {
    /// Nothing yet shows that it speaks the protocol.
    Silent,
    Begun,
    /// The reply is over, though its usage may follow.
    Whole,
    /// The stream is over.
    Closed,
}

pub(crate) struct Draft<'a> {
    pub reply: Reply,
    pub slots: Vec<Slot>,
    pub stage: Stage,
    /// The model has produced something, even if it is hidden.
    pub has_output: bool,
    /// The reply has failed, so the rest is read only for its usage.
    pub is_discarded: bool,
    meter: &'a Meter,
    on_delta: &'a mut OnDelta<'a>,
}

impl<'a> Draft<'a> {
    pub fn new(meter: &'a Meter, on_delta: &'a mut OnDelta<'a>) -> Self {
        Self {
            reply: Reply::default(),
            slots: Vec::new(),
            meter,
            stage: Stage::Silent,
            has_output: false,
            is_discarded: false,
            on_delta,
        }
    }

    pub fn reach(&mut self, stage: Stage) {
        if stage > self.stage {
            self.stage = stage;
        }
    }

    /// Takes the provider's latest count, which holds even if the reply then fails.
    pub fn count(&mut self, metered: Option<Metered>) {
        if metered.is_some() {
            let mut reading = self.meter.reading();
            (reading.counted, reading.reasons_since) = (metered, None);
        }
    }

    /// From here on the model may write, and be paid for, more than arrives.
    pub fn begin_reasoning(&mut self) {
        self.meter.reading().reasons_since.get_or_insert_with(Instant::now);
    }

    /// Shows a piece to whoever is watching, and keeps nothing.
    pub fn show(&mut self, delta: Delta<'_>) {
        let (Delta::Text(piece) | Delta::Reasoning(piece) | Delta::Arguments(piece)) = delta;
        if !piece.is_empty() {
            self.has_output = true;
            self.meter.reading().bytes += piece.len() as u64;
            if !self.is_discarded {
                (self.on_delta)(delta);
            }
        }
    }

    pub fn open(&mut self, kind: Kind, fields: Fields) {
        self.has_output = true;
        self.slots.push(Slot { kind, fields });
    }

    pub fn add_text(&mut self, text: &str, fields: Fields) {
        self.reply.text.push_str(text);
        self.open(Kind::Text { bytes: text.len() }, fields);
    }

    pub fn add_thought(&mut self, text: &str, fields: Fields) {
        self.reply.reasoning.push_str(text);
        self.open(Kind::Thought { bytes: text.len() }, fields);
    }

    /// Joins the last two parts if they are prose of one kind with nothing attached.
    pub fn join_prose(&mut self) {
        let [.., earlier, later] = self.slots.as_mut_slice() else { return };
        match (&mut earlier.kind, later.kind) {
            _ if !earlier.fields.is_empty() || !later.fields.is_empty() => {}
            (Kind::Text { bytes }, Kind::Text { bytes: more })
            | (Kind::Thought { bytes }, Kind::Thought { bytes: more }) => {
                *bytes += more;
                self.slots.pop();
            }
            _ => {}
        }
    }

    /// Returns the call's index.
    pub fn add_call(&mut self, call: ToolCall, fields: Fields) -> Result<usize, Fault> {
        let index = self.reply.calls.len();
        if index == MOST_CALLS {
            let message = format!("sent more than {MOST_CALLS} tool calls in one reply");
            return Err(Fault::billed(message, Next::Stop));
        }
        self.reply.calls.push(call);
        self.open(Kind::Call, fields);
        Ok(index)
    }
}
