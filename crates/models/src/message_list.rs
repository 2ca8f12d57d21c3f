//! Writes the list of messages in a request body, and keeps the JSON of the settled ones.

use serde::Serialize;

use crate::conversation::{Conversation, ConversationEntry};

/// The items of the settled entries as JSON, each with a comma before it.
#[derive(Debug, Default)]
pub(crate) struct MessageList(Vec<u8>);

impl MessageList {
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Encodes the object `head` with one more field, `key`, which lists `first` and then the items
    /// of each entry.
    pub fn body<'a, T: Serialize>(
        &mut self,
        head: &impl Serialize,
        (key, first): (&str, Option<T>),
        conversation: &'a Conversation<'a>,
        items: impl Fn(usize, &'a ConversationEntry<'a>) -> Vec<T>,
    ) -> Vec<u8> {
        let mut rest = Vec::new();
        for (index, entry) in conversation.entries.iter().enumerate() {
            let json = if index < conversation.settled { &mut self.0 } else { &mut rest };
            items(index, entry).iter().for_each(|item| push(json, item));
        }
        let mut start = Vec::new();
        first.iter().for_each(|item| push(&mut start, item));
        let mut body = Vec::new();
        write(&mut body, head);
        body.pop();
        push(&mut body, &key);
        body.push(b':');
        let list = body.len();
        // The allocator would map an ever larger block afresh for each request, page by page.
        // Rounding the size up lets it reuse the last block.
        let bytes = list + start.len() + self.0.len() + rest.len() + "[]}".len();
        body.reserve_exact(bytes.next_power_of_two() - list);
        [&start, &self.0, &rest].into_iter().for_each(|part| body.extend_from_slice(part));
        match body.get_mut(list) {
            Some(comma) => *comma = b'[',
            None => body.push(b'['),
        }
        body.extend(b"]}");
        body
    }
}

fn push(json: &mut Vec<u8>, item: &impl Serialize) {
    json.push(b',');
    write(json, item);
}

fn write(json: &mut Vec<u8>, value: &impl Serialize) {
    // Writing strings and JSON values to memory cannot fail.
    let _ = serde_json::to_writer(json, value);
}
