//! Reads files of a repository that a command may have prepared, without following its symlinks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use volery_fs::open_to_read;

pub(crate) const LARGEST_FILE: u64 = 4 << 20;

/// Opens a plain file. A FIFO is refused without waiting for it.
pub(crate) fn open(real: &Path) -> Option<File> {
    let file = open_to_read(real).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

/// Reads a plain file, unless it is too large.
pub(crate) fn read(real: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = open(real)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes).ok()?;
    (size as u64 <= LARGEST_FILE).then_some(bytes)
}

/// The path that a file such as a worktree's `.git` holds after `label`.
pub(crate) fn named_by(text: &[u8], label: &str, base: &Path) -> Option<PathBuf> {
    let mut name = text.strip_prefix(label.as_bytes())?;
    while let [rest @ .., b'\n' | b'\r'] = name {
        name = rest;
    }
    (!name.contains(&0)).then(|| base.join(OsStr::from_bytes(name)))
}
