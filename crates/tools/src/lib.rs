//! The built-in tools: their definitions, their arguments, and those that act on the world.
//!
//! Arguments come from a model, so every mistake in them is answered with text that says how to
//! put it right. Policy and approval are decided before [`Action::run`] is called.
//! `docs/reference/tools.md` is the manual.

mod agenda;
mod arguments;
mod context;
mod definitions;
mod files;
mod invocation;
mod masking;
mod overflow;
mod search;
mod shell;
mod todos;
mod touches;
mod web;

use std::sync::Arc;

use volery_sandbox::Isolation;
use volery_spec::Tool;
use volery_spec::text::one_line;

pub use arguments::BadArguments;
pub use context::ToolContext;
pub use definitions::{Definition, definition};
pub use files::{Image, Operation, Patch, Read, Reads, diff};
pub use invocation::Invocation;
pub use overflow::bounded;
pub use search::{Glob, Grep, GrepMode};
pub use shell::Shell;
pub use todos::{Todo, TodoStatus, Todos};
pub use volery_secrets::{MASK, Secrets};
pub use web::{Fetch, Format, Request, Search, SearchSource};

/// Takes on a sandbox supervisor's or a parser's role, and never returns, if the
/// process was started for one. Must come first in `main`, before any thread starts.
pub fn run_helper_if_asked() {
    volery_sandbox::run_helper_if_asked();
    shell::syntax::PARSER.run_if_asked();
    web::convert::HTML.run_if_asked();
    web::convert::PDF.run_if_asked();
    web::search::RESULT_PAGE.run_if_asked();
}

/// A call that needs nothing but a [`ToolContext`].
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Read(Read),
    /// `file.write` is a patch of one `add`.
    Patch(Patch),
    Shell(Shell),
    Fetch(Fetch),
    /// `ls` is a read that takes only folders.
    List(Read),
    Glob(Glob),
    Grep(Grep),
    Todos(Todos),
    Request(Request),
    Search(Search),
}

/// All that the model learns of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub text: String,
    /// The tool could not do its job. A non-zero exit or an HTTP error status is not a failure.
    pub failed: bool,
    pub image: Option<Image>,
}

/// Either side is text for the model.
type Outcome = Result<String, String>;

impl Action {
    /// For a write or patch, the diff of what would change if it ran now. `None` for other calls,
    /// for one that would fail, and for one that is too large to show.
    pub fn preview(&self, context: &ToolContext) -> Option<String> {
        if let Self::Patch(patch) = self { patch.preview(context) } else { None }
    }

    /// Whether a shell call asks for the network.
    pub fn wants_network(&self) -> bool {
        matches!(self, Self::Shell(Shell { network: true, .. }))
    }

    /// The command, paths or URL on one short line. Approvals need the full arguments instead.
    pub fn summary(&self) -> String {
        let line = |text: &str| one_line(text, 200).replace(char::is_control, "\u{FFFD}");
        match self {
            Self::Read(read) | Self::List(read) => line(&read.path),
            Self::Patch(patch) => {
                let mut paths: Vec<_> = patch.operations.iter().map(Operation::path).collect();
                paths.dedup();
                line(&paths.join(", "))
            }
            Self::Shell(shell) => line(&shell.command),
            Self::Fetch(fetch) => line(fetch.url.as_str()),
            Self::Glob(Glob { pattern, path, .. }) | Self::Grep(Grep { pattern, path, .. }) => {
                line(&if path == "." { pattern.clone() } else { format!("{pattern} in {path}") })
            }
            Self::Todos(todos) => line(&todos.progress()),
            Self::Request(request) => line(&request.url),
            Self::Search(search) => line(&search.query),
        }
    }

    /// Dropping the future kills a command and abandons a fetch. A patch that has begun completes.
    pub async fn run(self, context: Arc<ToolContext>) -> Output {
        let mut image = None;
        let outcome = match self {
            Self::Read(read) => {
                let done =
                    off_thread(&context, move |context| read.run(context, Tool::FileRead)).await;
                done.map(|(text, found)| {
                    image = found;
                    text
                })
            }
            Self::List(list) => {
                off_thread(&context, move |context| Ok(list.run(context, Tool::Ls)?.0)).await
            }
            Self::Glob(glob) => off_thread(&context, move |context| glob.run(context)).await,
            Self::Grep(grep) => off_thread(&context, move |context| grep.run(context)).await,
            Self::Todos(todos) => Ok(todos.to_string()),
            Self::Request(request) => Box::pin(request.run(&context)).await,
            Self::Search(search) => Box::pin(search.run(&context)).await,
            Self::Patch(patch) => off_thread(&context, move |context| patch.run(context)).await,
            Self::Shell(shell) => {
                let outcome = shell.run(&context).await;
                context.learn_secrets(context.sandbox.isolation() != Isolation::None).await;
                outcome
            }
            Self::Fetch(fetch) => Box::pin(fetch.run(&context)).await,
        };
        let failed = outcome.is_err();
        Output { text: context.masked(outcome.unwrap_or_else(|text| text)), failed, image }
    }
}

/// Runs blocking work away from the host's only runtime thread.
async fn off_thread<T: Send + 'static>(
    context: &Arc<ToolContext>,
    work: impl FnOnce(&ToolContext) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let context = Arc::clone(context);
    let done = tokio::task::spawn_blocking(move || {
        context.learn_secrets_quickly();
        work(&context)
    });
    let done = done.await;
    done.map_err(|error| format!("the tool failed: {error}"))?
}
