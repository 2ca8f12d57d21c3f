//! The work in a task's or a configured agent's worktree.

use std::path::{Path, PathBuf};

use volery_core::{LandingStage, Project, Task, Worktree};
use volery_project::{Error, ProjectDir, git_tree, repo_of};
use volery_spec::AgentId;
use volery_worktrees::{Repo, Tree};

use crate::{Service, not_now};

/// The state of a task whose host was killed while it was being settled. Commands that only tidy up
/// start no host, so they tell the user this.
pub(super) const UNSETTLED: &str =
    "still being committed. If that was interrupted, `volery task resume` finishes it";

/// A worktree, and whose it is.
pub struct Branch {
    pub owner: AgentId,
    pub tree: Tree,
    record: Worktree,
    /// Its owner may still write to it.
    pub is_in_use: bool,
    /// The one commit that its work has become on a backlog's branch.
    squashed_into: Option<String>,
}

impl Branch {
    fn new(owner: &AgentId, record: &Worktree, is_in_use: bool) -> Self {
        Self {
            owner: owner.clone(),
            tree: git_tree(record),
            record: record.clone(),
            is_in_use,
            squashed_into: None,
        }
    }

    pub fn of_task(task: &Task) -> Option<Self> {
        let record = task.progress.tree.as_ref()?;
        let mut branch = Self::new(&task.agent, record, task.progress.is_open());
        if let Some(LandingStage::Landed(commit)) = task.progress.landing().map(|it| &it.stage)
            && let Some(landed) = record.changes.as_ref().filter(|_| task.has_landed_in_backlog())
        {
            // Git cannot tell that these commits are on the branch, so only later ones count as work.
            branch.tree.base.clone_from(&landed.commit);
            branch.squashed_into.clone_from(commit);
        }
        Some(branch)
    }

    /// The worktrees that a task leaves if it ends while its own is being made, or, in 0.2.0, while
    /// its checks ran. Neither holds work.
    pub fn leftovers(task: &Task, dir: &ProjectDir) -> Vec<Self> {
        let half_made = task.progress.tree.is_none().then(|| task.id.to_string());
        let names = half_made.into_iter().chain([format!("{}-checks", task.id)]);
        Self::without_work(
            &task.agent,
            &task.definition.cwd,
            names.map(|name| dir.task_worktree(&name)),
        )
    }

    /// The worktrees for checks that a killed host has left. `cwd` is a folder of the repository.
    pub fn of_checks(cwd: &Path, dir: &ProjectDir) -> Vec<Self> {
        let places = (0..ProjectDir::CHECK_WORKTREES).map(|number| dir.check_worktree(number).0);
        Self::without_work(&volery_core::merge_queue_id(), cwd, places)
    }

    fn without_work(
        owner: &AgentId,
        cwd: &Path,
        places: impl Iterator<Item = (PathBuf, String)>,
    ) -> Vec<Self> {
        let mut folders = cwd.ancestors().take_while(|folder| folder.is_dir());
        let Some(checkout) = folders.find(|folder| folder.join(".git").exists()) else {
            return Vec::new();
        };
        let record = |(path, branch)| Worktree {
            path,
            branch,
            checkout: checkout.into(),
            ..Worktree::default()
        };
        places
            .filter(|(path, _)| path.exists())
            .map(|it| Self::new(owner, &record(it), false))
            .collect()
    }

    pub fn of_agent(project: &Project, name: &str) -> Option<Self> {
        let (owner, record) = project.head().worktrees.get_key_value(name)?;
        let is_queued = record.landing.as_ref().is_some_and(|it| it.is_pending());
        Some(Self::new(owner, record, is_queued || project.is_worktree_in_use(owner)))
    }

    pub async fn repo(&self) -> Result<Repo, Error> {
        repo_of(&self.record).await.map_err(refused)
    }
}

pub(super) fn refused(error: volery_worktrees::Error) -> Error {
    not_now(error.to_string())
}

impl Service {
    pub(super) fn branch(&self, written: &str) -> Result<Branch, Error> {
        let view = self.view()?;
        let project = view.project()?;
        if let Some(branch) = Branch::of_agent(&project, written) {
            return Ok(branch);
        }
        if project.spec().member(written).is_some() {
            return Err(not_now(format!("`{written}` has no worktree")));
        }
        let task = view.task_named(written)?;
        Branch::of_task(&task).ok_or_else(|| match task.definition.worktree {
            true => not_now(format!("{} has not made its worktree", task.id)),
            false if task.definition.may_delegate => not_now(format!(
                "{} has no worktree. Those of its members are in `volery task list`",
                task.id
            )),
            false => not_now(format!(
                "{} has no worktree: it works in the checkout itself, so use `git diff`",
                task.id
            )),
        })
    }

    /// The patch against its base, with what is not yet committed. For a backlog's task that has
    /// landed, it is that of its commit.
    pub async fn diff(&self, written: &str) -> Result<Vec<u8>, Error> {
        let branch = self.branch(written)?;
        let repo = branch.repo().await?;
        match &branch.squashed_into {
            Some(commit) => repo.patch_of(commit).await.map_err(refused),
            None => repo.diff(&branch.tree).await.map_err(refused),
        }
    }

    /// The files in which its work, as it stands, conflicts with the checkout's `HEAD`.
    pub async fn conflicts(&self, written: &str) -> Result<Option<Vec<String>>, Error> {
        let branch = self.branch(written)?;
        let repo = branch.repo().await?;
        let work = repo.capture(&branch.tree, "Work so far").await.map_err(refused)?;
        let head = repo.head().await.map_err(refused)?;
        repo.conflicts(&head, &work).await.map_err(refused)
    }
}
