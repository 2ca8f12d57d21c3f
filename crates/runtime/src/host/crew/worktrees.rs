//! Starts the work of `groundwork`, each piece after the agent's CLI has let go.

use volery_core::*;
use volery_spec::{AgentId, TaskId};

use super::Crew;
use super::groundwork::{self, Blueprint, Settlement};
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
        let blueprint = Blueprint::for_agent(&self.kit, project, agent);
        let work = async move { blueprint?.make().await };
        self.spawn(agent, work, move |agent, tree| {
            let tree = tree.unwrap_or_else(|| Err(BROKE.into()));
            Finished::Prepared {
                agent,
                activation,
                tree: tree.map_err(|why| format!("its worktree could not be made: {why}")),
            }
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
        let job = Settlement::new(self.kit.clone(), ledger.project(), task, objective.text());
        let seal =
            (!ledger.project().checks_due(id).is_empty()).then(|| self.reloader.seal.renewed());
        let (seat, id) = (self.seat(&task.agent), id.clone());
        let work = async move {
            let _seat = seat.lock().await;
            job.run().await
        };
        self.spawn(&task.agent, work, move |_, outcome| {
            let (changes, checks) = outcome.unwrap_or((Some(Err(BROKE.into())), None));
            let touched_config = seal.is_some_and(|seal| seal.is_broken());
            Finished::Settled { task: id, settlement, changes, checks, touched_config }
        });
        Ok(())
    }
}
