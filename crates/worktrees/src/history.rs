//! Commits and trees. Nothing here touches a folder or an index.

use std::collections::BTreeSet;

use crate::git::{fields, name};
use crate::{Error, Repo, Tree};

/// Commits that are on no branch that matters.
#[derive(Default)]
pub struct Missing {
    /// Their work is there in other commits.
    pub rewritten: BTreeSet<String>,
    pub lost: BTreeSet<String>,
}

impl Repo {
    pub(crate) async fn find(&self, revision: &str) -> Result<Option<String>, Error> {
        let commit = format!("{revision}^{{commit}}");
        self.git(["rev-parse", "-q", "--verify", "--end-of-options", &commit]).line_if_any().await
    }

    pub(crate) async fn require(&self, revision: &str) -> Result<String, Error> {
        self.find(revision).await?.ok_or_else(|| Error::Missing(revision.into()))
    }

    pub(crate) async fn require_base(&self, tree: &Tree) -> Result<(), Error> {
        self.find(&tree.base).await?.map(drop).ok_or_else(|| Error::NoBase(tree.base.clone()))
    }

    pub async fn head(&self) -> Result<String, Error> {
        self.find("HEAD").await?.ok_or(Error::NoCommit)
    }

    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool, Error> {
        Ok(self.git(["merge-base", "--is-ancestor", ancestor, commit]).answer().await?.0)
    }

