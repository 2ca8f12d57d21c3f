//! OpenTelemetry traces and structured logs. Both are off until a variable asks for them.
//!
//! Spans are made from the journal, by a thread that reads it behind the host. So the journal is the
//! queue: a slow collector slows no agent, and the backlog takes no memory.

mod content;
mod export;
mod follower;
pub mod logs;
mod settings;
mod span;
mod span_tree;
mod tracer;

use std::io::Write;

pub use follower::Traces;
pub use settings::{check_settings, is_credential};

/// For what a person must see also with logs off.
fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "warning: {}", volery_spec::text::printable(text));
}
