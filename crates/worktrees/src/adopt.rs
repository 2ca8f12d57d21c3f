//! Making a worktree of files that were copied from one.

use std::fs;
use std::path::Path;

use crate::disk::{delete, is_folder, off_thread};
use crate::{Error, Repo, Tree};

impl Repo {
    /// Registers the folder, unless it is registered, and commits its files to its branch. On an
    /// error they stay, as a plain folder.
    pub async fn adopt(&self, tree: &Tree, message: &str) -> Result<(), Error> {
        if !is_folder(&tree.path) || self.registration(&tree.path).await?.is_some() {
            return Ok(());
        }
        // It leads to the worktree that the files were copied from.
        delete(&tree.path.join(".git")).await?;
        self.require(&tree.base).await?;
        // Git registers only an empty folder.
        let aside = tree.path.with_added_extension("aside");
        rename(&tree.path, &aside).await?;
        let registered = match self.register(tree, &tree.base).await {
            Ok(_) => rename(&tree.path.join(".git"), &aside.join(".git")).await,
            Err(error) => Err(error),
        };
        delete(&tree.path).await?;
        rename(&aside, &tree.path).await?;
        registered?;
        self.commit(tree, message).await.map(drop)
    }
}

async fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    let to = to.to_owned();
    off_thread(from, |from| fs::rename(from, to)).await
}
