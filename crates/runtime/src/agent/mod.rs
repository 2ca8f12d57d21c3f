//! The built-in engine's side of an activation: what its model is shown, and what its calls may touch.

pub(crate) mod answer;
mod compaction;
mod dispatch;
mod folders;
mod intents;
pub(crate) mod prompt;
mod recent;
mod resources;
mod session;
mod sessions;
mod toolbox;
mod transcript;

pub(crate) use dispatch::ToolJob;
pub(crate) use folders::AgentFolders;
pub(crate) use intents::coordination;
pub(crate) use resources::{Abilities, Resources};
pub(crate) use session::{Session, Use};
pub(crate) use sessions::Sessions;
pub(crate) use toolbox::Toolbox;
pub(crate) use transcript::trim;
