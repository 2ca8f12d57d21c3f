//! The journal's record of a worktree, in the terms of Git.

use volery_core::Worktree;
use volery_worktrees::Tree;

pub fn git_tree(tree: &Worktree) -> Tree {
    Tree { path: tree.path.clone(), branch: tree.branch.clone(), base: tree.base.clone() }
}
