//! A worktree that holds no work, and is switched from commit to commit.

use std::collections::BTreeSet;
use std::path::Path;

use volery_fs::is_cache;

use crate::disk::{SetupRecord, delete};
use crate::git::{fields, path};
use crate::private_dir::PrivateDir;
use crate::scratch_index::is_within;
use crate::{Error, Repo, Tree};

impl Repo {
    /// Gives it the files of `commit`, and deletes all others but the setup's and Cargo's build
    /// folder. Other caches know a file only by its size and its second, and would go stale.
    pub async fn switch(&self, tree: &Tree, commit: &str) -> Result<(), Error> {
        let missing = || Error::Missing(tree.branch.clone());
        let registration = self.registration(&tree.path).await?.ok_or_else(missing)?;
        let record = SetupRecord::read(&tree.path).await?.ok_or_else(missing)?;
        let from_setup: BTreeSet<&Path> = record.from_setup.iter().map(|it| path(it)).collect();
        let index = registration.join("index");
        let inside = || self.git_in(&tree.path).index(&index);
        inside().args(["read-tree", "--reset", "-u", commit]).run().await?;
        let others = inside().args(["ls-files", "-z", "--others", "--directory"]).bytes().await?;
        for other in fields(&others).filter(|it| !is_within(it, &from_setup)) {
            let real: std::path::PathBuf = tree.path.iter().chain(path(other)).collect();
            let holds_setup = from_setup.iter().any(|it| it.starts_with(path(other)));
            if !(holds_setup || real.ends_with("target") && is_cache(&real, true)) {
                delete(&real).await?;
            }
        }
        delete(PrivateDir::of(&tree.path).folder()).await?;
        let _lock = self.lock().await?;
        self.move_branch(tree, Some(&registration), commit).await
    }
}
