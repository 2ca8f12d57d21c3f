//! Runs a project: commits what the core decides, carries out the effects, and feeds results back.
//!
//! A front end gets the operations on a project from [`service`]. One that stays with a run, as
//! `volery run` does, holds a [`Client`]. Both work the same whether the host is this process or another.

mod agent;
mod background;
mod chat_context;
mod checkpoints;
mod client;
mod coder;
mod committer;
mod config_stamp;
mod connector;
mod embedding_budget;
mod environment;
mod executor;
mod fingerprint;
mod fork_worktrees;
mod handle;
mod helper;
mod host;
mod knowledge;
pub mod mcp;
mod meters;
mod network;
mod offline;
mod processes;
mod reload;
mod reservation;
mod script;
mod sink;
mod socket;
mod tasks;
mod toolpacks;

pub use chat_context::{ChatContext, CommandOutput, Consent, FileContent};
pub use client::Client;
pub use coder::ToolClient;
pub use connector::{IfNoHost, connector, for_user, service};
pub use fork_worktrees::make_fork_worktrees;
pub use handle::Deltas;
pub use helper::HELPER_ROLES;
pub use host::{bring_to_rest, check_first_run};
pub use knowledge::{KbOverview, Knowledge};
pub use offline::{OfflineHost, replace_text, restate_facts};
pub use reservation::reserve;
pub use script::Script;
pub use toolpacks::{PackResult, PackView, call_entry, list_packs};
