//! The built-in tools: what a model is shown of each, its arguments, and how it runs.
//!
//! Each tool has a file in `builtin/` and a line in the registry of `volery-spec`. The other modules
//! hold what the tools share. Arguments come from a model, so every mistake in them is answered with
//! text that says how to put it right. Policy and approval are decided before [`Action::run`] is called.
//! `docs/reference/tools.md` is the manual.

mod action;
mod arguments;
mod builtin;
mod context;
mod files;
mod invocation;
mod masking;
mod overflow;
mod paths;
mod read_log;
mod search;
mod shell;
mod targets;
mod web;

pub use action::{Action, ToolOutput};
pub use arguments::{BadArguments, Parameters};
pub use builtin::{ToolDefinition, definition};
pub use context::ToolContext;
pub use files::{Image, diff};
pub use invocation::Invocation;
pub use overflow::bounded;
pub use read_log::ReadLog;
pub use shell::Shell;
pub use volery_secrets::{MASK, Secrets};

/// Takes on a sandbox supervisor's or a parser's role, and never returns, if the
/// process was started for one. Must come first in `main`, before any thread starts.
pub fn run_helper_if_asked() {
    volery_sandbox::run_helper_if_asked();
    shell::syntax::PARSER.run_if_asked();
    web::convert::HTML.run_if_asked();
    web::convert::PDF.run_if_asked();
    web::search::RESULT_PAGE.run_if_asked();
}
