//! A file's text as a search reads it.

use std::io::{self, BufRead, BufReader, Read};

use super::walk::FileWalk;
use crate::content::decode::decoded;

/// Has LF for CRLF, so that `$` and `\n` match in any file, and ends when the search's time does.
pub(super) struct SearchedText<'a, R> {
    text: BufReader<R>,
    walk: &'a FileWalk<'a>,
    /// For a pattern that looks for CR.
    keeps_cr: bool,
    reads: usize,
}

impl<'a, R: Read> SearchedText<'a, R> {
    pub fn new(text: R, walk: &'a FileWalk<'a>, keeps_cr: bool) -> Self {
        // It only ever looks one byte ahead. Larger reads pass the buffer by.
        Self { text: BufReader::with_capacity(4, text), walk, keeps_cr, reads: 0 }
    }
}

impl<R: Read> Read for SearchedText<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads += 1;
        if self.reads.is_multiple_of(16) && self.walk.is_over() {
            return Ok(0);
        }
        let count = self.text.read(buffer)?;
        if self.keeps_cr || !buffer[..count].contains(&b'\r') {
            return Ok(count);
        }
        if buffer[count - 1] == b'\r' && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
            buffer[count - 1] = b'\n';
        }
        let mut kept = 0;
        for at in 0..count {
            if !buffer[at..count].starts_with(b"\r\n") {
                buffer[kept] = buffer[at];
                kept += 1;
            }
        }
        Ok(kept)
    }
}

/// Whether a search would stop at its start.
pub(super) fn is_binary(file: impl Read) -> bool {
    let mut start = Vec::new();
    decoded(file).and_then(|(text, _)| text.take(8 << 10).read_to_end(&mut start)).is_ok()
        && start.contains(&0)
}
