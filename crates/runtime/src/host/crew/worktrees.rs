//! Starts the work of `groundwork`, each piece after the agent's CLI has let go.

use volery_core::*;
use volery_spec::{AgentId, TaskId};

use super::Crew;
use super::baseline::Baseline;
use super::groundwork::{self, Blueprint, off_thread};
use super::settlement::{Settled, Settlement};
use crate::Error;
use crate::host::{Finished, Ledger, Mail};

const BROKE: &str = "Volery itself failed";

impl Crew {
    pub(super) fn make_worktree(
        &mut self,
        agent: &AgentId,
        activation: ActivationId,
        project: &Project,
    ) {
        let task = project.task_of(agent);
        let baseline = task.and_then(|task| Baseline::of(&self.kit, project, task));
        let has_worktree = task.is_none_or(|task| task.order.worktree);
        let blueprint = has_worktree.then(|| Blueprint::for_agent(&self.kit, project, agent));
        let kit = self.kit.clone();
        let work = async move {
            if let Some(baseline) = baseline {
                let taken = off_thread(move || baseline.take()).await;
                taken.map_err(|why| format!("the state of its files was not recorded: {why}"))?;
            }
            let Some(blueprint) = blueprint else { return Ok(None) };
            let made = async { blueprint?.make().await }.await;
            if made.is_err() {
                // The error has the setup's output, and a setup often reads the checkout's `.env`.
                let _ = tokio::task::spawn_blocking(move || kit.secrets.scan(&kit.project)).await;
            }
            made.map(Some).map_err(|why| format!("its worktree could not be made: {why}"))
        };
        self.spawn(agent, work, move |agent, tree| Finished::Prepared {
            agent,
            activation,
            tree: tree.unwrap_or_else(|| Err(BROKE.into())),
        });
    }

    pub(super) fn commit_worktree(&mut self, agent: &AgentId, project: &Project) {
        while self.commits.try_join_next().is_some() {}
        let Some(tree) = project.worktree_of(agent).cloned() else { return };
        let (seat, mail, agent) = (self.seat(agent), self.host.mail.clone(), agent.clone());
        self.commits.spawn(async move {
            let _seat = seat.lock().await;
            if let Err(error) = groundwork::commit(&tree, &format!("Work of {agent}")).await {
                let text = format!(
                    "The work of {agent} is in its worktree, but was not committed: {error}"
                );
                let _ = mail.send(Mail::Finished(Box::new(Finished::Mishap(text))));
            }
        });
    }

    pub(super) fn settle(
        &mut self,
        id: &TaskId,
        settlement: u32,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let task = ledger.project().known_task(id)?;
        let objective = ledger.journal().content(task.order.objective)?;
        let job = Settlement::new(&self.kit, ledger.project(), task, objective.text());
        let seal =
            (!ledger.project().checks_due(id).is_empty()).then(|| self.reloader.seal.renewed());
        let (seat, id) = (self.seat(&task.agent), id.clone());
        let work = async move {
            let _seat = seat.lock().await;
            job.run().await
        };
        self.spawn(&task.agent, work, move |_, outcome| {
            let broke = || Settled { changes: Some(Err(BROKE.into())), ..Settled::default() };
            let outcome = outcome.unwrap_or_else(broke);
            let touched_config = seal.is_some_and(|seal| seal.is_broken());
            Finished::Settled { task: id, settlement, outcome, touched_config }
        });
        Ok(())
    }
}
