//! What an agent has done in its worktree.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use volery_sandbox::Layout;

use crate::disk::{SetupRecord, head_of, is_folder, is_touched_since, off_thread};
use crate::git::{Git, fields, name, path};
use crate::intake::{AgentHistory, Hold};
use crate::private_dir::PrivateDir;
use crate::scratch_index::{GITLINK, ScratchIndex, is_within};
use crate::{Changes, Error, Repo, SideWork, Tree};

pub(crate) struct WorkState {
    /// The agent's own commits, the worktree's `HEAD`, the branch and the base, without repeats. The
    /// first is the newest.
    commits: Vec<String>,
    /// The id of the tree of files as they stand, or the newest commit's while `hold` is set.
    pub content: String,
    registration: Option<PathBuf>,
    history: AgentHistory,
    hold: Option<Hold>,
}

impl Repo {
    /// Commits all that is neither ignored nor made by the setup, on top of the agent's own
    /// commits, wherever it made them. Makes no empty commit.
    ///
    /// After [`Error::Unfinished`] the branch has the commits from before that operation, and the
    /// agent can go on with it.
    pub async fn commit(&self, tree: &Tree, message: &str) -> Result<Changes, Error> {
        match self.commit_finished(tree, message).await? {
            (_, Some(Hold::Unfinished(operation))) => {
                let (branch, folder) = (tree.branch.clone(), tree.path.clone());
                Err(Error::Unfinished { operation, branch, folder })
            }
            (_, Some(Hold::Behind)) => {
                Err(Error::Behind { base: tree.base.clone(), folder: tree.path.clone() })
            }
            (changes, _) => Ok(changes),
        }
    }

    /// As [`Self::commit`], and says why it left the files out, if it did.
    pub(crate) async fn commit_finished(
        &self,
        tree: &Tree,
        message: &str,
    ) -> Result<(Changes, Option<Hold>), Error> {
        let _only_committer = SetupRecord::lock(&tree.path).await?;
        let (work, scratch) = self.inspect(tree).await?;
        let commit = self.record_work(&work, message).await?;
        let lock = self.lock().await?;
        self.move_branch(tree, work.registration.as_deref(), &commit).await?;
        drop(lock);
        let caught_up = work.history.caught_up.as_deref();
        match scratch.as_ref().filter(|_| work.hold.is_none()) {
            // The next commit joins this one with the agent's newer one.
            Some(_) if !work.history.is_current(tree) => {}
            Some(scratch) => self.hand_over(tree, &commit, caught_up, &scratch.index()).await?,
            None => self.note_handover(tree, &commit, caught_up).await?,
        }
        if let (Some(scratch), Some(registration)) = (&scratch, work.registration) {
            let staged = scratch.index();
            off_thread(&registration.join("index"), |index| fs::rename(staged, index)).await?;
        }
        let files = self.changed_files(caught_up.unwrap_or(&tree.base), &commit).await?;
        Ok((Changes { commit, files }, work.hold))
    }

    async fn record_work(&self, work: &WorkState, message: &str) -> Result<String, Error> {
        let newest = self.git(["merge-base", "--independent"]).args(&work.commits).line().await?;
        let parents = work.commits.iter().map(String::as_str).filter(|it| newest.contains(it));
        let message = format!("{message}\n\n{}", work.history.refusal);
        self.record(&work.content, &parents.collect::<Vec<_>>(), &message).await
    }

    /// What `commit` would make, with the worktree and its branch left as they are.
    pub async fn capture(&self, tree: &Tree, message: &str) -> Result<String, Error> {
        self.record_work(&self.inspect(tree).await?.0, message).await
    }

    /// Makes the branch, but not the folder. One that exists must hold the same files already.
    pub async fn start_branch(&self, tree: &Tree, commit: &str) -> Result<(), Error> {
        let (commit, _lock) = (self.require(commit).await?, self.lock().await?);
        match self.find(&tree.reference()).await? {
            None => self.move_branch(tree, None, &commit).await,
            Some(tip) if self.content_of(&tip).await? == self.content_of(&commit).await? => Ok(()),
            Some(_) => Err(Error::BranchTaken(tree.branch.clone())),
        }
    }

    /// All that a merge would take in: also uncommitted work, and the unmerged work that it started from.
    pub async fn diff(&self, tree: &Tree) -> Result<Vec<u8>, Error> {
        let (work, _) = self.inspect(tree).await?;
        let start = work.history.caught_up.unwrap_or(self.fork_point_of(&tree.base).await);
        self.patch(&start, &work.content).await
    }

