use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("worktrees need git 2.38 or later on `PATH` ({0}); install it")]
    NoGit(String),
    #[error(
        "a worktree needs a Git checkout, and {} is not in one ({message}); run `git init` and commit",
        folder.display()
    )]
    NotARepo { folder: PathBuf, message: String },
    #[error("the checkout {} has moved or is gone; the work is on its `volery/` branches", .0.display())]
    Gone(PathBuf),
    #[error("the repository has no commit to start from; make one")]
    NoCommit,
    #[error("the repository has no commit or branch `{0}`; was it cleaned up?")]
    Missing(String),
    #[error(
        "the repository lacks the commit {0} that the worktree started from; fetch that commit, \
         and restore the backup again"
    )]
    NoBase(String),
    #[error("`{0}` cannot be the name of a Git branch; choose another name")]
    BadBranch(String),
    #[error("the branch `{0}` is checked out; switch that checkout to another branch")]
    BranchInUse(String),
    #[error("the branch `{0}` is being rebased; finish or abort that")]
    Rebasing(String),
    #[error("the branch `{0}` exists, and holds other work; delete it, or choose another name")]
    BranchTaken(String),
    #[error("{} holds files that are not a worktree's; move them away", .0.display())]
    Occupied(PathBuf),
    #[error("the setup command `{command}` failed {how}; correct `worktree.setup`\n{output}")]
    Setup { command: String, how: String, output: String },
    #[error("{0}")]
    ConfinedSetup(String),
    #[error(
        "`worktree.setup` links {0} to a Python environment outside the worktree, so tests could \
         run your checkout's code instead of the worktree's. Make one there: \
         `python3 -m venv {0} && {0}/bin/pip install -e .`"
    )]
    LinkedVenv(String),
    #[error("the changes conflict in {}; nothing was changed", listed(files))]
    Conflict { files: Vec<String> },
    #[error(
        "merging would overwrite your uncommitted {}; nothing was changed. Commit or move that \
         work first",
        listed(files)
    )]
    Overlap { files: Vec<String> },
    #[error(
        "the work conflicts in {} with commits that the user has made since it began. Only the \
         user can resolve that, with `git merge`",
        listed(files)
    )]
    Overtaken { files: Vec<String> },
    #[error(
        "your checkout is not on a branch, or is in the middle of a merge or rebase; finish that first"
    )]
    NotOnBranch,
    #[error(
        "the agent left a {operation} half done, so `{branch}` has only the commits from before \
         that. To take the files as they stand, commit them in {}",
        folder.display()
    )]
    Unfinished { operation: &'static str, branch: String, folder: PathBuf },
    #[error(
        "the agent went back behind {base:.12}, where it started, so its files would undo that \
         work. They are not committed, and are in {}",
        folder.display()
    )]
    Behind { base: String, folder: PathBuf },
    #[error(
        "your checkout has left the branch `{0}` since you asked for the merge; nothing was changed"
    )]
    Switched(String),
    #[error(
        "`{0}` is already a tag, or another name of a commit; choose another name for the branch"
    )]
    Ambiguous(String),
    /// As when a service manager stops Volery, and all that it has started.
    #[error("`{0}` was ended by a signal")]
    Signalled(String),
    #[error("`git {verb}` failed: {message}")]
    Git { verb: String, message: String },
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |source| Error::Io { path, source }
}

fn listed(files: &[String]) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = files.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match files.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
