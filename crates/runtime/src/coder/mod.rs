//! The coding CLIs' side of an activation: what one is started with, and what its events mean.

mod actions;
mod confinement;
mod container;
mod events;
mod gateway;
mod launch;
mod pane;
mod paths;
mod proxied_calls;
mod recap;
mod relay;
mod settings;
mod tool_client;
mod tool_server;
mod turn;
mod turns;

pub(crate) use self::actions::needs_command;
pub(crate) use self::events::{TurnEvent, TurnReport, WorkspaceLock};
pub(crate) use self::launch::Launcher;
pub use self::tool_client::ToolClient;
pub(crate) use self::turns::Turns;
