//! Starts the work of `preparation`, each piece after the agent's CLI and background processes have let
//! go.

use std::fs;
use std::path::Path;

use volery_coders::CliHome;
use volery_core::{ActivationId, Project, ReportChecks, merge_queue_id};
use volery_project::{Error, git_tree, repo_of};
use volery_spec::{AgentId, StepFailure, TaskId, Tool, Workspace};

use super::baseline::Baseline;
use super::merging::{MergeStep, MergeStepEnd};
use super::preparation::{self, WorktreePlan, off_thread};
use super::report_checks::AgentTeamChecks;
use super::settlement::{Settled, Settlement};
use super::setup::Setup;
use super::start_checks::StartChecks;
use super::{Executor, ExecutorEvent, Finished};
use crate::agent::Resources;
use crate::committer::Committer;

const BROKE: &str = "Volery itself failed";

impl Executor {
    pub(super) fn make_worktree(
        &mut self,
        agent: &AgentId,
        activation: ActivationId,
        project: &Project,
    ) {
        let task = project.task_of(agent);
        let member = self.resources.member(agent).map(|member| member.entry.workspace);
        if task.is_none() && member == Ok(Workspace::Private) {
            return self.set_up_private_workspace(agent, activation, project);
        }
        let baseline = task.and_then(|task| Baseline::of(&self.resources, project, task));
        let has_worktree =
            task.map_or(member != Ok(Workspace::Project), |it| it.definition.worktree);
        let report_checks = self.prepare_report_checks(agent, project);
        let plan = has_worktree.then(|| WorktreePlan::for_agent(&self.resources, project, agent));
        let resources = self.resources.clone();
        let checks =
            task.and_then(|task| StartChecks::of(&self.resources, &self.task_checks, task));
        let (workspace_lock, events) =
            (task.map(|_| self.workspace_lock(agent)), self.events.clone());
        let work = async move {
            report_checks.await?;
            let plan =
                plan.transpose().map_err(|why| format!("its worktree could not be made: {why}"))?;
            // A worktree whose work has landed may still be being removed.
            let _seat = match &workspace_lock {
                Some(lock) => Some(lock.lock().await),
                None => None,
            };
            if let Some(checks) = checks
                && let Some(notice) = checks.run(plan.as_ref().map(WorktreePlan::sources)).await?
            {
                events.send(ExecutorEvent::Finished(Box::new(Finished::Progress(notice))));
            }
            if let Some(baseline) = baseline {
                let taken = off_thread(move || baseline.take()).await;
                taken.map_err(|why| format!("the state of its files was not recorded: {why}"))?;
            }
            let Some(plan) = plan else { return Ok(None) };
            let created = plan.make().await;
            if created.is_err() {
                // The error has the setup's output, and a setup often reads the checkout's `.env`.
                let _ =
                    tokio::task::spawn_blocking(move || resources.secrets.scan(&resources.project))
                        .await;
            }
            created
                .map(Some)
                .map_err(|why| StepFailure::from(why).about("its worktree could not be made"))
        };
        self.spawn(agent, work, move |agent, tree| Finished::Prepared {
            agent,
            activation,
            tree: tree.unwrap_or_else(|| Err(BROKE.into())),
        });
    }

    /// The setup may be meant for the project's files, which are not there. So a failure is only a
    /// notice.
    fn set_up_private_workspace(
        &mut self,
        agent: &AgentId,
        activation: ActivationId,
        project: &Project,
    ) {
        let Resources { spec, .. } = &*self.resources;
        let runs_commands = self.resources.member(agent).is_ok_and(|member| {
            member.entry.coder().is_some() || spec.grants_to_own_loop(member.entry, Tool::Shell)
        });
        let setup = Setup::of(&self.resources, agent).filter(|_| runs_commands);
        let job = setup.zip(self.resources.folders(project, agent).ok());
        let (events, id) = (self.events.clone(), agent.clone());
        let report_checks = self.prepare_report_checks(agent, project);
        let work = async move {
            report_checks.await?;
            if let Some((setup, folders)) = job
                && let Err(why) = setup.run_once(&folders).await
            {
                let text = format!("In the private workspace of {id}, {why}");
                events.send(ExecutorEvent::Finished(Box::new(Finished::Progress(text))));
            }
            Ok(None)
        };
        self.spawn(agent, work, move |agent, tree| Finished::Prepared {
            agent,
            activation,
            tree: tree.unwrap_or(Ok(None)),
        });
    }

    /// Agents that wake together wait for one run of the checks.
    fn prepare_report_checks(
        &mut self,
        agent: &AgentId,
        project: &Project,
    ) -> impl Future<Output = Result<(), StepFailure>> + use<> {
        let job = project.must_prepare_report_checks(agent).then(|| {
            let checks = AgentTeamChecks::new(&self.resources, &self.task_checks, project);
            (checks, self.workspace_lock(&ReportChecks::runner_id()), self.events.clone())
        });
        async move {
            let Some((checks, lock, events)) = job else { return Ok(()) };
            let _seat = lock.lock().await;
            if let Some(notice) = checks.prepare().await? {
                events.send(ExecutorEvent::Finished(Box::new(Finished::Progress(notice))));
            }
            Ok(())
        }
    }

