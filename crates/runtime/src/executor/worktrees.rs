//! Starts the work of `preparation`, each piece after the agent's CLI and background processes have let
//! go.

use volery_core::{ActivationId, Project};
use volery_project::Error;
use volery_spec::{AgentId, TaskId, Tool, Workspace};

use super::baseline::TaskBaseline;
use super::preparation::{self, WorktreePlan, off_thread};
use super::settlement::{Settled, Settlement};
use super::setup::Setup;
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
        let baseline = task.and_then(|task| TaskBaseline::of(&self.resources, project, task));
        let has_worktree = task.is_none_or(|task| task.definition.worktree);
        let plan = has_worktree.then(|| WorktreePlan::for_agent(&self.resources, project, agent));
        let resources = self.resources.clone();
        let work = async move {
            if let Some(baseline) = baseline {
                let taken = off_thread(move || baseline.take()).await;
                taken.map_err(|why| format!("the state of its files was not recorded: {why}"))?;
            }
            let Some(plan) = plan else { return Ok(None) };
            let created = async { plan?.make().await }.await;
            if created.is_err() {
                // The error has the setup's output, and a setup often reads the checkout's `.env`.
                let _ =
                    tokio::task::spawn_blocking(move || resources.secrets.scan(&resources.project))
                        .await;
            }
            created.map(Some).map_err(|why| format!("its worktree could not be made: {why}"))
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
        let work = async move {
            if let Some((setup, folders)) = job
                && let Err(why) = setup.run_once(&folders).await
            {
                let text = format!("In the private workspace of {id}, {why}");
                events.send(ExecutorEvent::Finished(Box::new(Finished::Progress(text))));
            }
        };
        self.spawn(agent, work, move |agent, _| Finished::Prepared {
            agent,
            activation,
            tree: Ok(None),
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
        let objective = committer.journal().content(task.definition.objective)?;
        let job = Settlement::new(&self.resources, committer.project(), task, objective.text());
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
}
