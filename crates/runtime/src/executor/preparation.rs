//! The work around an activation: making and committing worktrees.

use std::path::{Path, PathBuf};

use volery_core::{Project, Task, TaskStatus, Worktree};
use volery_project::git_tree;
use volery_spec::{AgentId, Position};
use volery_worktrees::{Changes, CreateOptions, Repo, Tree};

use crate::agent::Resources;
use crate::environment::worktree_plan;

/// What to do about branches that conflict with each other.
pub(super) const RESOLVE: &str =
    "In a team, a new worker gets the work so far with Git's conflict markers, and can resolve it";

/// A worktree that is yet to be made or found.
pub(super) struct WorktreePlan {
    cwd: PathBuf,
    plan: CreateOptions,
}

impl WorktreePlan {
    pub fn for_agent(
        resources: &Resources,
        project: &Project,
        id: &AgentId,
    ) -> Result<Self, String> {
        // A pull or a merge may have changed the setup's scripts since the host started.
        volery_project::trust::check_pinned(&resources.dir, &resources.pinned, "worktree.")
            .map_err(|it| it.to_string())?;
        let Some(task) = project.task_of(id) else {
            let place = resources.dir.agent_worktree(id.base().as_str());
            return Ok(Self::new(resources, &resources.project, place, Vec::new()));
        };
        // Skipping the others is safe: the core has already failed any task that needs a source
        // that did not complete.
        let sources =
            task.definition.from.iter().filter_map(|source| project.task(source.as_str()));
        let completed = sources.filter(|source| source.progress.status == TaskStatus::Completed);
        let commit = |source: &Task| {
            commit_of(source).ok_or_else(|| format!("{} left no commit to start from", source.id))
        };
        let from = completed.map(commit).collect::<Result<_, _>>()?;
        let mut plan = Self::new(
            resources,
            &task.definition.cwd,
            resources.dir.task_worktree(task.id.as_str()),
            from,
        );
        plan.plan.keeps_conflicts = task.definition.position == Some(Position::Worker);
        Ok(plan)
    }

    pub fn new(
        resources: &Resources,
        cwd: &Path,
        place: (PathBuf, String),
        from: Vec<String>,
    ) -> Self {
        Self {
            cwd: cwd.into(),
            plan: worktree_plan(&resources.spec, &resources.project, place, from),
        }
    }

    pub async fn make(self) -> Result<Worktree, String> {
        let words = |error| match error {
            volery_worktrees::Error::Conflict { .. } => format!("{error}. {RESOLVE}"),
            other => other.to_string(),
        };
        if !self.cwd.is_dir() {
            return Err(format!("{} has moved or is gone", self.cwd.display()));
        }
        let repo = Repo::open(&self.cwd).await.map_err(words)?;
        let Tree { path, branch, base } = repo.create(self.plan).await.map_err(words)?;
        Ok(Worktree {
            path,
            checkout: repo.top().into(),
            git_dir: repo.git_dir().into(),
            branch,
            base,
            ..Worktree::default()
        })
    }
}

pub(super) fn commit_of(task: &Task) -> Option<String> {
    Some(task.progress.tree.as_ref()?.changes.as_ref()?.commit.clone())
}

pub(super) async fn commit(tree: &Worktree, message: &str) -> Result<Changes, String> {
    let commit =
        async { Repo::reopen(&tree.checkout).await?.commit(&git_tree(tree), message).await };
    commit.await.map_err(|error| error.to_string())
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| panic.to_string())?
}
