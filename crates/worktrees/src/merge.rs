//! Merging work aside, and moving the target to the result.
//!
//! The target is the checkout's branch, unless [`Repo::towards`] has named another.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::disk::read_plain;
use crate::git::{fields, name, path};
use crate::scratch_index::is_within;
use crate::{Error, Repo};

const UNFINISHED: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// The commit that takes work in.
#[derive(Clone, Copy)]
pub enum MergeStyle<'a> {
    /// Keeps the work's own commits, and makes a merge commit with this message if it must.
    Merge(&'a str),
    /// One commit, of what was done since `base`.
    Squash { base: &'a str, message: &'a str },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advanced {
    Done,
    /// The target no longer stands where the merge began.
    Overtaken,
}

impl Repo {
    /// Where the target stands, or `None` if its branch does not exist yet.
    pub async fn tip(&self) -> Result<Option<String>, Error> {
        self.find(self.target()).await
    }

    /// The checkout's branch, if it is on one.
    pub async fn checked_out(&self) -> Result<Option<String>, Error> {
        let full = self.git(["symbolic-ref", "-q", "HEAD"]).line_if_any().await?;
        Ok(full.and_then(|it| it.strip_prefix("refs/heads/").map(Into::into)))
    }

    /// Fails unless the target can be moved.
    pub async fn check_target(&self) -> Result<(), Error> {
        let Some(branch) = self.target().strip_prefix("refs/heads/") else {
            let is_busy = UNFINISHED.iter().any(|state| self.own_dir.join(state).exists());
            let now = self.checked_out().await?.filter(|_| !is_busy).ok_or(Error::NotOnBranch)?;
            let left = self.expected.clone().filter(|expected| *expected != now);
            return left.map_or(Ok(()), |branch| Err(Error::Switched(branch)));
        };
        self.check_name(branch).await?;
        if self.is_target_being_rebased() {
            return Err(Error::Rebasing(branch.into()));
        }
        let _lock = self.lock().await?;
        self.check_unused(branch).await
    }

    /// Fails if a new branch of this name could be taken for something else, such as a tag.
    pub async fn check_unambiguous(&self, branch: &str) -> Result<(), Error> {
        let is_new = self.find(&format!("refs/heads/{branch}")).await?.is_none();
        match is_new && (branch.starts_with("refs/") || self.find(branch).await?.is_some()) {
            true => Err(Error::Ambiguous(branch.into())),
            false => Ok(()),
        }
    }

    /// A rebase detaches `HEAD`, so `git worktree list` does not name its branch.
    fn is_target_being_rebased(&self) -> bool {
        let linked =
            fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten().flatten();
        linked.map(|entry| entry.path()).chain([self.common_dir.clone()]).any(|folder| {
            let names = ["rebase-merge/head-name", "rebase-apply/head-name"];
            let mut names = names.iter().filter_map(|file| read_plain(&folder.join(file)));
            names.any(|name| name.trim_ascii_end() == self.target().as_bytes())
        })
    }

    /// A commit on top of `tip` that has `work`, or `None` if `tip` has all of it. Nothing refers to
    /// the commit.
    pub async fn stack(
        &self,
        tip: &str,
        work: &str,
        style: MergeStyle<'_>,
    ) -> Result<Option<String>, Error> {
        let commit = match style {
            MergeStyle::Merge(message) => self.join(tip, work, message, false).await?,
            MergeStyle::Squash { base, message } => {
                match self.merged_content(&self.in_place_of(tip, base).await?, work).await? {
                    (content, None) => self.record(&content, &[tip], message).await?,
                    (_, Some(files)) => return Err(Error::Conflict { files }),
                }
            }
        };
        Ok((commit != tip).then_some(commit))
    }

    /// The files in which the two commits conflict.
    pub async fn conflicts(&self, ours: &str, theirs: &str) -> Result<Option<Vec<String>>, Error> {
        Ok(self.merged_content(ours, theirs).await?.1)
    }

    /// Moves the target from one commit to another, or makes its branch there. After an error the
    /// target is as it was, and so are the checkout's index and files.
    pub async fn advance(&self, from: &str, to: &str) -> Result<Advanced, Error> {
        // A killed process's Git may still be at it.
        drop(self.lock().await?);
        let tip = self.tip().await?;
        match &tip {
            Some(tip) if tip == to => return Ok(Advanced::Done),
            Some(tip) if tip != from && self.contains(tip, to).await? => return Ok(Advanced::Done),
            Some(tip) if tip != from => return Ok(Advanced::Overtaken),
            _ => self.check_target().await?,
        }
        let lock = self.lock().await?;
        let moving = if self.branch.is_some() {
            let moving = self.git(["update-ref", "--no-deref", "-m", "volery: land checked work"]);
            moving.args([self.target(), to, tip.as_deref().unwrap_or_default()])
        } else {
            let files = self.in_the_way(&self.changed(from, to).await?).await?;
            if !files.is_empty() {
                return Err(Error::Overlap { files });
            }
            // Spelled out, since the user's configuration can change each default.
            let exactly = ["--no-squash", "--no-autostash", "--no-verify-signatures", "--no-stat"];
            self.git(["merge", "-q", "--ff-only", "--no-overwrite-ignore"]).args(exactly).args([to])
        };
        match moving.holding(&lock)?.uninterrupted().run().await {
            Err(Error::Git { .. }) if self.tip().await? != tip => Ok(Advanced::Overtaken),
            moved => moved.map(|()| Advanced::Done),
        }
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