    pub(crate) async fn content_of(&self, commit: &str) -> Result<String, Error> {
        self.git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).line().await
    }

    /// Makes a commit of the tree `content`. If a single parent has that tree already, returns the
    /// parent.
    pub(crate) async fn record(
        &self,
        content: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<String, Error> {
        if let [only] = parents
            && self.content_of(only).await? == content
        {
            return Ok((*only).to_owned());
        }
        let message = format!("{}\n", message.replace('\0', " ").trim());
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.git(["commit-tree", content]).args(parents).input(message.into()).line().await
    }

    /// Merges two commits, given by their ids, or returns the one that contains the other.
    pub(crate) async fn join(
        &self,
        ours: &str,
        theirs: &str,
        message: &str,
        keeps_conflicts: bool,
    ) -> Result<String, Error> {
        match self.git(["merge-base", ours, theirs]).line_if_any().await? {
            Some(shared) if shared == theirs => return Ok(ours.into()),
            Some(shared) if shared == ours => return Ok(theirs.into()),
            _ => {}
        }
        match self.merged_content(ours, theirs).await? {
            (_, Some(files)) if !keeps_conflicts => Err(Error::Conflict { files }),
            (content, _) => self.record(&content, &[ours, theirs], message).await,
        }
    }

    /// The tree that merging two commits gives. If they conflict it has Git's markers, and comes with
    /// the files' names.
    pub(crate) async fn merged_content(
        &self,
        ours: &str,
        theirs: &str,
    ) -> Result<(String, Option<Vec<String>>), Error> {
        let merging =
            self.git(["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"]);
        let (is_clean, output) = merging.args([ours, theirs]).answer().await?;
        let mut output = fields(&output).map(name);
        let content = output.next().ok_or_else(|| Error::Missing(theirs.into()))?;
        Ok((content, (!is_clean).then(|| output.collect())))
    }

    /// `tip`, made to count as newer than `base` if it does not build on that. A merge with it then
    /// brings only what was done since `base`, and not what the user has dropped or rewritten.
    pub async fn in_place_of(&self, tip: &str, base: &str) -> Result<String, Error> {
        match self.contains(tip, base).await? {
            true => Ok(tip.into()),
            false => self.record(&self.content_of(tip).await?, &[tip, base], "Trial").await,
        }
    }

    /// The newest commit of the target that `commit` builds on, or else `commit`.
    pub async fn fork_point_of(&self, commit: &str) -> String {
        let shared = self.git(["merge-base", self.target(), commit]).line().await;
        shared.unwrap_or_else(|_| commit.into())
    }

    /// The messages of the commits that `work` has and none of `known` has, oldest first and without
    /// merges.
    pub async fn messages(&self, work: &str, known: &[&str]) -> Result<Vec<String>, Error> {
        let log = self.git(["rev-list", "--reverse", "--no-merges", "--no-commit-header"]);
        let log = log.args(["--ignore-missing", "--format=%B%x00", work, "--not"]).args(known);
        let log = log.args(["--"]).bytes().await?;
        let messages = fields(&log).map(|message| name(message).trim().to_owned());
        Ok(messages.filter(|message| !message.is_empty()).collect())
    }

    /// Those of `commits` that none of `branches` has.
    async fn outside(
        &self,
        commits: &[&str],
        branches: &[&str],
    ) -> Result<BTreeSet<String>, Error> {
        let list = |prefix: &str, ids: &[&str]| {
            ids.iter().map(|id| format!("{prefix}{id}\n")).collect::<String>()
        };
        let walk = |flags: &[&str], input: String| {
            self.git(["rev-list", "--ignore-missing", "--stdin"])
                .args(flags)
                .input(input.into())
                .line()
        };
        let present = walk(&["--no-walk"], list("", commits)).await?;
        let outside = walk(&[], list("", commits) + &list("^", branches)).await?;
        let [present, outside] = [&present, &outside].map(|it| it.lines().collect::<BTreeSet<_>>());
        let is_outside = |id: &&&str| !present.contains(*id) || outside.contains(*id);
        Ok(commits.iter().filter(is_outside).map(|id| (*id).into()).collect())
    }

    /// Those of `commits` that the target has, and the checkout's branch has not.
    pub async fn unmerged(&self, commits: &[&str]) -> Result<BTreeSet<String>, Error> {
        let elsewhere = self.outside(commits, &[self.target()]).await?;
        Ok(&self.outside(commits, &["HEAD"]).await? - &elsewhere)
    }

    /// Finds those of `commits`, each with its trailer, that neither the target nor the checkout's
    /// branch has. `last` is the commit that had them all.
    pub async fn missing(&self, commits: &[(&str, String)], last: &str) -> Result<Missing, Error> {
        let ids = Vec::from_iter(commits.iter().map(|(id, _)| *id));
        let branches = [self.target(), "HEAD"];
        let outside = self.outside(&ids, &branches).await?;
        let mut lost = outside.clone();
        for branch in branches.into_iter().filter(|_| !outside.is_empty()) {
            let Some(tip) = self.find(branch).await? else { continue };
            // A squash keeps the files, and a rebase keeps the messages.
            if let Ok((merged, _)) = self.merged_content(&tip, last).await
                && merged == self.content_of(&tip).await?
                && !self.contains(&tip, last).await?
            {
                lost.clear();
            }
            let known = Vec::from_iter(outside.iter().map(String::as_str));
            let messages = self.messages(&tip, &known).await?;
            let lines: BTreeSet<_> =
                messages.iter().flat_map(|it| it.lines()).map(str::trim).collect();
            for (id, _) in commits.iter().filter(|(_, trailer)| lines.contains(trailer.as_str())) {
                lost.remove(*id);
            }
        }
        Ok(Missing { rewritten: &outside - &lost, lost })
    }

    /// What the commit changed.
    pub async fn patch_of(&self, commit: &str) -> Result<Vec<u8>, Error> {
        self.patch(&format!("{commit}^"), commit).await
    }

    pub(crate) async fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>, Error> {
        let patch = ["diff-tree", "-p", "--binary", "-M", "--no-ext-diff", "--no-textconv"];
        self.git(patch).args([from, to]).bytes().await
    }

    pub async fn changed_files(&self, from: &str, to: &str) -> Result<Vec<String>, Error> {
        Ok(fields(&self.changed(from, to).await?).map(name).collect())
    }

    /// The paths that differ, as `-z` fields.
    pub(crate) async fn changed(&self, from: &str, to: &str) -> Result<Vec<u8>, Error> {
        self.git(["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]).bytes().await
    }
}
