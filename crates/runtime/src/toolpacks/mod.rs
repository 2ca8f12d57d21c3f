//! Runs custom toolpacks. `docs/guides/toolpacks.md` is the manual.
//!
//! Each call is a process of its own, started from a copy of the pack as it was pinned. A tool runs
//! in its agent's sandbox, and the controller module in one that sees only the pack's state. Either
//! reaches the project through a [`PackBridge`], which reads the journal and sends commands.

mod bridge;
mod controller;
mod copies;
mod entries;
mod failure;
mod hooks;
mod pack;
mod process;
mod requests;
mod result;
mod tool;

pub(crate) use bridge::ToolCaller;
pub use entries::{PackView, call_entry, list_packs};
pub(crate) use hooks::{HookOutcome, PackHooks};
pub(crate) use pack::{Pack, discard_unused};
pub use result::PackResult;
pub(crate) use tool::check_arguments;
