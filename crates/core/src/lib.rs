//! The decisions of a project: state and an input give events and effects.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same inputs always give
//! the same events. The driver commits a [`Decision`] and the [`Change`]s first, and only then
//! carries out the effects. Text stays outside: the core sees a [`ContentId`].
//!
//! Every serialisable type here is part of the journal's format.

mod activation;
mod agenda;
mod calendar;
mod charge;
mod coding;
mod content;
mod event;
mod fork;
mod ids;
mod input;
mod platform;
mod project;
mod references;
mod state;
mod task;
mod toolpack;
mod usage;

pub use activation::*;
pub use agenda::*;
pub use charge::*;
pub use coding::*;
pub use content::*;
pub use event::*;
pub use fork::*;
pub use ids::*;
pub use input::*;
pub use platform::*;
pub use project::{Decision, Effect, Outlook, Project, Refusal};
pub use state::*;
pub use task::*;
pub use toolpack::*;
pub use usage::*;
pub use volery_spec::{CallFacts, Escape};
