//! File operations that stay safe while agents change the files: none follows a symlink unasked,
//! and none waits for a named pipe.
//!
//! | Module | Job |
//! |---|---|
//! | `exact` | Opens a real path |
//! | `listing` | Lists an open folder |
//! | `walk` | Opens each entry from its folder, to copy or pack a tree |
//! | `unnamed` | Makes a file that gets its name only once it is whole |
//! | `folders` | Makes private folders, and removes locked ones |
//! | `caches` | Knows the folders that tools fill by themselves |
//!
//! Searches, the sandbox's survey and the scan for secrets each keep their own loop over a tree,
//! because each prunes, remembers and shares the work in its own way.

mod caches;
mod exact;
mod folders;
mod listing;
mod unnamed;
pub mod walk;

pub use caches::{CACHE_MARKS, ENVIRONMENT_MARK, holds_packages, is_cache};
pub use exact::{open_exact, open_folder_exact, open_to_read};
pub use folders::{make_private, remove_folder, unlock};
pub use listing::{Listed, list, sorted_names};
pub use unnamed::{name_file, unnamed_file};