    /// The files that a merge of `commit` would delete, change and add.
    pub async fn deleted_changed_and_added(
        &self,
        tree: &Tree,
        commit: &str,
    ) -> Result<[Vec<String>; 3], Error> {
        let listing = ["diff-tree", "-r", "-z", "--name-status", "--no-renames"];
        let listing =
            self.git(listing).args([&self.fork_point(tree).await?, commit]).bytes().await?;
        let [mut deleted, mut changed, mut added] = [Vec::new(), Vec::new(), Vec::new()];
        for [status, file] in fields(&listing).collect::<Vec<_>>().as_chunks().0 {
            match *status {
                b"D" => deleted.push(name(file)),
                b"A" => added.push(name(file)),
                _ => changed.push(name(file)),
            }
        }
        Ok([deleted, changed, added])
    }

    /// The newest commit of the user's own that the worktree's branch builds on.
    async fn fork_point(&self, tree: &Tree) -> Result<String, Error> {
        match self.caught_up(PrivateDir::of(&tree.path).last_handover().as_ref()).await? {
            Some(commit) => Ok(commit),
            None => Ok(self.fork_point_of(&tree.base).await),
        }
    }

    /// The paths that are not as the user committed them, and that the setup did not make. An ignored
    /// folder stands for all that is in it.
    pub async fn foreign_paths(&self, tree: &Tree) -> Result<Vec<PathBuf>, Error> {
        let from_setup =
            SetupRecord::read(&tree.path).await?.map(|it| it.from_setup).unwrap_or_default();
        let registration = self.registration(&tree.path).await?;
        let scratch = ScratchIndex::new(
            || self.git_in(&tree.path),
            registration.as_deref().unwrap_or(&self.own_dir),
        )
        .await?;
        scratch.reset(&self.fork_point(tree).await?).await?;
        let mut found = BTreeSet::new();
        for which in [&["--modified"][..], &["--ignored", "--directory"]] {
            let listing =
                scratch.git(["ls-files", "-z", "--others", "--exclude-standard"]).args(which);
            found.extend(fields(&listing.bytes().await?).map(|file| path(file).to_owned()));
        }
        Ok(found
            .into_iter()
            .filter(|file| !from_setup.iter().any(|made| file.starts_with(path(made))))
            .collect())
    }

    /// Whether nothing has happened in the worktree since it was committed as `commit`. That is
    /// cheaper to learn than what has happened. In doubt, the answer is no.
    pub async fn is_still_at(&self, tree: &Tree, commit: &str) -> Result<bool, Error> {
        let (Some(record), Some(registration)) =
            (SetupRecord::read(&tree.path).await?, self.registration(&tree.path).await?)
        else {
            return Ok(false);
        };
        let private = off_thread(&tree.path, |top| Ok(PrivateDir::of(top).state())).await?;
        if !is_folder(&tree.path)
            || private.is_some_and(|it| !it.is_untouched() || it.last.commit != commit)
        {
            return Ok(false);
        }
        let inside = || self.git_in(&tree.path).index(&registration.join("index"));
        let changed = ["diff-index", "--name-only", "--ignore-submodules=dirty", commit, "--"];
        let others = [
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        ];
        let (tips, changed, others) = tokio::join!(
            self.git(["rev-parse", &tree.reference(), &head_of(&registration)]).line(),
            inside().args(changed).bytes(),
            inside().args(others).bytes(),
        );
        let from_setup = record.from_setup.iter().map(|file| path(file)).collect();
        Ok(tips.is_ok_and(|tips| tips.lines().all(|tip| tip == commit))
            && changed.is_ok_and(|files| files.is_empty())
            && fields(&others?).all(|file| is_within(file, &from_setup)))
    }

    /// Removes a worktree whose work up to `commit` is safe elsewhere, unless it holds more. Returns
    /// whether it did.
    pub async fn remove_if_spent(&self, tree: &Tree, commit: &str) -> Result<bool, Error> {
        let is_committed = self.is_still_at(tree, commit).await?
            || self.capture(tree, "Unmerged work").await? == commit;
        let is_spent = is_committed
            && !self.has_nested_work(tree, commit).await?
            && self.side_work(tree).await?.is_empty()
            && self.ignored_beside(tree, commit).await?.is_empty();
        if is_spent {
            self.remove(tree).await?;
        }
        Ok(is_spent)
    }

