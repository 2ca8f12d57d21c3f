//! File operations that stay safe while agents change the files: none follows a symlink unasked,
//! and none waits for a named pipe.
//!
//! | Module | Job |
//! |---|---|
//! | `exact` | Opens a real path |
//! | `listing` | Lists an open folder |
//! | `below` | Lists all that is below a folder, to measure or check it |
//! | `tree` | Walks a large tree, for searches, the sandbox's survey and the scan for secrets |
//! | `parallel` | Shares work between threads, and keeps its order |
//! | `stamp` | Tells whether a file or folder has changed |
//! | `walk` | Opens each entry from its folder, to copy or pack a tree |
//! | `unnamed` | Makes a file that gets its name only once it is whole |
//! | `folders` | Makes private folders, and removes locked ones |
//! | `encoding` | Tells which encoding a text is in |
//! | `caches` | Knows the folders that tools fill by themselves |

mod below;
mod caches;
mod encoding;
mod exact;
mod folders;
mod listing;
mod parallel;
mod stamp;
mod tree;
mod unnamed;
pub mod walk;

pub use below::entries_below;
pub use caches::{CACHE_MARKS, ENVIRONMENT_MARK, holds_packages, is_cache};
pub use encoding::{ENCODING_SAMPLE_BYTES, encoding_of};
pub use exact::{open_exact, open_folder_exact, open_to_read};
pub use folders::{make_private, remove_folder, unlock};
pub use listing::{Listed, list, sorted_names};
pub use parallel::in_parallel;
pub use stamp::ChangeStamp;
pub use tree::{FolderVisit, OpenTree, descend};
pub use unnamed::{name_file, unnamed_file};
