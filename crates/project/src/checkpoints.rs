//! Where a project's checkpoints are, and which folder each workspace's name means.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_checkpoints::{Checkpointer, History, Store};
use volery_core::EventKind;
use volery_spec::Spec;
use volery_store::Window;

use crate::{Error, ProjectDir, View};

/// The store's folder in a project's state.
pub const CHECKPOINTS: &str = "checkpoints";
/// The checkout's name in the journal, and the folder of a fork's own copy of it.
pub const CHECKOUT: &str = "checkout";
/// It lies among the projects' folders, which no agent can read and no backup has.
const KEY: &str = ".checkpoint-key";

impl ProjectDir {
    pub fn checkpoints(&self) -> Arc<Store> {
        Store::new(self.path().join(CHECKPOINTS), self.home().projects_folder().join(KEY)).into()
    }

    /// The folder that `workspace: project` means. `root` is that of the configuration.
    pub fn checkout(&self, spec: &Spec, root: &Path) -> PathBuf {
        let own = self.path().join(CHECKOUT).canonicalize();
        own.unwrap_or_else(|_| spec.project_root.as_deref().unwrap_or(root).into())
    }

    /// The journal's name for the workspace that holds `folder`.
    pub fn workspace_name(&self, folder: &Path, checkout: &Path) -> PathBuf {
        let real = || folder.strip_prefix(self.path().canonicalize().ok()?).ok();
        match folder.strip_prefix(self.path()).ok().or_else(real) {
            Some(own) if !own.starts_with(CHECKOUT) => own.into(),
            _ if folder.starts_with(checkout) => CHECKOUT.into(),
            _ => folder.into(),
        }
    }

    pub fn workspace(&self, store: &Arc<Store>, name: &Path, checkout: &Path) -> Checkpointer {
        let root =
            if name == Path::new(CHECKOUT) { checkout.into() } else { self.path().join(name) };
        Checkpointer::new(store.clone(), name.into(), root, self.home().private_folders())
    }
}

impl View {
    /// By the workspaces' names.
    pub fn checkpoints(&self) -> Result<BTreeMap<PathBuf, History>, Error> {
        let all = Window::After { cursor: 0, limit: u64::MAX };
        let records = self.journal.events_of_type("workspace.checkpoint", None, all)?;
        Ok(History::of(records.into_iter().filter_map(|record| match record.kind {
            EventKind::Checkpoint(checkpoint) => Some((record.seq, checkpoint)),
            _ => None,
        }))?)
    }
}
