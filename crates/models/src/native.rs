//! The form of `Native::data`, which journals hold: the order of a reply's parts, and the fields
//! that the provider attached to each. Text, reasoning and calls stay in the `Reply` alone.
//!
//! ```json
//! {"mark": 7, "prefix": 9, "parts": [{"thought": 30, "with": {"signature": "…"}}, {"text": 5}, {"call": 1}]}
//! ```
//!
//! A part takes the next bytes of text or thought, or the next call. A part with only `with` is
//! opaque. `mark` is the checksum of all the parts. `prefix` is the checksum of the conversation
//! that the reasoning is bound to, if any.

use serde_json::{Value, json};
use volery_core::{Native, Reply};

use crate::json::{Fields, items};

/// A part of a reply that is arriving.
#[derive(Debug)]
pub(crate) struct IncomingPart {
    pub kind: PartKind,
    pub fields: Fields,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum PartKind {
    Text { bytes: usize },
    Thought { bytes: usize },
    Call,
    Opaque,
}

/// A part of a reply that is being sent back.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReplyPart<'a> {
    pub piece: PartContent<'a>,
    pub fields: Option<&'a Fields>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum PartContent<'a> {
    Text(&'a str),
    Thought(&'a str),
    /// Always the index of one of the reply's calls.
    Call(usize),
    Opaque,
}

pub(crate) struct UnpackedReply<'a> {
    pub checksum: u32,
    pub prefix: Option<u32>,
    pub parts: Vec<ReplyPart<'a>>,
}

/// Returns `None` if the provider attached nothing to the reply's text and calls.
pub(crate) fn pack(origin: &str, prefix: Option<u32>, slots: Vec<IncomingPart>) -> Option<Native> {
    if slots.iter().all(|slot| slot.fields.is_empty()) {
        return None;
    }
    let part = |IncomingPart { kind, fields }| {
        let mut part = match kind {
            PartKind::Text { bytes } => json!({"text": bytes}),
            PartKind::Thought { bytes } => json!({"thought": bytes}),
            PartKind::Call => json!({"call": 1}),
            PartKind::Opaque => json!({}),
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

/// Returns `None` if another model wrote the reply, or if the reply has been shortened since.
pub(crate) fn unpack<'a>(reply: &'a Reply, origin: &str) -> Option<UnpackedReply<'a>> {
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
            [Some(bytes), ..] => PartContent::Text(take(&mut text, bytes)?),
            [_, Some(bytes), _] => PartContent::Thought(take(&mut reasoning, bytes)?),
            [.., Some(_)] => {
                calls += 1;
                PartContent::Call(calls - 1)
            }
            _ => PartContent::Opaque,
        };
        parts.push(ReplyPart { piece, fields: part["with"].as_object() });
    }
    let number = |key: &str| data[key].as_u64()?.try_into().ok();
    let is_intact = text.is_empty() && reasoning.is_empty() && calls == reply.calls.len();
    is_intact.then_some(UnpackedReply {
        checksum: number("mark")?,
        prefix: number("prefix"),
        parts,
    })
}
