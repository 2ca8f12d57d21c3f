//! The journal's record of a worktree, in the terms of Git.

use volery_core::Worktree;
use volery_worktrees::{Error, Repo, Tree};

pub fn git_tree(tree: &Worktree) -> Tree {
    Tree { path: tree.path.clone(), branch: tree.branch.clone(), base: tree.base.clone() }
}

/// The repository, with the branch that the worktree's work is compared with.
pub async fn repo_of(tree: &Worktree) -> Result<Repo, Error> {
    Ok(Repo::reopen(&tree.checkout).await?.towards(tree.upstream.as_deref()))
}
