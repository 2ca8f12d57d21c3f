//! The built-in engine's side of an activation: what its model is shown, and what its calls may touch.

pub(crate) mod agenda;
pub(crate) mod answer;
mod chore;
mod compaction;
mod kit;
pub(crate) mod prompt;
pub(crate) mod providers;
mod recent;
mod session;
mod sessions;
mod site;
mod toolbox;
mod transcript;
pub(crate) mod wording;

pub(crate) use chore::Chore;
pub(crate) use kit::Kit;
pub(crate) use session::{Session, Use};
pub(crate) use sessions::Sessions;
pub(crate) use site::Site;
pub(crate) use toolbox::{Toolbox, arguments, coordination};
pub(crate) use transcript::trim;
