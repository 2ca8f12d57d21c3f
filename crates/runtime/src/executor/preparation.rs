//! The work around an activation: making and committing worktrees.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_core::{Project, Task, TaskStatus, Worktree};
use volery_project::{git_tree, repo_of};
use volery_spec::{AgentId, NotReady, Position, StepFailure, TaskId, text};
use volery_worktrees::{Changes, CreateOptions, Repo};

use super::setup::Setup;
use crate::agent::{AgentFolders, Resources};
use crate::environment::worktree_plan;

const SUBJECT_CHARS: usize = 72;

/// A worktree that is yet to be made or found.
pub(crate) struct WorktreePlan {
    cwd: PathBuf,
    plan: CreateOptions,
    setup: Option<Setup>,
    /// The folder that `workspace: project` means, where the setup starts.
    project: PathBuf,
    /// Holds the `HOME` of the setup.
    folder: PathBuf,
    /// The branch that its work lands on, if that is not the checkout's.
    upstream: Option<String>,
    /// A commit to merge in, and the message for any files that are not yet committed.
    merge: Option<(String, String)>,
    /// Only what it has done since its base is its work, as for a backlog's item.
    is_squashed: bool,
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
        let backlog = project.backlog_of(task);
        let known = task.progress.tree.as_ref();
        let from = match (known, backlog.and_then(|it| it.tip.clone())) {
            (Some(tree), _) => vec![tree.pending_merge.as_ref().unwrap_or(&tree.base).clone()],
            (None, Some(tip)) if task.definition.from.is_empty() => vec![tip],
            (None, _) => completed.map(commit).collect::<Result<_, _>>()?,
        };
        let mut plan = Self::new(
            resources,
            owner,
            &task.definition.cwd,
            resources.dir.task_worktree(task.id.as_str()),
            from,
        );
        plan.plan.keeps_conflicts = task.definition.position == Some(Position::Worker);
        let team = task.definition.team.as_ref().and_then(|id| project.team(id.as_str()));
        let lands_on = task.progress.landing().and_then(|it| it.target.branch().map(String::from));
        let backlogs = team.filter(|_| backlog.is_some()).and_then(|it| it.settings.branch.clone());
        plan.upstream = backlogs.or(lands_on);
        let pending = known.and_then(|tree| tree.pending_merge.clone());
        plan.merge = pending.map(|tip| (tip, work_message(&task.id, "Work before a merge")));
        plan.is_squashed = task.definition.item.is_some();
        Ok(plan)
    }

    /// The commits that it starts from. With none, it starts from the checkout's `HEAD`.
    pub fn sources(&self) -> &[String] {
        &self.plan.from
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
            upstream: None,
            merge: None,
            is_squashed: false,
        }
    }

    pub async fn make(self) -> Result<Worktree, NotReady> {
        if !self.cwd.is_dir() {
            return Err(format!("{} has moved or is gone", self.cwd.display()).into());
        }
        let repo = Repo::open(&self.cwd).await.map_err(explain)?.towards(self.upstream.as_deref());
        let Self { mut plan, setup, project, folder, upstream, merge, is_squashed, .. } = self;
        let unbased = Worktree {
            path: plan.path.clone(),
            checkout: repo.top().into(),
            git_dir: repo.git_dir().into(),
            branch: plan.branch.clone(),
            upstream,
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
        let mut tree = repo.create(plan).await.map_err(explain)?;
        if let Some((tip, message)) = merge {
            let theirs = match is_squashed {
                true => repo.in_place_of(&tip, &tree.base).await.map_err(explain)?,
                false => tip.clone(),
            };
            tree = repo.merge_in(&tree, [&tip, &theirs], &message).await.map_err(explain)?;
        }
        Ok(Worktree { base: tree.base, ..unbased })
    }
}

pub(super) fn explain(error: volery_worktrees::Error) -> NotReady {
    match error {
        volery_worktrees::Error::Conflict { .. } => format!(
            "{error}. In a team, a new worker gets the work so far with Git's conflict markers, \
             and can resolve it"
        )
        .into(),
        other => NotReady::new(other),
    }
}

/// For the commit that Volery makes of a task's uncommitted files.
pub(super) fn work_message(task: &TaskId, request: &str) -> String {
    format!("{}\n\n{}", text::one_line(request, SUBJECT_CHARS), own_mark(task))
}

pub(super) fn own_mark(task: &TaskId) -> String {
    format!("Task {task}")
}

pub(super) fn commit_of(task: &Task) -> Option<String> {
    Some(task.progress.tree.as_ref()?.changes.as_ref()?.commit.clone())
}

pub(super) async fn commit(
    tree: &Worktree,
    message: &str,
) -> Result<Changes, volery_worktrees::Error> {
    repo_of(tree).await?.commit(&git_tree(tree), message).await
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StepFailure> + Send + 'static,
) -> Result<T, StepFailure> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| panic.to_string())?
}
