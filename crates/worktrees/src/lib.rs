//! Git worktrees for agents, by way of the `git` program. `docs/guides/worktrees.md` is the user's view.
//!
//! An agent may have written anything in its worktree, so git is never left to find a repository
//! from there: it gets the user's own, with the worktree as a mere folder of files. Every function
//! can be called again after the process was killed in it.
//!
//! Commands in a sandbox use a Git directory of their own instead. `private_dir` has its files,
//! `handover` fills it, `intake` takes commits from it, and [`GitAccess`] shows it to a command.
//!
//! `main` must call `volery_sandbox::run_helper_if_asked`, which setup commands need.

mod access;
mod adopt;
mod checkout;
mod clone;
mod conflicts;
mod create;
mod disk;
mod error;
mod git;
mod habits;
mod handover;
mod history;
mod ignored;
mod intake;
mod merge;
mod private_dir;
mod private_objects;
mod private_refs;
mod scratch;
mod scratch_index;
mod setup;
mod status;
mod work;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use access::{GitAccess, GitPlace};
pub use adopt::Ahead;
pub use disk::delete;
pub use error::Error;
pub use history::Missing;
pub use intake::SideWork;
pub use merge::{Advanced, MergeStyle};
pub use private_dir::holds_private_dir;
pub use status::GitStatus;

use git::{Git, GitOverrides};
use volery_spec::StepFailure;

/// The user's checkout.
#[derive(Debug, Clone)]
pub struct Repo {
    top: PathBuf,
    common_dir: PathBuf,
    /// Differs from `common_dir` if the checkout is itself a linked worktree.
    own_dir: PathBuf,
    settings: Arc<GitOverrides>,
    /// The full name of the branch that work is compared with and lands on, if not the checkout's.
    branch: Option<String>,
    /// The branch that the checkout must be on for work to land there.
    expected: Option<String>,
}

#[derive(Clone)]
pub struct CreateOptions {
    /// Absolute. A hidden file beside it records how it was made.
    pub path: PathBuf,
    pub branch: String,
    /// The commits to start from: the first, with the others merged in. If empty, the checkout's
    /// `HEAD`.
    pub from: Vec<String>,
    /// Conflicts among `from` are left in the files with Git's markers, and are no error.
    pub keeps_conflicts: bool,
    /// Shell commands.
    pub setup: Vec<String>,
    /// The whole environment of `setup`.
    pub env: BTreeMap<String, String>,
    /// Runs after `setup`, and what it makes counts as the setup's too.
    pub confined_setup: Option<Arc<dyn Fn() -> SetupFuture + Send + Sync>>,
}

/// Its error is for the user.
pub type SetupFuture = Pin<Box<dyn Future<Output = Result<(), StepFailure>> + Send>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    pub path: PathBuf,
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub commit: String,
    /// Against the base, or a later commit of the user's that the agent took in. A rename lists both names.
    pub files: Vec<String>,
}

impl Repo {
    /// Opens the checkout that holds `folder`.
    pub async fn open(folder: &Path) -> Result<Self, Error> {
        git::check_version().await?;
        let locate = async |what| {
            let asked =
                Git::discovering(folder).args(["rev-parse", "--path-format=absolute", what]);
            match asked.bytes().await {
                Ok(line) => Ok(git::path(line.strip_suffix(b"\n").unwrap_or(&line)).to_owned()),
                Err(Error::Git { message, .. }) => {
                    Err(Error::NotARepo { folder: folder.into(), message })
                }
                Err(other) => Err(other),
            }
        };
        let (top, common_dir, own_dir) = tokio::try_join!(
            locate("--show-toplevel"),
            locate("--git-common-dir"),
            locate("--git-dir")
        )?;
        let settings = Arc::new(GitOverrides::read(&top).await?);
        Ok(Self { top, common_dir, own_dir, settings, branch: None, expected: None })
    }

    /// Opens the checkout whose top this was. Fails if it has moved, rather than open a repository
    /// above it.
    pub async fn reopen(top: &Path) -> Result<Self, Error> {
        match top.join(".git").exists() {
            true => Self::open(top).await,
            false => Err(Error::Gone(top.into())),
        }
    }

    /// With `branch`, if there is one, as the target in place of the checkout's branch.
    #[must_use]
    pub fn towards(self, branch: Option<&str>) -> Self {
        Self { branch: branch.map(|name| format!("refs/heads/{name}")), ..self }
    }

    #[must_use]
    pub fn expecting(self, checked_out: Option<String>) -> Self {
        Self { expected: checked_out, ..self }
    }

    fn target(&self) -> &str {
        self.branch.as_deref().unwrap_or("HEAD")
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The folder that all the repository's worktrees share.
    pub fn git_dir(&self) -> &Path {
        &self.common_dir
    }

    /// Git in the user's checkout.
    fn git<const N: usize>(&self, args: [&str; N]) -> Git {
        Git::at(&self.own_dir, &self.top, &self.settings).args(args)
    }
}

impl Tree {
    fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }
}