    pub(super) fn check_report(&mut self, run: u64, project: &Project) {
        let checks = AgentTeamChecks::new(&self.resources, &self.task_checks, project);
        let unmerged = project.head().worktrees.iter().filter(|(_, it)| it.merged_into.is_none());
        let trees: Vec<_> = unmerged
            .map(|(agent, tree)| (agent.clone(), tree.clone(), self.workspace_lock(agent)))
            .collect();
        let locks: Vec<_> =
            project.spec().members().map(|it| self.workspace_lock(&it.id)).collect();
        let (stopped, stamp) = (self.resources.processes.stopped(), self.reloader.stamp.renewed());
        let work = async move {
            stopped.await;
            // A coding CLI holds its lock until it can write no more.
            for lock in locks {
                drop(lock.lock().await);
            }
            checks.run(trees).await
        };
        self.spawn(&ReportChecks::runner_id(), work, move |_, checked| Finished::ReportChecked {
            run,
            checked: checked.unwrap_or_else(|| StepFailure::from(BROKE).into()),
            touched_config: stamp.has_changed(),
        });
    }

    pub(super) fn commit_worktree(&mut self, agent: &AgentId, project: &Project) {
        while self.commits.try_join_next().is_some() {}
        let Some(tree) = project.worktree_of(agent).cloned() else { return };
        let (workspace_lock, events, agent) =
            (self.workspace_lock(agent), self.events.clone(), agent.clone());
        let stopped = self.resources.processes.stopped();
        self.commits.spawn(async move {
            stopped.await;
            let _seat = workspace_lock.lock().await;
            if let Err(error) = preparation::commit(&tree, &format!("Work of {agent}")).await {
                let text = format!(
                    "The work of {agent} is in its worktree, but was not committed: {error}"
                );
                events.send(ExecutorEvent::Finished(Box::new(Finished::Notice(text))));
            }
        });
    }

    pub(super) fn settle(
        &mut self,
        id: &TaskId,
        settlement: u32,
        committer: &Committer,
    ) -> Result<(), Error> {
        let task = committer.project().known_task(id)?;
        let state = (committer.project(), committer.journal());
        let job = Settlement::new(&self.resources, &self.task_checks, state, task)?;
        let stamp =
            (!committer.project().checks_due(id).is_empty()).then(|| self.reloader.stamp.renewed());
        let (workspace_lock, id) = (self.workspace_lock(&task.agent), id.clone());
        let stopped = self.resources.processes.stopped();
        let work = async move {
            stopped.await;
            let _seat = workspace_lock.lock().await;
            job.run().await
        };
        self.spawn(&task.agent, work, move |_, outcome| {
            let broke = || Settled { changes: Some(Err(BROKE.into())), ..Settled::default() };
            let outcome = outcome.unwrap_or_else(broke);
            let touched_config = stamp.is_some_and(|stamp| stamp.has_changed());
            Finished::Settled { task: id, settlement, outcome, touched_config }
        });
        Ok(())
    }

    pub(super) fn merge(&mut self, step: u64, committer: &Committer) -> Result<(), Error> {
        let Some(batch) = committer.project().head().queue.batch.clone() else { return Ok(()) };
        let state = (committer.project(), committer.journal());
        let job = MergeStep::new(&self.resources, &self.queue_checks, state, batch)?;
        self.spawn(&merge_queue_id(), job.run(), move |_, end| Finished::Merge {
            step,
            end: end.unwrap_or_else(|| MergeStepEnd::Failed(BROKE.into())),
        });
        Ok(())
    }

    /// A worktree that stays, for whatever reason, is left to `volery task cleanup`.
    pub(super) fn remove_worktree(&mut self, agent: &AgentId, project: &Project) {
        while self.commits.try_join_next().is_some() {}
        let tree = project.worktree_of(agent).filter(|tree| tree.path.exists());
        let Some(tree) = tree.cloned() else { return };
        let workspace_lock = self.workspace_lock(agent);
        let folder =
            project.task_of(agent).map(|it| self.resources.dir.task_folder(it.id.as_str()));
        self.commits.spawn(async move {
            let _seat = workspace_lock.lock().await;
            let is_landed = tree.landing.is_some();
            let safe =
                tree.changes.as_ref().filter(|_| is_landed).map_or(&tree.base, |it| &it.commit);
            if let Ok(repo) = repo_of(&tree).await
                && repo.remove_if_spent(&git_tree(&tree), safe).await.is_ok_and(|is_gone| is_gone)
                && let Some(folder) = folder
            {
                remove_downloads(&folder).await;
            }
        });
    }

    pub(super) fn remove_check_worktrees(&mut self) {
        let pools = [self.task_checks.clone(), self.queue_checks.clone()];
        for pool in pools.into_iter().filter(|pool| !pool.is_empty()) {
            let dir = self.resources.dir.clone();
            self.commits.spawn(async move { pool.clear(&dir).await });
        }
    }
}

/// A package manager's cache is as large as the worktree, and a backlog would leave one for each
/// task. Only a CLI's conversation is needed to continue.
async fn remove_downloads(task_folder: &Path) {
    let home = task_folder.join("home");
    let entries = fs::read_dir(&home).into_iter().flatten().flatten().map(|entry| entry.path());
    let spent: Vec<_> = entries.filter(|entry| !CliHome::has_conversations(&home, entry)).collect();
    for path in spent.into_iter().chain([task_folder.join("tmp")]) {
        let _ = volery_worktrees::delete(&path).await;
    }
}
