//! The limits of size. The manual states each.

pub const LARGEST_FILE: u64 = 32 << 20;

/// For a workspace.
pub const MOST_ENTRIES: usize = 300_000;
pub const MOST_BYTES: u64 = 2 << 30;

/// For a folder that Git ignores. A small one holds settings or notes, and a large one is output.
pub const MOST_IGNORED_ENTRIES: usize = 1_000;
pub const MOST_IGNORED_BYTES: u64 = 32 << 20;

/// For all of a project's checkpoints.
pub const MOST_STORED_BYTES: u64 = 8 << 30;
