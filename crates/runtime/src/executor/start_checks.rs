//! Runs a task's checks before it starts, so that a broken set-up costs no model call.

use std::path::PathBuf;
use std::sync::Arc;

use volery_core::Task;
use volery_spec::{StepFailure, TaskId, text};
use volery_worktrees::Repo;

use super::check_pool::{CheckJob, CheckPool, UsersScripts};
use super::check_run::{CheckRun, Checked};
use super::check_scripts::Scripts;
use super::preparation::explain;
use crate::agent::{AgentFolders, Resources};

pub(super) const NOTICE_CHARS: usize = 300;

pub(super) struct StartChecks {
    task: TaskId,
    /// The project's checks, which must pass.
    shared: CheckRun,
    /// The task's own, which must only be able to run.
    own: CheckRun,
    pool: Arc<CheckPool>,
    cwd: PathBuf,
}

impl StartChecks {
    /// `None` if the task has none, or has started before.
    pub fn of(resources: &Arc<Resources>, pool: &Arc<CheckPool>, task: &Task) -> Option<Self> {
        let Task { id, agent, definition, progress, .. } = task;
        let run = |commands: &Vec<String>| CheckRun {
            resources: resources.clone(),
            agent: agent.clone(),
            commands: commands.clone(),
        };
        let has_checks = !definition.checks.is_empty() || !definition.own_checks.is_empty();
        (has_checks && progress.started_at.is_none() && progress.tree.is_none()).then(|| Self {
            task: id.clone(),
            shared: run(&definition.checks),
            own: run(&definition.own_checks),
            pool: pool.clone(),
            cwd: definition.cwd.clone(),
        })
    }

    /// `from` has the commits that its worktree starts from, or is `None` if it works in the
    /// checkout. Returns a notice if its own checks fail.
    pub async fn run(&self, from: Option<&[String]>) -> Result<Option<String>, StepFailure> {
        if let Some(Checked { passed: false, output, .. }) = self.check(&self.shared, from).await? {
            return Err(format!(
                "the project's checks fail before any work has begun, so no model was called. \
                 Mend that first. If mending it is the task, give it the checks with `--check`.\n{output}"
            )
            .into());
        }
        match self.check(&self.own, from).await? {
            Some(Checked { is_broken: true, output, .. }) => {
                Err(format!("its checks cannot run, so no model was called.\n{output}").into())
            }
            Some(Checked { passed: false, output, .. }) => Ok(Some(format!(
                "The checks of {} fail before it starts, so it has to make them pass. {}",
                self.task,
                text::one_line(&output, NOTICE_CHARS)
            ))),
            _ => Ok(None),
        }
    }

    async fn check(
        &self,
        run: &CheckRun,
        from: Option<&[String]>,
    ) -> Result<Option<Checked>, StepFailure> {
        if run.commands.is_empty() {
            return Ok(None);
        }
        let Some(from) = from else {
            run.require_sandbox()?;
            let Resources { project, dir, .. } = &*run.resources;
            let folders = AgentFolders::in_checkout(project, dir.task_folder(self.task.as_str()));
            return run.at(&folders, &Scripts::default(), &[]).await.map(Some);
        };
        let repo = Repo::open(&self.cwd).await.map_err(explain)?;
        let commit = match repo.join_all(from, false).await {
            Ok(Some(commit)) => commit,
            Ok(None) => repo.head().await.map_err(explain)?,
            // Work that starts with a conflict has no commit on which checks could pass.
            Err(volery_worktrees::Error::Conflict { .. }) => return Ok(None),
            Err(error) => return Err(explain(error).into()),
        };
        let scripts = UsersScripts::At(commit.clone());
        Ok(Some(self.pool.run(CheckJob { run: run.clone(), repo, commit, scripts }).await))
    }
}
