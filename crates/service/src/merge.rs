//! Merging worktrees into the user's checkout, by way of the merge queue.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::Instant;
use volery_core::{LandingStage, MergeTarget, Worktree};
use volery_project::{Error, LandingStatus, TaskCommand, View, repo_of};
use volery_spec::{AgentId, TaskId, TeamId};

use crate::host_watch::HostWatch;
use crate::{Service, forbidden, not_now};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Merge {
    pub branch: String,
    pub status: LandingStatus,
    /// `None` if the checkout had all of it already, or if it was not merged.
    pub merged_into: Option<String>,
    /// Why it was not merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The task whose agent has the work back. It is merged when that has mended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returned_to: Option<TaskId>,
}

impl Service {
    /// Returns the worktrees' owners. Nothing is queued unless all can be.
    pub async fn queue_merges(
        &self,
        written: &[String],
        runs_checks: bool,
    ) -> Result<Vec<AgentId>, Error> {
        self.may_merge()?;
        let mut owners = Vec::new();
        for name in written {
            let owner = self.branch(name)?.owner;
            owners.extend((!owners.contains(&owner)).then_some(owner));
        }
        self.queue(owners, None, runs_checks).await
    }

    /// All of the team's work is merged, or none.
    pub async fn queue_team_merge(
        &self,
        team: &TeamId,
        runs_checks: bool,
    ) -> Result<Vec<AgentId>, Error> {
        self.may_merge()?;
        let project = self.view()?.project()?;
        let row = project.known_team(team)?;
        if let Some(branch) = row.backlog.as_ref().and(row.settings.branch.as_ref()) {
            return Err(not_now(format!(
                "{team} is a backlog, whose work is on {branch}; merge that with Git"
            )));
        }
        if let Some(task) = project.members_of(team).iter().find(|task| task.progress.is_open()) {
            return Err(not_now(format!(
                "{} is still at work; wait for it, or cancel it",
                task.id
            )));
        }
        match project.work_of_team(team) {
            owners if owners.is_empty() => {
                Err(not_now(format!("no member of {team} has completed work on a branch")))
            }
            owners => self.queue(owners, Some(team.clone()), runs_checks).await,
        }
    }

    fn may_merge(&self) -> Result<(), Error> {
        if self.is_agent() { Err(forbidden("only the user may merge")) } else { Ok(()) }
    }

    async fn queue(
        &self,
        owners: Vec<AgentId>,
        team: Option<TeamId>,
        runs_checks: bool,
    ) -> Result<Vec<AgentId>, Error> {
        let (view, mut elsewhere, mut checked_out) = (self.view()?, Vec::new(), BTreeMap::new());
        let mut branches = BTreeMap::new();
        for owner in &owners {
            let tree = worktree(&view, owner)?;
            if !branches.contains_key(&tree.checkout) {
                // The queue reports a checkout that is gone, or on no branch.
                let branch = async { repo_of(&tree).await.ok()?.checked_out().await.ok()? }.await;
                branches.insert(tree.checkout.clone(), branch);
            }
            checked_out.extend(branches[&tree.checkout].clone().map(|it| (owner.clone(), it)));
            // A team's member goes to the team's branch first.
            if tree.landing.is_some_and(|it| it.target != MergeTarget::Checkout) {
                elsewhere.push(owner.clone());
            }
        }
        self.merges(&elsewhere).await?;
        let merge = TaskCommand::Merge { owners: owners.clone(), team, runs_checks, checked_out };
        self.send(merge).await?;
        Ok(owners)
    }

    /// Waits until each has been merged, refused, or given back to its agent.
    pub async fn merges(&self, owners: &[AgentId]) -> Result<Vec<Merge>, Error> {
        self.merges_within(owners, None).await
    }

    /// As `merges`, but once `patience` is over, some may still be queued.
    pub async fn merges_within(
        &self,
        owners: &[AgentId],
        patience: Option<Duration>,
    ) -> Result<Vec<Merge>, Error> {
        let (view, mut host) = (self.view()?, HostWatch::new(self));
        let deadline = patience.map(|patience| Instant::now() + patience);
        loop {
            let merges: Vec<Merge> =
                view.at_once(|| owners.iter().map(|owner| outcome(&view, owner)).collect())?;
            let is_queued = merges.iter().any(|merge| merge.status == LandingStatus::Queued);
            if !is_queued || deadline.is_some_and(|due| due <= Instant::now()) {
                return Ok(merges);
            }
            host.changed(deadline).await?;
        }
    }
}

fn worktree(view: &View, owner: &AgentId) -> Result<Worktree, Error> {
    let tree = match owner.task() {
        Some(id) => view.task_named(id)?.progress.tree,
        None => view.head()?.worktrees.remove(owner),
    };
    Ok(tree.unwrap_or_default())
}

fn outcome(view: &View, owner: &AgentId) -> Result<Merge, Error> {
    let Worktree { branch, landing, .. } = worktree(view, owner)?;
    let merge =
        |status| Merge { branch, status, merged_into: None, error: None, returned_to: None };
    Ok(match landing.map_or(LandingStage::Landed(None), |it| it.stage) {
        LandingStage::InReview(_) | LandingStage::Queued => merge(LandingStatus::Queued),
        LandingStage::Landed(merged_into) => Merge { merged_into, ..merge(LandingStatus::Landed) },
        LandingStage::Refused(why) => {
            Merge { error: Some(view.journal.body(&why)?), ..merge(LandingStatus::Refused) }
        }
        LandingStage::Returned => {
            Merge { returned_to: owner.task().map(Into::into), ..merge(LandingStatus::Returned) }
        }
    })
}
