//! Making and removing a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use crate::conflicts::merge_note;
use crate::disk::{
    SetupRecord, building_lock, delete, head_of, is_folder, lock_building, off_thread,
};
use crate::git::{Git, fields};
use crate::private_dir::PrivateDir;
use crate::{CreateOptions, Error, Repo, Tree, setup};

impl Repo {
    /// Checks out the checkout's `HEAD`, runs the setup there, and only then moves to `plan.from`,
    /// so that the setup runs no code of an agent's. A failure leaves nothing behind.
    ///
    /// A finished worktree is returned as it is, and a half-made one is made again. A branch that
    /// has work on it is checked out, never reset.
    pub async fn create(&self, plan: CreateOptions) -> Result<Tree, Error> {
        match self.create_once(plan.clone()).await {
            // Try once more. If the signal was meant for Volery too, it ends first, and its next
            // start does the work.
            Err(Error::Signalled(_)) => self.create_once(plan).await,
            outcome => outcome,
        }
    }

    async fn create_once(&self, plan: CreateOptions) -> Result<Tree, Error> {
        let earlier = SetupRecord::read(&plan.path).await?.map(|setup_record| setup_record.base);
        let tree_from = |base| Tree { path: plan.path.clone(), branch: plan.branch.clone(), base };
        let reference = tree_from(String::new()).reference();
        self.check_name(&plan.branch).await?;
        if let Some(base) = earlier.clone().filter(|_| !is_folder(&plan.path)) {
            // The folder is gone, but the agent's own commits may be left.
            match self.commit_finished(&tree_from(base), "Keep the work of a deleted folder").await
            {
                Ok(_) | Err(Error::Missing(_) | Error::NoBase(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let tip = self.find(&reference).await?;
        if let Some(base) = earlier.clone().filter(|_| is_folder(&plan.path)) {
            let tree = tree_from(base);
            if tip.is_none() {
                self.commit_finished(&tree, "Keep the work of a deleted branch").await?;
            }
            return Ok(tree);
        }

        let head = self.head().await?;
        let (base, start) = match (earlier, tip) {
            (Some(base), Some(tip)) => (base, tip),
            (_, tip) => {
                let wanted = self.join_all(&plan.from, plan.keeps_conflicts).await?;
                let wanted = wanted.unwrap_or_else(|| head.clone());
                match tip {
                    Some(tip) if !self.contains(&wanted, &tip).await? => {
                        (self.git(["merge-base", &wanted, &tip]).line().await?, tip)
                    }
                    _ => (wanted.clone(), wanted),
                }
            }
        };
        // A killed process's `git worktree add` may still be registering it.
        drop(self.lock().await?);
        let has_files = fs::read_dir(&plan.path).is_ok_and(|mut files| files.next().is_some());
        if has_files && self.registration(&plan.path).await?.is_none() {
            return Err(Error::Occupied(plan.path));
        }
        let tree = tree_from(base);
        self.clear(&tree.path).await?;
        let built = self.build(&plan, &tree, &head, &start).await;
        if built.is_err() {
            self.clear(&tree.path).await?;
        }
        built.map(|()| tree)
    }

    /// Moves a scratch worktree's branch back to the checkout's `HEAD` and keeps its files, so that
    /// `git diff` there shows the work.
    pub async fn uncommit(&self, tree: &Tree) -> Result<(), Error> {
        let missing = || Error::Missing(tree.branch.clone());
        let (head, registration) =
            (self.head().await?, self.registration(&tree.path).await?.ok_or_else(missing)?);
        self.git_in(&tree.path)
            .index(&registration.join("index"))
            .args(["read-tree", &head])
            .run()
            .await?;
        let _lock = self.lock().await?;
        self.move_branch(tree, Some(&registration), &head).await
    }

    /// Removes the folder and the branch, whatever they hold.
    pub async fn remove(&self, tree: &Tree) -> Result<(), Error> {
        self.clear(&tree.path).await?;
        delete(&merge_note(tree)).await?;
        let _lock = self.lock().await?;
        self.check_unused(&tree.branch).await?;
        delete(&self.branch_lock(tree)).await?;
        self.git(["update-ref", "--no-deref", "-d", &tree.reference()]).run().await
    }

    /// Merges commits aside. `None` if there are none.
    pub async fn join_all(
        &self,
        revisions: &[String],
        keeps_conflicts: bool,
    ) -> Result<Option<String>, Error> {
        let mut commits = Vec::new();
        for revision in revisions {
            commits.push(self.require(revision).await?);
        }
        // Two that conflict may both be part of a third, which has resolved that.
        if commits.len() > 1 {
            let newest = self.git(["merge-base", "--independent"]).args(&commits).line().await?;
            commits.retain(|commit| newest.contains(commit));
        }
        let mut joined: Option<String> = None;
        for commit in commits {
            joined = Some(match joined {
                Some(ours) => {
                    self.join(&ours, &commit, &format!("Merge {commit}"), keeps_conflicts).await?
                }
                None => commit,
            });
        }
        Ok(joined)
    }

    async fn build(
        &self,
        plan: &CreateOptions,
        tree: &Tree,
        head: &str,
        start: &str,
    ) -> Result<(), Error> {
        let registration = self.register(tree, head).await?;
        let index = registration.join("index");
        let inside = || self.git_in(&tree.path).index(&index);
        let check_out = async |commit: &str| {
            let git = inside().holding(&lock_building(&tree.path).await?)?;
            git.args(["read-tree", "--reset", "-u", commit]).run().await
        };
        check_out(head).await?;
        for command in &plan.setup {
            setup::run(command, plan).await?;
        }
        if let Some(run) = &plan.confined_setup {
            run().await.map_err(|why| Error::ConfinedSetup(why.into()))?;
        }
        let others = ["ls-files", "-z", "--others", "--directory", "--no-empty-directory"];
        let from_setup = fields(&inside().args(others).bytes().await?).map(Vec::from).collect();
        check_out(start).await?;
        self.hand_over(tree, start, None, &index).await?;
        delete(&building_lock(&tree.path)).await?;

        let _lock = self.lock().await?;
        self.git(["update-ref", "--no-deref", &head_of(&registration), start]).run().await?;
        // This is written before the branch moves. A later call would take a branch without it for
        // an agent's work.
        SetupRecord { base: tree.base.clone(), from_setup }.write(&tree.path).await?;
        self.move_branch(tree, Some(&registration), start).await
    }

    pub(crate) async fn register(&self, tree: &Tree, commit: &str) -> Result<PathBuf, Error> {
        off_thread(&tree.path, |folder| fs::create_dir_all(folder)).await?;
        let lock = self.lock().await?;
        self.check_unused(&tree.branch).await?;
        let adding = Git::at(&self.own_dir, &self.top, &self.settings).dense();
        let adding = adding.holding(&lock)?.uninterrupted();
        let adding = adding.args(["worktree", "add", "-q", "--detach", "--no-checkout", "--"]);
        adding.args([&tree.path]).args([commit]).run().await?;
        self.registration(&tree.path).await?.ok_or_else(|| Error::Occupied(tree.path.clone()))
    }

    /// The setup record is deleted first, so that a half-removed folder is never taken for an
    /// agent's work.
    async fn clear(&self, folder: &Path) -> Result<(), Error> {
        delete(&SetupRecord::file(folder)).await?;
        if building_lock(folder).exists() {
            let _alone = lock_building(folder).await?;
            delete(&building_lock(folder)).await?;
        }
        delete(folder).await?;
        delete(PrivateDir::of(folder).folder()).await?;
        let _lock = self.lock().await?;
        while let Some(registration) = self.registration(folder).await? {
            delete(&registration).await?;
        }
        Ok(())
    }

    pub async fn check_name(&self, branch: &str) -> Result<(), Error> {
        let asking = self.git(["check-ref-format", &format!("refs/heads/{branch}")]);
        match asking.answer().await?.0 && !branch.starts_with('-') && branch != "HEAD" {
            true => Ok(()),
            false => Err(Error::BadBranch(branch.into())),
        }
    }

    pub(crate) async fn check_unused(&self, branch: &str) -> Result<(), Error> {
        let listing = self.git(["worktree", "list", "--porcelain", "-z"]).bytes().await?;
        let line = format!("branch refs/heads/{branch}");
        if fields(&listing).any(|field| field == line.as_bytes()) {
            return Err(Error::BranchInUse(branch.into()));
        }
        Ok(())
    }

    /// Points the branch at `commit`, and the worktree at the branch. The caller holds the lock.
    pub(crate) async fn move_branch(
        &self,
        tree: &Tree,
        registration: Option<&Path>,
        commit: &str,
    ) -> Result<(), Error> {
        delete(&self.branch_lock(tree)).await?;
        self.git(["update-ref", "--no-deref", &tree.reference(), commit]).run().await?;
        let Some(registration) = registration else { return Ok(()) };
        delete(&registration.join("HEAD.lock")).await?;
        delete(&registration.join("index.lock")).await?;
        // The only use of the worktree's own Git folder. With hooks off, no setting there runs.
        let inside = Git::at(registration, &self.top, &self.settings);
        inside.args(["symbolic-ref", "HEAD", &tree.reference()]).run().await
    }

    /// The lock file that a killed git leaves behind.
    fn branch_lock(&self, tree: &Tree) -> PathBuf {
        self.common_dir.join(tree.reference() + ".lock")
    }

    /// Git on an agent's files. It reads no configuration but the checkout's.
    pub(crate) fn git_in(&self, folder: &Path) -> Git {
        Git::at(&self.own_dir, folder, &self.settings).dense()
    }
}
