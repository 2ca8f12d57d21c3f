//! The project's checks on an agent team's work: once before the team begins, and on each report.

use std::path::PathBuf;
use std::sync::Arc;

use volery_core::{Project, Worktree};
use volery_spec::{AgentId, StepFailure, Workspace, text};
use volery_worktrees::{Error as GitError, Repo};

use super::baseline::Baseline;
use super::check_pool::CheckPool;
use super::check_run::{CheckRun, Checked};
use super::checks::WorkChecks;
use super::preparation::{commit, explain, off_thread};
use super::start_checks::NOTICE_CHARS;
use crate::agent::Resources;
use crate::coder::WorkspaceLock;

pub(super) struct AgentTeamChecks {
    run: CheckRun,
    pool: Arc<CheckPool>,
    folder: PathBuf,
    baseline: Baseline,
}

impl AgentTeamChecks {
    pub fn new(resources: &Arc<Resources>, pool: &Arc<CheckPool>, project: &Project) -> Self {
        let spec = project.spec();
        let (agent, commands) = (spec.communication.coordinator_agent.clone(), spec.checks.clone());
        // Among the tasks' folders, it is out of agents' reach, and a fork or a backup keeps it.
        let name = format!("report-{}", project.head().report_checks.baseline);
        let folder = resources.dir.task_folder(&name);
        Self {
            baseline: Baseline::of_checks(resources, &folder, commands.clone()),
            run: CheckRun { resources: resources.clone(), agent, commands },
            pool: pool.clone(),
            folder,
        }
    }

    /// Makes sure that they can run, and records the user's scripts. Returns a notice if they fail.
    pub async fn prepare(self) -> Result<Option<String>, StepFailure> {
        if self.baseline.is_taken() {
            return Ok(None);
        }
        let Checked { passed, is_broken, output, .. } = self.check(Vec::new(), None).await?;
        if is_broken {
            let why = "the project's checks cannot run, so no model was called.";
            return Err(format!("{why}\n{output}").into());
        }
        self.take_baseline().await?;
        Ok((!passed).then(|| {
            format!(
                "The project's checks fail before the agent team starts, so it has to make them pass. {}",
                text::one_line(&output, NOTICE_CHARS)
            )
        }))
    }

    /// `trees` are the configured agents' unmerged worktrees.
    pub async fn run(self, trees: Vec<(AgentId, Worktree, WorkspaceLock)>) -> Checked {
        let checked = async {
            let mut commits = Vec::new();
            for (agent, tree, workspace_lock) in trees {
                let _seat = workspace_lock.lock().await;
                match commit(&tree, &format!("Work of {agent}")).await {
                    Ok(changes) => commits.push(changes.commit),
                    // The user has removed it.
                    Err(GitError::Missing(_)) => {}
                    Err(error) => {
                        return Err(
                            format!("the work of {agent} was not committed: {error}").into()
                        );
                    }
                }
            }
            self.take_baseline().await?;
            self.check(commits, Some(self.baseline.clone())).await
        };
        checked.await.unwrap_or_else(Checked::from)
    }

    async fn take_baseline(&self) -> Result<(), StepFailure> {
        let baseline = self.baseline.clone();
        let taken = off_thread(move || baseline.take()).await;
        taken.map_err(|why| format!("the checks' scripts were not recorded: {why}").into())
    }

    async fn check(
        &self,
        mut commits: Vec<String>,
        baseline: Option<Baseline>,
    ) -> Result<Checked, StepFailure> {
        let Resources { spec, project, .. } = &*self.run.resources;
        // A team with worktrees is checked in a copy from the start, so that a setup which fails
        // there is named early.
        if commits.is_empty() && spec.agents.values().any(|it| it.workspace == Workspace::Worktree)
        {
            commits
                .push(Repo::open(project).await.map_err(explain)?.head().await.map_err(explain)?);
        }
        let (run, folder) = (self.run.clone(), self.folder.clone());
        Ok(WorkChecks::of_checkout(run, &self.pool, folder, commits, baseline).run(None).await)
    }
}
