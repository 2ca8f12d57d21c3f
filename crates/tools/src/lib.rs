//! The built-in tools: what a model is shown of each, its arguments, and how it runs.
//!
//! Each tool has a file in `builtin/` and a line in the registry of `volery-spec`. The other modules
//! hold what the tools share. Arguments come from a model, so every mistake in them is answered with
//! text that says how to put it right. Policy and approval are decided before [`Action::run`] is called.
//! `docs/reference/tools.md` is the manual.

mod action;
mod arguments;
mod background;
mod builtin;
mod content;
mod context;
mod convert;
mod files;
mod instructions;
mod invocation;
mod masking;
mod overflow;
mod paths;
mod processes;
mod read_log;
mod search;
mod shell;
mod targets;
mod web;

pub use action::{Action, ToolOutput};
pub use arguments::{BadArguments, Parameters};
pub use builtin::{ToolDefinition, definition};
pub use context::ToolContext;
pub use files::{ToolImage, diff, unified};
pub use instructions::InstructionFile;
pub use invocation::Invocation;
pub use overflow::bounded;
pub use processes::{ProcessChange, ProcessExit, Processes, Surroundings, watching};
pub use read_log::ReadLog;
pub use shell::{STDERR_LABEL, Shell};
pub use volery_secrets::{MASK, Secrets};

/// The parsers, each of which runs in a process of its own.
pub const HELPER_ROLES: &[volery_sandbox::HelperRole] = {
    use content::pdf::PDF;
    use shell::syntax::PARSER;
    use web::convert::HTML;
    use web::search::RESULT_PAGE;
    &[
        PARSER.role.runs(|_| PARSER.serve()),
        HTML.role.runs(|_| HTML.serve()),
        PDF.role.runs(|_| PDF.serve()),
        RESULT_PAGE.role.runs(|_| RESULT_PAGE.serve()),
    ]
};
