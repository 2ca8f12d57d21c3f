//! The built-in engine's side of an activation: what its model is shown, and what its calls may touch.

pub(crate) mod answer;
mod compaction;
mod folders;
mod job;
pub(crate) mod prompt;
mod recent;
mod resources;
mod session;
mod sessions;
mod toolbox;
mod transcript;

pub(crate) use folders::AgentFolders;
pub(crate) use job::ToolJob;
pub(crate) use resources::Resources;
pub(crate) use session::{Session, Use};
pub(crate) use sessions::Sessions;
pub(crate) use toolbox::{Toolbox, coordination};
pub(crate) use transcript::trim;
