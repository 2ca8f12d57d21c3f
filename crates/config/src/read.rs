//! A file to text: bounded in size, UTF-8, with no byte order mark and LF line ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such file")]
    Missing,
    #[error("it is not a regular file")]
    NotRegular,
    #[error("it is larger than 8 MiB")]
    TooLarge,
    #[error("it is UTF-16 or binary; save it as UTF-8")]
    Utf16,
    #[error("line {line} is not valid UTF-8; save it as UTF-8")]
    NotUtf8 { line: usize },
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            _ => Self::Io(error),
        }
    }
}

pub fn read_text(path: &Path) -> Result<String, ReadError> {
    // Before opening, since opening a named pipe blocks.
    if !path.metadata()?.is_file() {
        return Err(ReadError::NotRegular);
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..]) {
        return Err(ReadError::Utf16);
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        ReadError::NotUtf8 { line }
    })?;
    Ok(plain_text(text))
}

/// Without a byte order mark, and with LF line ends.
pub fn plain_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}
