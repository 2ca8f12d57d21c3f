//! Runs a program in a terminal pane that outlives this process. `docs/guides/panes.md` is the
//! user's view.
//!
//! The multiplexer runs this same executable, as the pane's *proxy*, so `main` must have
//! [`HELPER_ROLES`]. The proxy gets the program over a socket, runs it on a terminal of its
//! own, and does all the recording, reading and typing. A back end only opens, ends and attaches.

mod backend;
mod dialog;
mod folder;
mod helper;
mod pane;
mod proxy;
mod screen;
mod watch;
mod wire;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use volery_spec::{Multiplexer, PaneBackend};

pub use folder::{PROXY_PID_FILE, runtime_folder};
pub use pane::Pane;
pub use watch::PaneWatcher;

/// The roles in which this executable runs inside a pane.
pub const HELPER_ROLES: &[volery_sandbox::HelperRole] = &[
    proxy::ROLE.runs(|args| helper::exit_code(proxy::run(args))),
    helper::ON_TERMINAL.runs(|args| helper::exit_code(helper::run_on_terminal(args))),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChosenBackend {
    pub backend: PaneBackend,
    pub program: PathBuf,
    /// The wanted back end is missing, and this is tmux.
    pub fell_back: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PaneState {
    NotStarted,
    Running,
    /// `None` if the pane was closed or lost. A signal counts as 128 plus its number.
    Exited(Option<i32>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum PaneEvent {
    /// The program waits for a person, at this text.
    Dialog(String),
    NoDialog,
    /// No dialog, and nothing has been drawn for a minute. `NoDialog` follows when something is.
    Still,
    Exited(Option<i32>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SendError {
    #[error("the pane is at a dialog; attach and answer it first")]
    AtDialog,
    #[error("the pane did not take the text: {0}")]
    NoProof(String),
    #[error("the pane's program is not running")]
    Gone,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{}` is not on `PATH`; install it, or change `multiplexer.backend`", .0.name())]
    Missing(PaneBackend),
    #[error("{} could not open a pane: {said}", backend.name())]
    Backend { backend: PaneBackend, said: String },
    #[error("cannot run `{program}` in a pane: {reason}")]
    Program { program: String, reason: String },
    #[error("the pane's program has already ended")]
    Ended,
    #[error("the pane does not answer: {0}")]
    Unreachable(io::Error),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |source| Error::Io { path, source }
}

/// Finds the wanted back end on `path`, or else tmux unless `strict`.
pub fn choose(wanted: Multiplexer, path: &OsStr) -> Result<ChosenBackend, Error> {
    let choice = |backend: PaneBackend| {
        let program = volery_sandbox::find_program(backend.name(), path)?;
        Some(ChosenBackend { backend, program, fell_back: backend != wanted.backend })
    };
    choice(wanted.backend)
        .or_else(|| choice(PaneBackend::Tmux).filter(|_| !wanted.strict))
        .ok_or(Error::Missing(wanted.backend))
}
