//! Bringing a worktree's work into the user's checkout.

use std::collections::BTreeSet;
use std::path::Path;

use crate::git::{fields, name, path};
use crate::scratch_index::is_within;
use crate::{Error, Merged, Repo, Tree};

const UNFINISHED: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

impl Repo {
    /// Commits the worktree, and merges it into the checked-out branch. The merge is worked out
    /// aside, so after an error the checkout, its index and its `HEAD` are as they were.
    pub async fn merge(&self, tree: &Tree, message: &str) -> Result<Merged, Error> {
        let theirs = self.commit(tree, message).await?.commit;
        let lock = self.lock().await?;
        let head = self.head().await?;
        let commit = self.join(&head, &theirs, message, false).await?;
        if commit == head {
            return Ok(Merged::Already);
        }
        let is_on_branch = self.git(["symbolic-ref", "-q", "HEAD"]).answer().await?.0;
        if !is_on_branch || UNFINISHED.iter().any(|state| self.own_dir.join(state).exists()) {
            return Err(Error::NotOnBranch);
        }
        let files = self.in_the_way(&self.changed(&head, &commit).await?).await?;
        if !files.is_empty() {
            return Err(Error::Overlap { files });
        }
        // Spelled out, since the user's configuration can change each default.
        let exactly = ["--no-squash", "--no-autostash", "--no-verify-signatures", "--no-stat"];
        let forward = self.git(["merge", "-q", "--ff-only", "--no-overwrite-ignore"]);
        forward.holding(&lock)?.uninterrupted().args(exactly).args([&commit]).run().await?;
        Ok(Merged::Into { commit })
    }

    /// The user's uncommitted, untracked and ignored files that writing `changed` would destroy.
    async fn in_the_way(&self, changed: &[u8]) -> Result<Vec<String>, Error> {
        let status = self.git(["status", "--porcelain", "-z", "--no-renames", "-uall"]);
        let status =
            status.args(["--ignored=matching", "--ignore-submodules=dirty"]).bytes().await?;
        let dirty: Vec<_> = fields(&status).filter_map(|entry| entry.get(3..)).collect();
        let (folders, files): (Vec<&[u8]>, Vec<_>) =
            dirty.iter().partition(|it| it.ends_with(b"/"));
        let [folders, files, written] = [folders, files, fields(changed).collect()]
            .map(|names| names.into_iter().map(path).collect::<BTreeSet<&Path>>());

        let replaced = dirty.iter().copied().filter(|entry| is_within(entry, &written));
        let blocked = fields(changed).filter(|file| {
            is_within(file, &files)
                || is_within(file, &folders) && self.top.join(path(file)).symlink_metadata().is_ok()
        });
        Ok(replaced.chain(blocked).map(name).collect::<BTreeSet<_>>().into_iter().collect())
    }
}
