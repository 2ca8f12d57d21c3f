//! Backing up, restoring and removing a project's whole state. All of it blocks on files.

mod backup;
mod links;
mod packing;
mod relocation;
mod removal;
mod restore;

pub use self::backup::{Backup, back_up};
pub use self::removal::{Inventory, Removal, WorktreeEntry};
pub use self::restore::{Restoration, Restored};
