//! Keeps both ends of a stream of any length in bounded memory.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The kept part of a stream. Bytes that are not UTF-8 read as U+FFFD.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Captured {
    /// The start of the stream; all of it if there is no `tail`.
    pub head: String,
    /// The end of the stream, if bytes were dropped before it.
    pub tail: Option<String>,
    pub total_bytes: u64,
}

impl Captured {
    /// The end of the stream, or all of it if nothing was dropped.
    pub fn end(&self) -> &str {
        self.tail.as_ref().unwrap_or(&self.head)
    }
}

pub(crate) struct Capture {
    keep_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total_bytes: u64,
}

impl Capture {
    pub(crate) fn new(keep_bytes: usize) -> Self {
        Self { keep_bytes, head: Vec::new(), tail: VecDeque::new(), total_bytes: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(self.keep_bytes - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(self.keep_bytes));
    }

    pub(crate) fn finish(self) -> Captured {
        let Self { mut head, mut tail, total_bytes, .. } = self;
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if (head.len() + tail.len()) as u64 == total_bytes {
            head.extend(tail);
            return Captured { head: decode(&head), tail: None, total_bytes };
        }
        Captured { head: decode(&head), tail: Some(decode(tail.make_contiguous())), total_bytes }
    }
}
