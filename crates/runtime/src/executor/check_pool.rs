//! Scratch worktrees in which commits are checked, a few at a time.
//!
//! A worktree is used again, so that its setup and its build folder are paid for once. But work that
//! fails has run its own code there, and will not be seen in any diff. So after such a run the
//! worktree is made anew.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use volery_core::Worktree;
use volery_project::{ProjectDir, git_tree};
use volery_spec::{AgentId, StepFailure};
use volery_worktrees::{Repo, Tree};

use super::check_run::{CheckRun, Checked};
use super::check_scripts::{CheckFiles, Scripts};
use super::file_kinds::names_dependencies;
use super::preparation::{WorktreePlan, off_thread};
use super::setup::Setup;
use super::sources;
use crate::agent::{AgentFolders, Resources};

const MOST_REMEMBERED: usize = 256;

pub(super) struct CheckJob {
    pub run: CheckRun,
    pub repo: Repo,
    pub commit: String,
    pub scripts: UsersScripts,
}

/// Where the user's version of the checks' scripts comes from.
pub(super) enum UsersScripts {
    At(String),
    /// They were saved from the checkout, and `commit` stands for its uncommitted files. So `git
    /// diff` must show the work.
    Saved(CheckFiles),
}

/// The role, the commit, the user's commit and the commands.
type JobKey = (AgentId, String, String, Vec<String>);

pub(super) struct CheckPool {
    /// The numbers of its worktrees.
    numbers: Range<usize>,
    permits: Semaphore,
    /// The places that are free, the most recently used last.
    free: Mutex<Vec<Place>>,
    /// The runs that are under way, and those that passed.
    results: Mutex<HashMap<JobKey, Arc<OnceCell<Checked>>>>,
    /// The repositories in which it may have worktrees.
    repos: Mutex<Vec<Repo>>,
}

struct Place {
    number: usize,
    made: Option<Workspace>,
}

struct Workspace {
    resources: Arc<Resources>,
    tree: Worktree,
    /// The commit whose dependencies are installed.
    set_up_for: String,
    /// The user's scripts for the last job, with its commit and commands.
    scripts: Option<(String, Vec<String>, Arc<CheckFiles>)>,
}

/// Gives its place back, also if the job is cancelled.
struct Lease<'a> {
    pool: &'a CheckPool,
    place: Place,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Place { number, made } = &mut self.place;
        self.pool.free.lock().push(Place { number: *number, made: made.take() });
    }
}

impl CheckPool {
    /// The merge queue has a worktree of its own, in which only work that has landed leaves traces.
    pub fn for_queue() -> Arc<Self> {
        Self::new(0..1)
    }

    /// A test suite often uses several processors by itself.
    pub fn for_tasks() -> Arc<Self> {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        Self::new(1..(1 + processors / 2).clamp(3, ProjectDir::CHECK_WORKTREES))
    }

    fn new(numbers: Range<usize>) -> Arc<Self> {
        let free = numbers.clone().rev().map(|number| Place { number, made: None }).collect();
        Arc::new(Self {
            permits: Semaphore::new(numbers.len()),
            numbers,
            free: Mutex::new(free),
            results: Mutex::default(),
            repos: Mutex::default(),
        })
    }

    /// Tasks that ask the same at once share one run.
    pub async fn run(&self, job: CheckJob) -> Checked {
        let UsersScripts::At(users) = &job.scripts else { return self.run_now(job).await };
        let CheckRun { agent, commands, .. } = &job.run;
        let key = (agent.base(), job.commit.clone(), users.clone(), commands.clone());
        let shared = {
            let mut results = self.results.lock();
            if results.len() >= MOST_REMEMBERED {
                results.retain(|_, result| !result.initialized());
            }
            results.entry(key.clone()).or_default().clone()
        };
        let checked = shared.get_or_init(|| self.run_now(job)).await.clone();
        if !checked.passed {
            self.results.lock().remove(&key);
        }
        checked
    }

    async fn run_now(&self, job: CheckJob) -> Checked {
        let _permit = self.permits.acquire().await;
        let Some(place) = self.free.lock().pop() else {
            return StepFailure::from("no worktree is free").into();
        };
        let mut lease = Lease { pool: self, place };
        {
            let mut repos = self.repos.lock();
            if repos.iter().all(|it| it.top() != job.repo.top()) {
                repos.push(job.repo.clone());
            }
        }
        let checked = async {
            job.run.require_sandbox()?;
            let fits = |it: &Workspace| {
                it.tree.checkout == job.repo.top() && Arc::ptr_eq(&it.resources, &job.run.resources)
            };
            let mut workspace = match lease.place.made.take().filter(fits) {
                Some(workspace) => workspace,
                None => self.make(lease.place.number, &job).await?,
            };
            let checked = workspace.check(lease.place.number, &job).await?;
            let is_users = matches!(&job.scripts, UsersScripts::At(users) if *users == job.commit);
            lease.place.made = (checked.passed || is_users).then_some(workspace);
            Ok::<_, StepFailure>(checked)
        };
        checked.await.unwrap_or_else(Checked::from)
    }

