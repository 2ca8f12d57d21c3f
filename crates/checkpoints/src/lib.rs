//! Checkpoints: the states of a workspace's files, in a store apart from Git. The journal says which
//! states there were and who led to each. `docs/guides/undo.md` is the manual.
//!
//! | Module | Job |
//! |---|---|
//! | `store` | Keeps each content once, compressed and encrypted |
//! | `tree` | A state as folders of entries, and the difference between two |
//! | `scan` | Reads a workspace into a tree, and remembers enough to skip what has not changed |
//! | `marker` | Says that somebody is changing a workspace, and outlives their kill |
//! | `workspace` | Takes a checkpoint, and names its author |
//! | `history` | Picks changes from a workspace's checkpoints |
//! | `revert` | Works out what taking those back would change now |
//! | `restore` | Writes changes to the disk |
//!
//! Every function blocks.

mod error;
mod history;
mod limits;
mod marker;
mod restore;
mod revert;
mod scan;
mod store;
mod tree;
mod workspace;

pub use error::Error;
pub use history::{History, Step};
pub use marker::Marker;
pub use revert::{Obstacle, Reversal};
pub use store::{ObjectId, Store};
pub use tree::{Change, Omission, TreeNode};
pub use workspace::{Checkpointer, Locked, Taken};
