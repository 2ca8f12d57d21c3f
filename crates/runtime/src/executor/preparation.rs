//! The work around an activation: making and committing worktrees.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_core::{Project, Task, TaskStatus, Worktree};
use volery_project::{NotReady, git_tree};
use volery_spec::{AgentId, Position};
use volery_worktrees::{Changes, CreateOptions, Repo, Tree};

use super::setup::Setup;
use crate::agent::{AgentFolders, Resources};
use crate::environment::worktree_plan;

/// What to do about branches that conflict with each other.
pub(super) const RESOLVE: &str =
    "In a team, a new worker gets the work so far with Git's conflict markers, and can resolve it";

/// A worktree that is yet to be made or found.
pub(crate) struct WorktreePlan {
    cwd: PathBuf,
    plan: CreateOptions,
    setup: Option<Setup>,
    /// The folder that `workspace: project` means, where the setup starts.
    project: PathBuf,
    /// Holds the `HOME` of the setup.
    folder: PathBuf,
}

impl WorktreePlan {
    pub fn for_agent(
        resources: &Arc<Resources>,
        project: &Project,
        id: &AgentId,
    ) -> Result<Self, NotReady> {
        // A pull or a merge may have changed the setup's scripts since the host started.
        volery_project::trust::check_pinned(&resources.dir, &resources.pinned, "worktree.")
            .map_err(NotReady::new)?;
        let owner = (id, resources.folders(project, id)?.folder);
        let Some(task) = project.task_of(id) else {
            let place = resources.dir.agent_worktree(id.base().as_str());
            return Ok(Self::new(resources, owner, &resources.project, place, Vec::new()));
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
            owner,
            &task.definition.cwd,
            resources.dir.task_worktree(task.id.as_str()),
            from,
        );
        plan.plan.keeps_conflicts = task.definition.position == Some(Position::Worker);
        Ok(plan)
    }

    /// The setup runs with the rights of `agent`, and keeps its home in `folder`.
    pub fn new(
        resources: &Arc<Resources>,
        (agent, folder): (&AgentId, PathBuf),
        cwd: &Path,
        place: (PathBuf, String),
        from: Vec<String>,
    ) -> Self {
        Self {
            cwd: cwd.into(),
            plan: worktree_plan(&resources.spec, &resources.project, place, from),
            setup: Setup::of(resources, agent),
            project: resources.project.clone(),
            folder,
        }
    }

    pub async fn make(self) -> Result<Worktree, NotReady> {
        let words = |error| match error {
            volery_worktrees::Error::Conflict { .. } => format!("{error}. {RESOLVE}"),
            other => other.to_string(),
        };
        if !self.cwd.is_dir() {
            return Err(format!("{} has moved or is gone", self.cwd.display()).into());
        }
        let repo = Repo::open(&self.cwd).await.map_err(words)?;
        let Self { mut plan, setup, project, folder, .. } = self;
        let unbased = Worktree {
            path: plan.path.clone(),
            checkout: repo.top().into(),
            git_dir: repo.git_dir().into(),
            branch: plan.branch.clone(),
            ..Worktree::default()
        };
        if let Some(setup) = setup {
            let place = (unbased.clone(), project, folder);
            plan.confined_setup = Some(Arc::new(move || {
                let (setup, (tree, project, folder)) = (setup.clone(), place.clone());
                let folders = AgentFolders::in_worktree(&tree, &project, folder);
                Box::pin(async move { setup.run(&folders).await })
            }));
        }
        let Tree { base, .. } = repo.create(plan).await.map_err(words)?;
        Ok(Worktree { base, ..unbased })
    }
}

pub(super) fn commit_of(task: &Task) -> Option<String> {
    Some(task.progress.tree.as_ref()?.changes.as_ref()?.commit.clone())
}

pub(super) async fn commit(
    tree: &Worktree,
    message: &str,
) -> Result<Changes, volery_worktrees::Error> {
    Repo::reopen(&tree.checkout).await?.commit(&git_tree(tree), message).await
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| panic.to_string())?
}
