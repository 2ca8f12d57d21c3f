//! What `linux.rs` offers, for macOS.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Here a process cannot ask to be told of its parent's end.
pub fn end_with_host(_: &mut Command) {}

pub(crate) fn is_plainly_real(_: &Path) -> bool {
    false
}

pub(crate) fn running_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(())
}
