//! The form of `Native::data`, which journals hold: the order of a reply's parts, and the fields
//! that the provider attached to each. Text, reasoning and calls stay in the `Reply` alone.
//!
//! ```json
//! {"mark": 7, "prefix": 9, "parts": [{"thought": 30, "with": {"signature": "…"}}, {"text": 5}, {"call": 1}]}
//! ```
//!
//! A part takes the next bytes of text or thought, or the next call; with only `with`, it is
//! opaque. `mark` names the whole.
//! `prefix` is the checksum of the conversation that the reasoning is bound to, if any.

use serde_json::{Value, json};
use volery_core::{Native, Reply};

use crate::adapter::{Fields, items};

/// A part of a reply that is arriving.
#[derive(Debug)]
pub(crate) struct Slot {
    pub kind: Kind,
    pub fields: Fields,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text { bytes: usize },
    Thought { bytes: usize },
    Call,
    Opaque,
}

/// A part of a reply that is being sent back.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part<'a> {
    pub piece: Piece<'a>,
    pub fields: Option<&'a Fields>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Thought(&'a str),
    /// Always the index of one of the reply's calls.
    Call(usize),
    Opaque,
}

pub(crate) struct Unpacked<'a> {
    pub mark: u32,
    pub prefix: Option<u32>,
    pub parts: Vec<Part<'a>>,
}

/// `None` for a reply that is all text and calls.
pub(crate) fn pack(origin: &str, prefix: Option<u32>, slots: Vec<Slot>) -> Option<Native> {
    if slots.iter().all(|slot| slot.fields.is_empty()) {
        return None;
    }
    let part = |Slot { kind, fields }| {
        let mut part = match kind {
            Kind::Text { bytes } => json!({"text": bytes}),
            Kind::Thought { bytes } => json!({"thought": bytes}),
            Kind::Call => json!({"call": 1}),
            Kind::Opaque => json!({}),
        };
        if !fields.is_empty() {
            part["with"] = fields.into();
        }
        part
    };
    let parts: Value = slots.into_iter().map(part).collect();
    let mut data = json!({"mark": crc32fast::hash(&serde_json::to_vec(&parts).unwrap_or_default()), "parts": parts});
    if let Some(prefix) = prefix {
        data["prefix"] = prefix.into();
    }
    Some(Native { origin: origin.into(), data })
}

/// `None` if another model made the reply, or if it has been cut since.
pub(crate) fn unpack<'a>(reply: &'a Reply, origin: &str) -> Option<Unpacked<'a>> {
    let data = &reply.native.as_ref().filter(|native| native.origin == origin)?.data;
    let (mut text, mut reasoning, mut calls) = (reply.text.as_str(), reply.reasoning.as_str(), 0);
    let take = |rest: &mut &'a str, bytes: u64| {
        let (taken, left) = rest.split_at_checked(bytes.try_into().ok()?)?;
        *rest = left;
        Some(taken)
    };
    let mut parts = Vec::new();
    for part in items(&data["parts"]) {
        let piece = match ["text", "thought", "call"].map(|key| part[key].as_u64()) {
            [Some(bytes), ..] => Piece::Text(take(&mut text, bytes)?),
            [_, Some(bytes), _] => Piece::Thought(take(&mut reasoning, bytes)?),
            [.., Some(_)] => {
                calls += 1;
                Piece::Call(calls - 1)
            }
            _ => Piece::Opaque,
        };
        parts.push(Part { piece, fields: part["with"].as_object() });
    }
    let checksum = |key: &str| data[key].as_u64()?.try_into().ok();
    let is_intact = text.is_empty() && reasoning.is_empty() && calls == reply.calls.len();
    is_intact.then_some(Unpacked { mark: checksum("mark")?, prefix: checksum("prefix"), parts })
}
