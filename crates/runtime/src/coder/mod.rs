//! The coding CLIs' side of an activation.

use std::path::{Path, PathBuf};

use volery_spec::{AgentKind, Spec, TaskId};

use crate::ProjectDir;

/// The program of a coding CLI, or what to install.
pub fn locate(spec: &Spec, kind: &AgentKind, root: &Path) -> Result<PathBuf, String> {
    let _ = (spec, root);
    Ok(kind.as_str().into())
}

pub(crate) fn plan_pane(_: &Spec, _: &ProjectDir, _: &TaskId) -> Result<serde_json::Value, String> {
    Err("panes are not wired up".into())
}
