//! The state of Git where an agent works, in short.

use std::path::Path;

use crate::checkout::top_of;
use crate::git::{Git, fields, name};
use crate::{Error, GitPlace};

const COMMITS: &str = "-3";

#[derive(Debug)]
pub struct GitStatus {
    /// The branch, and how it stands to its upstream.
    pub branch: String,
    /// Git's two letters and the path from the top, for each change in the workspace. `None` in a
    /// worktree, whose index only its commands can see.
    pub changes: Option<Vec<(String, String)>>,
    /// The checkout's latest commits, or those that the worktree started from.
    pub commits: Vec<String>,
}

impl GitPlace {
    /// The top of the checkout or worktree, if there is one.
    pub fn top(&self) -> Option<&Path> {
        match self {
            Self::Elsewhere => None,
            Self::Checkout(workspace) => top_of(workspace),
            Self::Worktree { tree, .. } => Some(&tree.path),
        }
    }

    pub async fn status(&self) -> Result<Option<GitStatus>, Error> {
        Ok(match self {
            Self::Elsewhere => None,
            Self::Checkout(workspace) => {
                let (listing, commits) = tokio::join!(changes(workspace), log(workspace, "HEAD"));
                let listing = listing?;
                let mut lines = fields(&listing).map(name);
                let branch = lines.next().unwrap_or_default().trim_start_matches("## ").into();
                let change = |line: String| {
                    line.split_at_checked(3).map(|(how, path)| (how.into(), path.into()))
                };
                let changes = Some(lines.filter_map(change).collect());
                Some(GitStatus { branch, changes, commits })
            }
            Self::Worktree { checkout, tree } => Some(GitStatus {
                branch: tree.branch.clone(),
                changes: None,
                commits: log(checkout, &tree.base).await,
            }),
        })
    }
}

/// Git runs outside the sandbox here, so it must start no program: an agent may have changed a
/// filter's script, or the settings of a submodule.
async fn changes(workspace: &Path) -> Result<Vec<u8>, Error> {
    let filters = ["config", "-z", "--name-only", "--get-regexp", r"^filter\."];
    let (_, keys) = reading(workspace).args(filters).answer().await?;
    let status = ["status", "--porcelain", "-z", "--branch", "--no-renames"];
    let git = reading(workspace).emptying(fields(&keys));
    git.args(status).args(["--ignore-submodules=all", "--", "."]).bytes().await
}

/// A branch with no commit has no log.
async fn log(folder: &Path, from: &str) -> Vec<String> {
    let log = ["log", COMMITS, "--no-show-signature", "--format=%h %s", from, "--"];
    reading(folder).args(log).line().await.unwrap_or_default().lines().map(Into::into).collect()
}

/// A partial clone would otherwise fetch what it lacks.
fn reading(folder: &Path) -> Git {
    Git::discovering(folder).offline()
}