    /// Whether it has uncommitted changes, commits of its own that the checkout lacks, or work in a
    /// nested repository. [`Self::ignored_work`] and [`Self::side_work`] have the rest of what
    /// [`Self::remove`] would lose.
    pub async fn has_unmerged_work(&self, tree: &Tree) -> Result<bool, Error> {
        let work = match self.inspect(tree).await {
            Err(Error::Missing(_)) => return Ok(false),
            other => other?.0,
        };
        let own = self.git(["rev-list", "-1"]).args(&work.commits).args(["--not", &tree.base]);
        Ok(matches!(work.hold, Some(Hold::Unfinished(_) | Hold::Behind))
            || !own
                .args(self.find("HEAD").await?)
                .args(self.tip().await?)
                .args(["--"])
                .line()
                .await?
                .is_empty()
            || self.content_of(&work.commits[0]).await? != work.content
            || self.has_nested_work(tree, &work.content).await?)
    }

    /// The stashes and other branches that an agent made in the sandbox, and that no merge takes.
    /// Their commits are put in the user's repository, where nothing refers to them.
    pub async fn side_work(&self, tree: &Tree) -> Result<Vec<SideWork>, Error> {
        let others = off_thread(&tree.path, |top| Ok(PrivateDir::of(top).other_commits())).await?;
        if others.is_empty() {
            return Ok(Vec::new());
        }
        match self.inspect(tree).await {
            Ok((work, _)) => self.take_side_work(tree, others, &work.commits).await,
            Err(Error::Missing(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// A commit of the checkout with its uncommitted and untracked files. Nothing refers to it.
    pub async fn snapshot(&self) -> Result<String, Error> {
        let head = self.head().await?;
        let scratch = ScratchIndex::new(|| self.git([]), &self.own_dir).await?;
        let content = scratch.take_all(&BTreeSet::new()).await?;
        self.record(&content, &[&head], "Uncommitted work").await
    }

    /// A [`Self::snapshot`] that `commits` can be merged into. Also returns the files whose
    /// uncommitted changes it lacks for that.
    pub async fn snapshot_for(&self, commits: &[String]) -> Result<(String, Vec<String>), Error> {
        let (head, snapshot) = (self.head().await?, self.snapshot().await?);
        let work = self.join_all(commits, false).await?.unwrap_or_else(|| head.clone());
        let files = match self.join(&snapshot, &work, "Trial", false).await {
            Err(Error::Conflict { files }) => files,
            other => return other.map(|_| (snapshot, Vec::new())),
        };
        self.join(&head, &work, "Trial", false).await.map_err(|error| match error {
            Error::Conflict { files } => Error::Overtaken { files },
            other => other,
        })?;
        let scratch = ScratchIndex::new(|| self.git([]), &self.own_dir).await?;
        scratch.reset(&snapshot).await?;
        let paths: Vec<_> = files.iter().map(|file| format!(":(top,literal){file}")).collect();
        scratch.git(["reset", "-q", &head, "--"]).args(&paths).run().await?;
        let content = scratch.git(["write-tree"]).line().await?;
        Ok((self.record(&content, &[&head], "Uncommitted work").await?, files))
    }

    pub(crate) async fn inspect<'a>(
        &'a self,
        tree: &'a Tree,
    ) -> Result<(WorkState, Option<ScratchIndex<impl Fn() -> Git + 'a>>), Error> {
        let setup_record = SetupRecord::read(&tree.path).await?;
        let registration = self.registration(&tree.path).await?.filter(|_| setup_record.is_some());
        let has_files = setup_record.is_some() && is_folder(&tree.path);
        let mut commits = Vec::new();
        if let Some(registration) = &registration {
            commits.extend(self.find(&head_of(registration)).await?);
        }
        commits.extend(self.find(&tree.reference()).await?.filter(|tip| !commits.contains(tip)));
        if commits.is_empty() && !has_files {
            return Err(Error::Missing(tree.branch.clone()));
        }
        if registration.is_none() {
            self.require_base(tree).await?;
        }
        let from_setup = setup_record.iter().flat_map(|it| &it.from_setup);
        let from_setup = from_setup.map(|file| path(file)).collect();
        let history = match setup_record {
            Some(_) => self.take_history(tree, &from_setup, &mut commits).await?,
            None => AgentHistory::default(),
        };
        let own = commits.clone();
        if !commits.contains(&tree.base) {
            commits.push(tree.base.clone());
        }
        if !has_files {
            let content = self.content_of(&commits[0]).await?;
            return Ok((WorkState { commits, content, registration, history, hold: None }, None));
        }

        let git_dir = registration.as_deref().unwrap_or(&self.own_dir);
        let scratch = ScratchIndex::new(|| self.git_in(&tree.path), git_dir).await?;
        scratch.reset(&commits[0]).await?;
        let start = history.caught_up.as_ref().unwrap_or(&tree.base);
        let mistakes = self.added_by_mistake(start, &commits[0], &from_setup).await?;
        scratch.forget(mistakes.iter().map(Vec::as_slice).collect()).await?;
        let mut content = scratch.take_all(&from_setup).await?;
        let stale = self.stale_hooks(tree, &history, &commits[0], &content).await?;
        if !stale.is_empty() {
            let paths = stale.iter().map(|file| format!(":(top,literal){file}"));
            scratch.git(["reset", "-q", &commits[0], "--"]).args(paths).run().await?;
            content = scratch.git(["write-tree"]).line().await?;
        }
        let mut hold = self.hold(&history, &mut commits, &content).await?;
        if hold.is_none()
            && history.caught_up.is_none()
            && self.undoes(tree, &own, &content).await?
        {
            // With the base as a parent, its files would undo the base's commits unnoticed.
            (hold, commits) = (Some(Hold::Behind), vec![tree.base.clone()]);
        }
        if hold.is_some() {
            scratch.reset(&commits[0]).await?;
            content = self.content_of(&commits[0]).await?;
        }
        Ok((WorkState { commits, content, registration, history, hold }, Some(scratch)))
    }

    /// Whether none of `commits` builds on the base, and merging the base would change `content`.
    async fn undoes(&self, tree: &Tree, commits: &[String], content: &str) -> Result<bool, Error> {
        for commit in commits {
            if *commit == tree.base || self.contains(commit, &tree.base).await? {
                return Ok(false);
            }
        }
        let Some(newest) = commits.first() else { return Ok(false) };
        if self.git(["merge-base", newest, &tree.base]).line_if_any().await?.is_none() {
            return Ok(false);
        }
        let work = self.record(content, &[newest], "Trial").await?;
        Ok(self.merged_content(&work, &tree.base).await?.0 != content)
    }

    /// The hooks that the user has changed in commits which the agent took in. The sandbox kept the
    /// old files, and committing those would undo the user's change.
    async fn stale_hooks(
        &self,
        tree: &Tree,
        history: &AgentHistory,
        commit: &str,
        content: &str,
    ) -> Result<Vec<String>, Error> {
        let Some(users) = &history.caught_up else { return Ok(Vec::new()) };
        let (uncommitted, on_disk, by_agent) = tokio::try_join!(
            self.changed(commit, content),
            self.changed(&tree.base, content),
            self.changed(users, commit),
        )?;
        off_thread(&tree.path, move |top| {
            let (top, touched): (_, BTreeSet<_>) =
                (top.canonicalize()?, fields(&on_disk).chain(fields(&by_agent)).collect());
            let is_hook = |file: &&[u8]| Layout::default().steers_git(&top.join(path(file)));
            let old = fields(&uncommitted).filter(|file| !touched.contains(file));
            Ok(old.filter(is_hook).map(name).collect())
        })
        .await
    }

    /// What an agent's own `git add -A` should not have taken: the setup's files, and pointers to
    /// nested repositories that are not submodules.
    async fn added_by_mistake(
        &self,
        start: &str,
        commit: &str,
        from_setup: &BTreeSet<&Path>,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let added = ["diff-tree", "-r", "-z", "--no-renames", "--diff-filter=A", start, commit];
        let added = self.git(added).bytes().await?;
        let added: Vec<_> = fields(&added).collect();
        let mut mistakes = Vec::new();
        for [modes, file] in added.as_chunks().0 {
            let is_pointer = modes.split(|byte| *byte == b' ').nth(1) == Some(GITLINK);
            if is_within(file, from_setup) || is_pointer && !self.is_submodule(commit, file).await {
                mistakes.push(file.to_vec());
            }
        }
        Ok(mistakes)
    }

    async fn is_submodule(&self, commit: &str, folder: &[u8]) -> bool {
        let blob = format!("{commit}:.gitmodules");
        let listing = self.git(["config", "-z", "--no-includes", "--list", "--blob", &blob]);
        let wanted = [b".path\n", folder].concat();
        listing.bytes().await.is_ok_and(|all| fields(&all).any(|entry| entry.ends_with(&wanted)))
    }

    /// Only the files of a nested repository are committed, not its history, and nothing of a
    /// submodule. Git cannot safely be asked about either.
    pub async fn has_nested_work(&self, tree: &Tree, content: &str) -> Result<bool, Error> {
        let Ok(made) = SetupRecord::file(&tree.path).metadata().and_then(|it| it.modified()) else {
            return Ok(false);
        };
        let folders = self.git(["ls-tree", "-r", "-d", "-z", content]).bytes().await?;
        off_thread(&tree.path, move |top| {
            Ok(fields(&folders).any(|entry| {
                let name = entry.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default();
                let folder = top.join(path(name));
                if entry.starts_with(GITLINK) {
                    is_touched_since(&folder, made)
                } else {
                    folder.join(".git").exists()
                }
            }))
        })
        .await
    }
}
