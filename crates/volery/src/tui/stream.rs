//! Replies that are still arriving.

use std::collections::BTreeMap;

use volery_core::RequestId;
use volery_project::{DeltaKind, LiveDelta};
use volery_spec::AgentId;
use volery_spec::text::tail;

use super::model::Row;
use super::text::{ACCENT, DIM, PLAIN, TextBlock};

/// Only this much of the end of each part is kept. The journal will have all of it.
const KEPT_BYTES: usize = 8192;

/// The latest partial reply of each agent, by project and agent.
#[derive(Default)]
pub struct PartialReplies(BTreeMap<(String, AgentId), PartialReply>);

#[derive(Default)]
struct PartialReply {
    request: RequestId,
    reasoning: String,
    text: String,
    arguments: String,
    next_offset: usize,
}

impl PartialReplies {
    pub fn add(&mut self, project: String, delta: LiveDelta) {
        let stream = self.0.entry((project, delta.agent)).or_default();
        if stream.request != delta.request {
            *stream = PartialReply { request: delta.request, ..PartialReply::default() };
        }
        let part = match delta.kind {
            DeltaKind::Output => return,
            DeltaKind::Reasoning => &mut stream.reasoning,
            DeltaKind::Arguments => &mut stream.arguments,
            DeltaKind::Text => {
                if delta.offset != stream.next_offset {
                    stream.text.push('…');
                }
                stream.next_offset = delta.offset + delta.text.len();
                &mut stream.text
            }
        };
        *part += &delta.text;
        if part.len() > KEPT_BYTES {
            *part = format!("…{}", tail(part, KEPT_BYTES / 2));
        }
    }

    /// Forgets the reply that this row was waiting for.
    pub fn end(&mut self, row: &Row) {
        let Some((agent, request)) = &row.pending_reply else { return };
        let key = (row.key.project.clone(), agent.clone());
        if self.0.get(&key).is_some_and(|stream| stream.request == *request) {
            self.0.remove(&key);
        }
    }

    pub fn of(&self, row: &Row) -> Vec<TextBlock> {
        let stream = row.pending_reply.as_ref().and_then(|(agent, request)| {
            let stream = self.0.get(&(row.key.project.clone(), agent.clone()))?;
            (stream.request == *request).then_some(stream)
        });
        let parts = stream.into_iter().flat_map(|stream| {
            [(&stream.reasoning, DIM.italic()), (&stream.text, PLAIN), (&stream.arguments, ACCENT)]
        });
        let parts = parts.filter(|(text, _)| !text.is_empty());
        let mut blocks: Vec<_> = parts.map(|(text, style)| TextBlock::new(text, style)).collect();
        blocks.last_mut().into_iter().for_each(|last| last.text.push('▍'));
        blocks
    }
}
