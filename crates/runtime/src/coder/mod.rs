//! The coding CLIs' side of an activation: what one is started with, and what its events mean.

mod actions;
mod events;
mod launch;
mod pane;
mod paths;
mod recap;
mod settings;
mod turn;
mod turns;

pub(crate) use self::events::{TurnEvent, TurnReport, WorkspaceLock};
pub(crate) use self::launch::Launcher;
pub(crate) use self::turns::Turns;
