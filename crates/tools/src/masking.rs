//! Keeps the masks up to date with the secret files that an agent's tools can reach, and keeps a
//! mask from being used as if it were the secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_secrets::{MASK, is_secret_file};
use volery_spec::Workspace;
use volery_spec::text::head;

use crate::context::ToolContext;

impl ToolContext {
    /// Whether it lies in the user's checkout or in a mount, where there may be no other copy.
    pub(crate) fn belongs_to_user(&self, real: &Path) -> bool {
        let checkout = (self.kind == Workspace::Project).then_some(&self.workspace);
        let mut folders = self.mounts.iter().map(|mount| &mount.source).chain(checkout);
        folders.any(|folder| holds(folder, real))
    }

    pub(crate) fn has_users_files(&self) -> bool {
        self.kind == Workspace::Project || !self.mounts.is_empty()
    }

    /// Whether it is a secret file that the agent did not make in a folder of its own.
    pub(crate) fn is_users_secret(&self, real: &Path) -> bool {
        let is_in_worktree = || self.kind == Workspace::Worktree && holds(&self.workspace, real);
        (self.belongs_to_user(real) || is_in_worktree()) && is_secret_file(real)
    }

    pub(crate) fn learn_if_secret(&self, real: &Path) {
        if is_secret_file(real) {
            self.secrets.learn_file(real);
        }
    }

    /// The folders whose secret files are masked. A worktree has none of the checkout's secret files,
    /// but may repeat their secrets.
    fn folders_with_secrets(&self) -> impl Iterator<Item = &PathBuf> {
        let checkout = (self.kind == Workspace::Worktree).then_some(&self.project);
        self.mounts.iter().map(|mount| &mount.source).chain([&self.workspace]).chain(checkout)
    }

    /// The files that are known to hold secrets, in the workspace and then in the mounts.
    pub(crate) fn secret_files(&self) -> Vec<PathBuf> {
        let mounts = self.mounts.iter().map(|mount| &mount.source);
        let folders = [&self.workspace].into_iter().chain(mounts);
        folders.flat_map(|folder| self.secrets.files_with_secrets(folder)).collect()
    }

    /// Call it before a tool runs, since the tool may move or delete a secret file.
    pub(crate) fn learn_secrets_quickly(&self) {
        self.folders_with_secrets().for_each(|folder| self.secrets.scan_quickly(folder));
    }

    /// Call it after a program has run, since that may have made a secret file wherever it can write.
    /// A program outside the sandbox can write in the project too.
    pub async fn learn_secrets(self: &Arc<Self>, is_sandboxed: bool) {
        let context = Arc::clone(self);
        let scan = move || {
            let Self { mounts, workspace, project, secrets, .. } = &*context;
            let mounts = mounts.iter().filter(|mount| !mount.readonly).map(|mount| &mount.source);
            let project = (!is_sandboxed && project != workspace).then_some(project);
            let writable: Vec<_> = mounts.chain([workspace]).chain(project).collect();
            let others = context.folders_with_secrets().filter(|it| !writable.contains(it));
            others.for_each(|folder| secrets.scan_quickly(folder));
            writable.iter().for_each(|folder| secrets.scan(folder));
        };
        let _ = tokio::task::spawn_blocking(scan).await;
    }

    /// Masks a result, and notes that the model has seen a mask.
    pub fn masked(&self, text: String) -> String {
        let text = self.secrets.mask(text);
        if self.secrets.has_masked() && text.contains(MASK) {
            self.reads.note_mask();
        }
        text
    }

    /// Whether the model may have been shown a mask. If not, `[secret]` in its arguments is ordinary
    /// text.
    pub(crate) fn may_have_seen_mask(&self) -> bool {
        self.secrets.has_masked() || self.reads.has_seen_mask()
    }

    /// Why a call that changes something must not have these arguments.
    pub fn objection_to_mask(&self, arguments: &str) -> Option<String> {
        (holds_mask(&arguments.replace("\\n", " ")) && self.may_have_seen_mask())
            .then(|| format!("the call did not run. It has {}", self.mask_advice()))
    }

    pub(crate) fn mask_advice(&self) -> String {
        format!(
            "`{MASK}`, which only stands for a secret that is hidden from you. In a file, leave such a \
             line and the one above it as they were shown, and it keeps its secret. To use or copy a \
             secret, have a command read it from its file. To mean those very characters, split them \
             in a command: '[sec''ret]'"
        )
    }
}

/// Whether `real` lies in `folder`. Only `folder` may have symlinks in it.
fn holds(folder: &Path, real: &Path) -> bool {
    real.starts_with(folder) || folder.canonicalize().is_ok_and(|it| real.starts_with(it))
}

/// Whether the text has a mask, other than as an index in code, such as `vault[secret]`.
pub(crate) fn holds_mask(text: &str) -> bool {
    let is_indexed = |c: char| c.is_alphanumeric() || "_])".contains(c);
    text.match_indices(MASK).any(|(at, _)| !head(text, at).ends_with(is_indexed))
}
