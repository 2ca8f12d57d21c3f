//! Merging worktrees into the user's checkout, by way of the merge queue.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{LandingStage, Worktree};
use volery_project::{Error, TaskCommand, View};
use volery_spec::{AgentId, TaskId, TeamId};

use crate::host_watch::HostWatch;
use crate::{Service, forbidden, not_now};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Merge {
    pub branch: String,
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

    async fn queue(
        &self,
        owners: Vec<AgentId>,
        team: Option<TeamId>,
        runs_checks: bool,
    ) -> Result<Vec<AgentId>, Error> {
        if self.is_agent() {
            return Err(forbidden("only the user may merge"));
        }
        // A team's member goes to the team's branch first.
        self.merges(&owners).await?;
        self.send(TaskCommand::Merge { owners: owners.clone(), team, runs_checks }).await?;
        Ok(owners)
    }

    /// Waits until each has been merged, refused, or given back to its agent.
    pub async fn merges(&self, owners: &[AgentId]) -> Result<Vec<Merge>, Error> {
        let (view, mut host) = (self.view()?, HostWatch::new(self));
        loop {
            let merges =
                view.at_once(|| owners.iter().map(|owner| outcome(&view, owner)).collect())?;
            match merges {
                Some(merges) => return Ok(merges),
                None => host.changed(None).await?,
            }
        }
    }

    /// For a caller that does not wait for an agent.
    pub async fn merge(&self, written: &str) -> Result<Merge, Error> {
        if self.is_agent() {
            return Err(forbidden("only the user may merge"));
        }
        let owners = self.queue_merges(&[written.into()], true).await?;
        match self.merges(&owners).await?.remove(0) {
            Merge { returned_to: Some(task), .. } => Err(not_now(format!(
                "it conflicts, or fails the checks, so it went back to {task}. It is merged as soon as that has mended it"
            ))),
            Merge { error: Some(why), .. } => Err(not_now(why)),
            merged => Ok(merged),
        }
    }
}

/// `None` while it is in the queue.
fn outcome(view: &View, owner: &AgentId) -> Result<Option<Merge>, Error> {
    let task = owner.task().map(|id| view.task_named(id)).transpose()?;
    let tree = match &task {
        Some(task) => task.progress.tree.clone(),
        None => view.head()?.worktrees.remove(owner),
    };
    let Worktree { branch, landing, .. } = tree.unwrap_or_default();
    let mut merge = Merge { branch, merged_into: None, error: None, returned_to: None };
    match landing.map(|it| it.stage) {
        Some(LandingStage::InReview(_) | LandingStage::Queued) => return Ok(None),
        Some(LandingStage::Landed(commit)) => merge.merged_into = commit,
        Some(LandingStage::Refused(why)) => merge.error = Some(view.journal.body(&why)?),
        Some(LandingStage::Returned) => merge.returned_to = task.map(|task| task.id),
        None => {}
    }
    Ok(Some(merge))
}
