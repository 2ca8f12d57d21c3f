//! Making a worktree of files that were copied from one.

use std::fs;
use std::path::Path;

use crate::disk::{delete, head_of, is_folder, off_thread};
use crate::private_dir::PrivateDir;
use crate::{Error, Repo, Tree};

/// A branch holds work that the copied files lack, or may lack.
#[derive(Debug)]
pub struct Ahead {
    /// The new branch that has the copied files. `None` if an earlier commit has them.
    pub set_aside: Option<String>,
}

impl Repo {
    /// Comes before [`Self::adopt`]. Files that differ from a branch with work on it may be older
    /// than that work, and committing them would undo it. So the folder gets the branch's files.
    pub async fn catch_up(&self, tree: &Tree, message: &str) -> Result<Option<Ahead>, Error> {
        if self.find(&tree.base).await?.is_none() {
            return Ok(None);
        }
        let Some(newest) = self.newest_work(tree).await? else { return Ok(None) };
        let (work, Some(scratch)) = self.inspect(tree).await? else { return Ok(None) };
        if work.content == self.content_of(&newest).await? {
            return Ok(None);
        }
        let history = self.git(["rev-list", "--format=%T", &newest, "--not", &tree.base, "--"]);
        let mut set_aside = None;
        if !history.line().await?.contains(&work.content)
            && work.content != self.content_of(&tree.base).await?
        {
            let commit = self.record(&work.content, &[&tree.base], message).await?;
            let branch = format!("{}-backup-{:.7}", tree.branch, work.content);
            self.start_branch(&Tree { branch: branch.clone(), ..tree.clone() }, &commit).await?;
            set_aside = Some(branch);
        }
        scratch.git(["read-tree", "--reset", "-u", &newest]).run().await?;
        self.hand_over(tree, &newest, None, &scratch.index()).await?;
        Ok(Some(Ahead { set_aside }))
    }

    /// The branch's tip, or a detached `HEAD` beyond it. `None` if the base has it.
    async fn newest_work(&self, tree: &Tree) -> Result<Option<String>, Error> {
        let mut newest = self.find(&tree.reference()).await?.unwrap_or_else(|| tree.base.clone());
        if let Some(registration) = self.registration(&tree.path).await?
            && let Some(head) = self.find(&head_of(&registration)).await?
            && self.contains(&head, &newest).await?
        {
            newest = head;
        }
        Ok((!self.contains(&tree.base, &newest).await?).then_some(newest))
    }

    /// Registers the folder, unless it is registered, and commits its files to its branch. On an
    /// error they stay, as a plain folder.
    pub async fn adopt(&self, tree: &Tree, message: &str) -> Result<(), Error> {
        if !is_folder(&tree.path) {
            return Ok(());
        }
        match self.registration(&tree.path).await? {
            None => self.register_with_files(tree).await?,
            Some(registration) => {
                let mend = move |top: &Path| PrivateDir::point_away(top, &registration);
                off_thread(&tree.path, mend).await?;
            }
        }
        self.commit_finished(tree, message).await.map(drop)
    }

    async fn register_with_files(&self, tree: &Tree) -> Result<(), Error> {
        // A file leads to the worktree that this was copied from. A folder is a repository.
        let pointer = tree.path.join(".git");
        if is_folder(&pointer) {
            return Err(Error::Occupied(pointer));
        }
        delete(&pointer).await?;
        self.require_base(tree).await?;
        let start = self.newest_work(tree).await?.unwrap_or_else(|| tree.base.clone());
        // Git registers only an empty folder.
        let aside = tree.path.with_added_extension("aside");
        rename(&tree.path, &aside).await?;
        let registered = match self.register(tree, &start).await {
            Ok(_) => rename(&tree.path.join(".git"), &aside.join(".git")).await,
            Err(error) => Err(error),
        };
        delete(&tree.path).await?;
        rename(&aside, &tree.path).await?;
        registered
    }
}

async fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    let to = to.to_owned();
    off_thread(from, |from| fs::rename(from, to)).await
}
