//! The built-in tools: their definitions, their arguments, and the five that act on the world.
//!
//! Arguments come from a model, so every mistake in them is answered with text that says how to
//! put it right. Policy and approval are decided before [`Action::run`] is called.
//! `docs/tools.md` is the manual.

mod arguments;
mod definitions;
mod desk;
mod files;
mod invocation;
mod secrets;
mod shell;
mod web;

use std::sync::Arc;

use volery_spec::text::one_line;

pub use arguments::BadArguments;
pub use definitions::{Definition, definition};
pub use desk::Desk;
pub use files::{Image, Operation, Patch, Read};
pub use invocation::Invocation;
pub use secrets::Secrets;
pub use shell::Shell;
pub use web::{Fetch, Format};

/// Takes on a sandbox supervisor's or document converter's role, and never returns, if the
/// process was started for one. Must come first in `main`, before any thread starts.
pub fn run_helper_if_asked() {
    volery_sandbox::run_helper_if_asked();
    web::convert::HTML.run_if_asked();
    web::convert::PDF.run_if_asked();
}

/// A call that touches files, processes or the network.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Read(Read),
    /// `file.write` is a patch of one `add`.
    Patch(Patch),
    Shell(Shell),
    Fetch(Fetch),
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
    /// Whether a shell call asks for the network.
    pub fn wants_network(&self) -> bool {
        matches!(self, Self::Shell(Shell { network: true, .. }))
    }

    /// The command, paths or URL on one short line. Approvals need the full arguments instead.
    pub fn summary(&self) -> String {
        let line = |text: &str| one_line(text, 200).replace(char::is_control, "\u{FFFD}");
        match self {
            Self::Read(read) => line(&read.path),
            Self::Patch(patch) => {
                let mut paths: Vec<_> = patch.operations.iter().map(Operation::path).collect();
                paths.dedup();
                line(&paths.join(", "))
            }
            Self::Shell(shell) => line(&shell.command),
            Self::Fetch(fetch) => line(fetch.url.as_str()),
        }
    }

    /// Dropping the future kills a command and abandons a fetch. A patch that has begun completes.
    pub async fn run(self, desk: Arc<Desk>) -> Output {
        let mut image = None;
        let outcome = match self {
            Self::Read(read) => {
                off_thread(&desk, move |desk| read.run(desk)).await.map(|(text, found)| {
                    image = found;
                    text
                })
            }
            Self::Patch(patch) => off_thread(&desk, move |desk| patch.run(desk)).await,
            Self::Shell(shell) => shell.run(&desk).await,
            Self::Fetch(fetch) => Box::pin(fetch.run(&desk)).await,
        };
        let failed = outcome.is_err();
        Output { text: desk.secrets.mask(outcome.unwrap_or_else(|text| text)), failed, image }
    }
}

/// Runs blocking work away from the host's only runtime thread.
async fn off_thread<T: Send + 'static>(
    desk: &Arc<Desk>,
    work: impl FnOnce(&Desk) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let desk = Arc::clone(desk);
    let done = tokio::task::spawn_blocking(move || work(&desk)).await;
    done.map_err(|error| format!("the tool failed: {error}"))?
}
