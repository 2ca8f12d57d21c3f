//! The built-in engine's side of an activation: what its model is shown, and what its calls may touch.

mod chore;
mod compaction;
mod kit;
mod prompt;
pub(crate) mod providers;
mod session;
mod toolbox;
mod transcript;
pub(crate) mod wording;

pub(crate) use kit::Kit;
pub(crate) use session::{Session, Use};
pub(crate) use toolbox::{Toolbox, arguments, coordination};
