//! A repository of a fork's own.

use std::path::Path;

use crate::git::Git;
use crate::{Error, Repo};

impl Repo {
    /// Clones the checkout to `folder`, at the commit that it had at this Unix time. The clone has no
    /// files yet, and no remote through which it could change the user's repository.
    pub async fn clone_without_files(&self, folder: &Path, time: i64) -> Result<(), Error> {
        let then = self.find(&format!("HEAD@{{@{time} +0000}}")).await?;
        // A command may write to the clone's objects, so they must not be the user's under another name.
        let clone = [
            "clone",
            "--quiet",
            "--no-checkout",
            "--no-hardlinks",
            "--template=",
            "--origin=origin",
        ];
        Git::discovering(&self.top).args(clone).args([&self.top, folder]).run().await?;
        Git::discovering(folder).args(["remote", "remove", "origin"]).run().await?;
        Git::discovering(folder).args(["reset", "--quiet"]).args(then).run().await
    }
}
