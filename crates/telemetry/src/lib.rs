//! OpenTelemetry traces and structured logs. Both are off unless an environment variable turns them
//! on.
//!
//! A separate thread makes the spans from the journal, after the host has committed the events. The
//! journal is therefore the queue: a slow collector slows no agent, and a backlog takes no memory.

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

/// Prints a warning that the user must see even when logs are off.
fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "warning: {}", volery_spec::text::printable(text));
}
