//! What a background process has printed and its agent has not read, in bounded memory.

use std::collections::VecDeque;

use volery_secrets::Secrets;

/// Older output is dropped.
const MOST_BYTES: usize = 1 << 20;
/// How much is kept of what came before, so that a secret which began there is still recognised.
const CONTEXT_BYTES: usize = 8 << 10;

#[derive(Default, Clone)]
pub(crate) struct Unread {
    bytes: VecDeque<u8>,
    /// How many of the first bytes have been read or dropped.
    context: usize,
    dropped: u64,
}

impl Unread {
    pub fn is_empty(&self) -> bool {
        self.bytes.len() == self.context
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() - self.context == MOST_BYTES
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = (self.bytes.len() - self.context).saturating_sub(MOST_BYTES);
        self.dropped += excess as u64;
        self.pass(excess);
    }

    pub fn take(&mut self) -> Self {
        let taken = self.clone();
        self.pass(self.bytes.len() - self.context);
        self.bytes.shrink_to_fit();
        self.dropped = 0;
        taken
    }

    fn pass(&mut self, count: usize) {
        let passed = self.context + count;
        self.context = passed.min(CONTEXT_BYTES);
        self.bytes.drain(..passed - self.context);
    }

    /// Its last `max_bytes`, masked, as whole lines.
    pub fn into_text(mut self, max_bytes: usize, secrets: &Secrets) -> String {
        let (before, new) = self.bytes.make_contiguous().split_at(self.context);
        let (before, new) = (String::from_utf8_lossy(before), String::from_utf8_lossy(new));
        let mut text = secrets.mask_tail(&format!("{before}{new}"), new.len().min(max_bytes));
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        match self.dropped + new.len().saturating_sub(max_bytes) as u64 {
            0 => text,
            omitted => format!("[{omitted} earlier bytes omitted]\n{text}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_output_is_kept_and_the_rest_is_counted() {
        let mut unread = Unread::default();
        unread.push(&vec![b'a'; MOST_BYTES]);
        unread.push(b"last\n");
        let text = unread.take().into_text(usize::MAX, &Secrets::default());
        assert!(text.starts_with("[5 earlier bytes omitted]\naa") && text.ends_with("alast\n"));
        assert_eq!(unread.take().into_text(usize::MAX, &Secrets::default()), "");
    }

    #[test]
    fn a_secret_that_began_in_an_earlier_read_is_masked() {
        let (mut unread, secrets) =
            (Unread::default(), Secrets::new(["sk-wren-0123456789".to_owned()]));
        unread.push(b"key: sk-");
        unread.take();
        unread.push(b"wren-0123456789 ok\n");
        assert_eq!(unread.take().into_text(99, &secrets), "[secret] ok\n");
    }
}