    async fn make(&self, number: usize, job: &CheckJob) -> Result<Workspace, StepFailure> {
        let CheckRun { resources, agent, .. } = &job.run;
        // The setup may download from anywhere, so it must get a home that no check has had.
        self.remove(&resources.dir, number).await.map_err(StepFailure::new)?;
        let (place, home) = resources.dir.check_worktree(number);
        let plan = WorktreePlan::new(resources, (agent, home), job.repo.top(), place, Vec::new());
        let tree = plan.make().await?;
        Ok(Workspace {
            resources: resources.clone(),
            set_up_for: tree.base.clone(),
            tree,
            scripts: None,
        })
    }

    async fn remove(&self, dir: &ProjectDir, number: usize) -> Result<(), volery_worktrees::Error> {
        let ((path, branch), home) = dir.check_worktree(number);
        let (tree, repos) = (Tree { path, branch, base: String::new() }, self.repos.lock().clone());
        for repo in repos {
            repo.remove(&tree).await?;
        }
        volery_worktrees::delete(&home).await
    }

    pub fn is_empty(&self) -> bool {
        self.repos.lock().is_empty()
    }

    /// Removes its worktrees, and those that a killed host left, once the runs under way have ended.
    pub async fn clear(&self, dir: &ProjectDir) {
        let _all = self.permits.acquire_many(self.numbers.len() as u32).await;
        for number in self.numbers.clone().filter(|it| dir.check_worktree(*it).0.0.exists()) {
            // One that stays is removed before its next use.
            let _ = self.remove(dir, number).await;
        }
        self.free.lock().iter_mut().for_each(|place| place.made = None);
        self.results.lock().clear();
        self.repos.lock().clear();
    }
}

impl Workspace {
    async fn check(&mut self, number: usize, job: &CheckJob) -> Result<Checked, StepFailure> {
        let CheckJob { run, repo, commit, scripts } = job;
        let (tree, home) = (self.tree.clone(), run.resources.dir.check_worktree(number).1);
        let folders = || AgentFolders::in_worktree(&tree, &run.resources.project, home.clone());
        let switch =
            async |to: &str| repo.switch(&git_tree(&tree), to).await.map_err(StepFailure::new);
        let users = match scripts {
            UsersScripts::Saved(files) => Arc::new(files.clone()),
            UsersScripts::At(users) if users == commit => Arc::default(),
            UsersScripts::At(users) => match &self.scripts {
                Some((at, commands, files)) if at == users && *commands == run.commands => {
                    files.clone()
                }
                _ => {
                    switch(users).await?;
                    let files = Arc::new(check_files(&run.commands, folders().workspace).await?);
                    self.scripts.insert((users.clone(), run.commands.clone(), files)).2.clone()
                }
            },
        };
        switch(commit).await?;
        self.install_dependencies(job, &folders()).await?;
        let root = folders().workspace;
        let users = off_thread(move || Ok(users.for_work_in(&root))).await?;
        if matches!(scripts, UsersScripts::Saved(_)) {
            repo.uncommit(&git_tree(&tree)).await.map_err(StepFailure::new)?;
            return run.in_scratch(&folders(), &users).await;
        }
        let has_own_scripts = !users.changed_in(&folders().workspace).is_empty();
        let checked = run.in_scratch(&folders(), &users).await?;
        if !(checked.passed && has_own_scripts) {
            return Ok(checked);
        }
        // Whoever checks the commit out will run its own scripts.
        switch(commit).await?;
        let own = run.at(&folders(), &Scripts::default(), &[]).await?;
        let output = match own.passed {
            true => checked.output,
            false => format!(
                "The checks pass with the user's scripts, but not with the changed ones.\n{}",
                own.output
            ),
        };
        Ok(Checked { output, changed_scripts: checked.changed_scripts, ..own })
    }

    /// The setup has run on the user's commit, and work may have added a dependency since.
    async fn install_dependencies(
        &mut self,
        job: &CheckJob,
        folders: &AgentFolders,
    ) -> Result<(), StepFailure> {
        let Some(setup) = Setup::of(&job.run.resources, &job.run.agent) else { return Ok(()) };
        let changed = job.repo.changed_files(&self.set_up_for, &job.commit).await;
        if changed.map_err(StepFailure::new)?.iter().any(|file| names_dependencies(Path::new(file)))
        {
            setup.run(folders).await?;
        }
        self.set_up_for.clone_from(&job.commit);
        Ok(())
    }
}

async fn check_files(commands: &[String], root: PathBuf) -> Result<CheckFiles, StepFailure> {
    let commands = commands.to_vec();
    off_thread(move || {
        let files = sources::list(&root, &[]).unwrap_or_default();
        Ok(CheckFiles::of(&commands, &root, files.iter().map(PathBuf::as_path)))
    })
    .await
}
