//! What the tests of several crates share.

#![allow(clippy::unwrap_used)]

mod chat_events;
pub mod coders;
mod dialect;
mod docker;
mod exchange;
pub mod feishu;
mod parts;
mod server;
mod timeout;
mod web;

pub use chat_events::{call_event, finish_event, text_event};
pub use dialect::{Dialect, SignedReply};
pub use docker::{Image, docker};
pub use exchange::Exchange;
pub use parts::{have, mcp_script, mcp_server, program, python_with, shared, zellij};
pub use server::ModelServer;
pub use timeout::PATIENCE;
pub use web::{PUBLIC_SITES, WebReply, WebRequest, WebServer};
