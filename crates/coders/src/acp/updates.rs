//! Turns a session's updates into events: fragments into whole messages, and parts into calls.

use std::collections::HashMap;

use serde_json::Value;

use super::calls::AcpCall;
use crate::turn::{MAX_MESSAGE_BYTES, TurnState};
use crate::wire::Lenient;
use crate::{CliEvent, Tokens};

#[derive(Default)]
pub(super) struct Updates {
    pub(super) calls: HashMap<String, AcpCall>,
    /// What it has said since its last call.
    pub(super) said: String,
    /// The kind and id of the message that `fragments` belong to.
    message: (String, Value),
    fragments: String,
}

impl Updates {
    /// Returns whether the update shows the model at work.
    pub(super) fn take(&mut self, update: &Value, turn: &mut TurnState) -> bool {
        match update["sessionUpdate"].text() {
            kind @ ("agent_message_chunk" | "agent_thought_chunk") => {
                let message = (kind.to_owned(), update["messageId"].clone());
                if message != self.message || self.fragments.len() > MAX_MESSAGE_BYTES {
                    self.flush(turn);
                    self.message = message;
                }
                self.fragments += update["content"]["text"].text();
            }
            "tool_call" | "tool_call_update" => {
                self.flush(turn);
                if update["sessionUpdate"] == "tool_call" {
                    self.said.clear();
                }
                let id = update["toolCallId"].text();
                let call = self.calls.entry(id.into()).or_default();
                let status = update["status"].text();
                let is_over = matches!(status, "completed" | "failed");
                call.update(update);
                // A pending call's input may still be on its way.
                if is_over || status == "in_progress" {
                    call.tell_once(turn);
                }
                if is_over {
                    self.calls.remove(id);
                    turn.returned(id, &update["content"].prose(), status == "failed");
                }
            }
            _ => return false,
        }
        true
    }

    pub(super) fn flush(&mut self, turn: &mut TurnState) {
        let words = std::mem::take(&mut self.fragments);
        if self.message.0 == "agent_thought_chunk" {
            turn.words(CliEvent::Thought, &words);
        } else if !words.trim().is_empty() {
            turn.words(CliEvent::Said, &words);
            self.said = words;
        }
    }
}

/// CLIs differ on whether their input includes the cache; their total always does.
pub(super) fn tokens(usage: &Value) -> Tokens {
    let output = usage["outputTokens"].count() + usage["thoughtTokens"].count();
    Tokens {
        input: usage["inputTokens"]
            .count()
            .max(usage["totalTokens"].count().saturating_sub(output)),
        cached_input: usage["cachedReadTokens"].count(),
        cache_write: usage["cachedWriteTokens"].count(),
        output,
    }
}
