//! Each request starts with the one before, so the list of messages in its body is encoded once.

use std::sync::Weak;

use serde::Serialize;

use crate::conversation::{Conversation, Entry, Walk};
use crate::lessons::Quirks;
use crate::remote::Remote;

/// What earlier requests have encoded of one conversation. Its turns may only be added to.
#[derive(Debug, Default)]
pub struct Memo {
    basis: Option<Basis>,
    pub(crate) walk: Walk,
    pub(crate) list: List,
}

/// The items of the settled entries as JSON, each with a comma before it.
#[derive(Debug, Default)]
pub(crate) struct List(Vec<u8>);

/// All that an entry's encoding depends on, beside the entries up to it.
#[derive(Debug)]
pub(crate) struct Basis {
    pub model: Weak<Remote>,
    pub quirks: Quirks,
    /// How many marks have been rejected, which only grows.
    pub rejected: usize,
    pub opening: Option<u32>,
}

impl Memo {
    pub fn bytes(&self) -> u64 {
        self.list.0.capacity() as u64
    }

    /// Forgets what was encoded on any other basis.
    pub(crate) fn rest_on(&mut self, basis: Basis) {
        let facts = |it: &Basis| (it.model.as_ptr(), it.quirks, it.rejected, it.opening);
        if self.basis.as_ref().map(facts) != Some(facts(&basis)) {
            *self = Self { basis: Some(basis), ..Self::default() };
        }
    }
}

impl List {
    /// The object `head` with one more field: the list of `first` and of each entry's items.
    pub fn body<'a, T: Serialize>(
        &mut self,
        head: &impl Serialize,
        (key, first): (&str, Option<T>),
        conversation: &'a Conversation<'a>,
        items: impl Fn(usize, &'a Entry<'a>) -> Vec<T>,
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
        // A block that is larger than any before it would be mapped afresh, page by page, each time.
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
