//! Conversations in the JSON form of the GenAI semantic conventions. They are exported only if the
//! user asks, and always through a [`Redactor`].

use std::sync::Arc;

use serde_json::{Value, json};
use volery_core::{Cause, Reply, Signal, ToolCall, ToolOutcome};
use volery_store::{Reader, Result};
use volery_tools::Secrets;

/// Each text is cut to this length.
const MOST_BYTES: usize = 8 << 10;
/// The most messages in one attribute, and the most calls in one message.
const MOST_PARTS: usize = 16;

/// Masks the secrets in a text and then cuts it, in that order, so that no part of a secret is
/// left.
pub(crate) struct Redactor<'a> {
    pub journal: &'a Reader,
    pub secrets: [Arc<Secrets>; 2],
}

/// The latest messages that an agent has been given.
#[derive(Default)]
pub(crate) struct Messages(Vec<Value>);

impl Messages {
    pub fn add(&mut self, message: Value) {
        if self.0.len() == MOST_PARTS {
            self.0.remove(0);
        }
        self.0.push(message);
    }

    pub fn json(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| json!(self.0).to_string())
    }
}

pub(crate) fn finish_reason(reply: &Reply) -> &'static str {
    match reply {
        Reply { truncated: true, .. } => "length",
        Reply { calls, .. } if !calls.is_empty() => "tool_call",
        _ => "stop",
    }
}

pub(crate) fn tool_message(id: &str, result: &str) -> Value {
    json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": result}]})
}

impl Redactor<'_> {
    pub fn text(&self, text: &str) -> String {
        let masked = self.secrets.iter().fold(text.to_owned(), |text, it| it.mask(text));
        match volery_spec::text::head(&masked, MOST_BYTES) {
            head if head.len() < masked.len() => format!("{head}…"),
            _ => masked,
        }
    }

    pub fn signal(&self, signal: &Signal) -> Result<Option<Value>> {
        let text = match (&signal.cause, signal.cause.message()) {
            (_, Some(id)) => self.journal.body(&self.journal.message(id)?.body)?,
            (Cause::Objective { body, .. }, _) => self.journal.content(*body)?.into_text(),
            (Cause::Takeover(it), _) => self.journal.content(it.brief)?.into_text(),
            (Cause::Pack(signal), _) => self.journal.content(signal.payload)?.into_text(),
            _ => return Ok(None),
        };
        Ok(Some(json!({"role": "user", "parts": [{"type": "text", "content": self.text(&text)}]})))
    }

    pub fn reply(&self, reply: &Reply) -> String {
        let texts = [("reasoning", &reply.reasoning), ("text", &reply.text)].into_iter();
        let texts = (texts.filter(|(_, text)| !text.is_empty()))
            .map(|(kind, text)| json!({"type": kind, "content": self.text(text)}));
        let call = |call: &ToolCall| {
            let [id, name, text] = [&call.id, &call.name, &call.arguments].map(|it| self.text(it));
            let arguments = serde_json::from_str(&text).unwrap_or(Value::String(text));
            json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments})
        };
        let parts: Vec<Value> =
            texts.chain(reply.calls.iter().take(MOST_PARTS).map(call)).collect();
        json!([{"role": "assistant", "parts": parts, "finish_reason": finish_reason(reply)}])
            .to_string()
    }

    pub fn result(&self, outcome: &ToolOutcome) -> Result<String> {
        Ok(self.text(&match outcome {
            ToolOutcome::Done(id) | ToolOutcome::Failed(id) => {
                self.journal.content(*id)?.into_text()
            }
            ToolOutcome::Refused(why)
            | ToolOutcome::Unanswered(why)
            | ToolOutcome::Denied(Some(why)) => why.clone(),
            other => crate::span::outcome_name(other).into(),
        }))
    }
}
