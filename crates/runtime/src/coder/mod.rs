//! The coding CLIs' side of an activation: what one is started with, and what its news means.

mod actions;
mod launch;
mod pane;
mod paths;
mod recap;
mod settings;
mod turn;
mod turns;

use std::path::{Path, PathBuf};

use volery_spec::{AgentKind, Spec};

pub(crate) use self::launch::Launcher;
pub(crate) use self::pane::plan_pane;
pub(crate) use self::settings::PROTECTED as CLI_SETTINGS;
pub(crate) use self::turns::{TurnEvent, Turns};

/// The program of a coding CLI, or what to install.
pub fn locate(spec: &Spec, kind: &AgentKind, root: &Path) -> Result<PathBuf, String> {
    volery_coders::locate(
        kind,
        &spec.adapter(kind),
        &std::env::var_os("PATH").unwrap_or_default(),
        root,
    )
}
