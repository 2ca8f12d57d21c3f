//! Where an agent works.

use std::path::{Path, PathBuf};

use volery_core::Worktree;
use volery_project::git_tree;
use volery_spec::Workspace;
use volery_worktrees::{GitAccess, GitPlace};

pub(crate) struct AgentFolders {
    pub kind: Workspace,
    pub workspace: PathBuf,
    /// Holds the `HOME` of its commands, and the files of its CLI.
    pub folder: PathBuf,
    /// More folders to read, such as the Git directory of a copy of the checkout.
    pub readable: Vec<PathBuf>,
    pub tree: Option<Worktree>,
}

impl AgentFolders {
    pub fn in_checkout(cwd: &Path, folder: PathBuf) -> Self {
        Self {
            kind: Workspace::Project,
            workspace: cwd.into(),
            folder,
            readable: Vec::new(),
            tree: None,
        }
    }

    /// `cwd` is the same place in the checkout.
    pub fn in_worktree(tree: &Worktree, cwd: &Path, folder: PathBuf) -> Self {
        let within = cwd.strip_prefix(&tree.checkout).unwrap_or(Path::new(""));
        // A commit may have made the folder a symlink, which must not move the workspace.
        let is_real = |path: &PathBuf| {
            let top = tree.path.canonicalize();
            path.canonicalize().is_ok_and(|real| top.is_ok_and(|top| real == top.join(within)))
        };
        let inner = Some(tree.path.iter().chain(within).collect()).filter(is_real);
        let workspace = inner.unwrap_or(tree.path.clone());
        let readable = Vec::new();
        Self { kind: Workspace::Worktree, workspace, folder, readable, tree: Some(tree.clone()) }
    }

    pub fn git_access(&self) -> GitAccess {
        let place = match &self.tree {
            Some(tree) => {
                GitPlace::Worktree { checkout: tree.checkout.clone(), tree: git_tree(tree) }
            }
            None if self.kind == Workspace::Project => GitPlace::Checkout(self.workspace.clone()),
            None => GitPlace::Elsewhere,
        };
        GitAccess::new(place, self.folder.join(GitAccess::FOLDER))
    }
}
