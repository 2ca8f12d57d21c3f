//! Commits and trees. Nothing here touches a folder or an index.

use crate::git::{fields, name};
use crate::{Error, Repo, Tree};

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

    pub(crate) async fn head(&self) -> Result<String, Error> {
        self.find("HEAD").await?.ok_or(Error::NoCommit)
    }

    pub(crate) async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool, Error> {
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

    /// Merges two commits, or returns the one that contains the other.
    pub(crate) async fn join(
        &self,
        ours: &str,
        theirs: &str,
        message: &str,
        keeps_conflicts: bool,
    ) -> Result<String, Error> {
        if self.contains(ours, theirs).await? {
            return Ok(ours.into());
        }
        if self.contains(theirs, ours).await? {
            return Ok(theirs.into());
        }
        let merging =
            self.git(["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"]);
        let (is_clean, output) = merging.args([ours, theirs]).answer().await?;
        let mut output = fields(&output).map(name);
        match output.next() {
            Some(content) if is_clean || keeps_conflicts => {
                self.record(&content, &[ours, theirs], message).await
            }
            _ => Err(Error::Conflict { files: output.collect() }),
        }
    }

    /// The paths that differ, as `-z` fields.
    pub(crate) async fn changed(&self, from: &str, to: &str) -> Result<Vec<u8>, Error> {
        self.git(["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]).bytes().await
    }
}
