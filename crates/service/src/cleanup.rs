//! Removing tasks that have ended, with their panes and worktrees. Their events stay.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Task, TaskStatus};
use volery_project::{Error, TaskCommand, TaskState};
use volery_spec::{TaskId, TeamCleanup, TeamId};

use crate::branches::{Branch, UNSETTLED, refused};
use crate::{ErrorReport, HostLink, Service, first_few, forbidden, not_now};

/// What to remove.
#[derive(Debug)]
pub enum Sweep {
    /// Tasks, or configured agents for their worktrees.
    Named(Vec<String>),
    /// Every task that has ended: of this team, and in one of these ways, if any is given.
    Ended { team: Option<TeamId>, statuses: Vec<TaskState> },
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SweepOptions {
    pub dry_run: bool,
    /// Unmerged work and ignored files go too.
    pub force: bool,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Swept {
    pub dry_run: bool,
    pub removed: Vec<String>,
    pub kept: Vec<Kept>,
    pub teams_removed: Vec<TeamId>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Kept {
    pub id: String,
    pub error: ErrorReport,
}

impl Service {
    pub async fn sweep(&self, sweep: Sweep, options: SweepOptions) -> Result<Swept, Error> {
        if options.force && !self.is_person() {
            return Err(forbidden("only the user may remove unmerged work"));
        }
        let project = self.view()?.project()?;
        let (names, swept_team) = match sweep {
            Sweep::Named(names) => (names, None),
            Sweep::Ended { team, statuses } => {
                let own = self.own_task().and_then(|id| project.task(id.as_str()));
                let is_wanted = |task: &&Task| {
                    let status = task.progress.status;
                    !status.is_live()
                        && (team.is_none() || task.definition.team == team)
                        && (statuses.is_empty() || statuses.contains(&status.into()))
                        && own.is_none_or(|own| project.is_over(own, task))
                };
                let mut tasks: Vec<&Task> = project.tasks().filter(is_wanted).collect();
                // Remove the newest first. An agent's right to remove a task comes through the
                // tasks between them, so those must go last.
                tasks.sort_by_key(|task| std::cmp::Reverse(task.number));
                (tasks.iter().map(|task| task.id.to_string()).collect(), team)
            }
        };
        let mut swept = Swept { dry_run: options.dry_run, ..Swept::default() };
        let mut link = None;
        for name in names {
            let removal = match Branch::of_agent(&project, &name) {
                Some(branch) => self.remove_agents(branch, options).await.map(|()| name.clone()),
                None => self.remove_task(&name, options, &mut link).await.map(|id| id.to_string()),
            };
            match removal {
                Ok(id) => swept.removed.push(id),
                Err(error) => swept.kept.push(Kept { id: name, error: error.into() }),
            }
        }
        let drops_teams = project.spec().teams.cleanup == TeamCleanup::DeleteEmptyTeam;
        for team in project.teams().filter(|_| drops_teams && !self.is_agent()) {
            let members = project.members_of(&team.id);
            let is_emptied = (!members.is_empty() || swept_team.as_ref() == Some(&team.id))
                && members.iter().all(|task| swept.removed.contains(&task.id.to_string()));
            if is_emptied && (options.dry_run || self.delete_team(&team.id).await.is_ok()) {
                swept.teams_removed.push(team.id.clone());
            }
        }
        Ok(swept)
    }

    /// Refused unless it has no tasks.
    pub async fn delete_team(&self, team: &TeamId) -> Result<(), Error> {
        self.send(TaskCommand::ForgetTeam(team.clone())).await.map(drop)
    }

    async fn remove_task<'a>(
        &'a self,
        written: &str,
        options: SweepOptions,
        link: &mut Option<HostLink<'a>>,
    ) -> Result<TaskId, Error> {
        let task = self.view()?.task_named(written)?;
        match task.progress.status {
            status if !status.is_final() => {
                let or = if status == TaskStatus::Blocked { "steer it" } else { "wait for it" };
                return Err(not_now(format!("it is {status}; cancel it first, or {or}")));
            }
            _ if task.progress.is_settling => return Err(not_now(format!("it is {UNSETTLED}"))),
            _ if task.progress.is_landing() => {
                return Err(not_now("it is being reviewed or merged"));
            }
            _ => {}
        }
        let branch = Branch::of_task(&task);
        if let Some(branch) = &branch {
            may_remove(branch, options).await?;
        }
        if !options.dry_run {
            let link = match link {
                Some(link) => link,
                None => link.insert(self.link().await?),
            };
            link.send(TaskCommand::Forget(task.id.clone())).await?;
            for branch in branch.iter().chain(&Branch::leftovers(&task, &self.dir)) {
                remove(branch).await.map_err(|error| {
                    not_now(format!(
                        "the task is gone, but not its branch {}: {error}",
                        branch.tree.branch
                    ))
                })?;
            }
        }
        Ok(task.id)
    }

    /// Removes a configured agent's worktree. Its next activation makes a new one.
    async fn remove_agents(&self, branch: Branch, options: SweepOptions) -> Result<(), Error> {
        if self.is_agent() {
            return Err(forbidden("only the user may remove an agent's worktree"));
        }
        if branch.is_in_use {
            return Err(not_now("it is at work"));
        }
        may_remove(&branch, options).await?;
        if options.dry_run { Ok(()) } else { remove(&branch).await }
    }
}

async fn may_remove(branch: &Branch, options: SweepOptions) -> Result<(), Error> {
    if options.force {
        return Ok(());
    }
    let (repo, tree) = (branch.repo().await?, &branch.tree);
    let name = branch.owner.task().unwrap_or(branch.owner.as_str());
    let mut reasons = Vec::new();
    if repo.has_unmerged_work(tree).await.map_err(refused)? {
        reasons.push(format!("unmerged work, which `volery task merge {name}` would merge"));
    }
    reasons.extend(repo.side_work(tree).await.map_err(refused)?.iter().map(ToString::to_string));
    let ignored = repo.ignored_work(tree).await.map_err(refused)?;
    if !ignored.is_empty() {
        reasons.push(format!("{} in {}", ignored_files(&ignored), tree.path.display()));
    }
    if reasons.is_empty() {
        return Ok(());
    }
    Err(not_now(format!(
        "it has {}. To delete it anyway, run `volery task delete {name} --force`",
        reasons.join(", and ")
    )))
}

/// Words for what `Repo::ignored_work` has found.
pub fn ignored_files(files: &[PathBuf]) -> String {
    let names = first_few(files.iter().map(|file| format!("{file:?}")));
    format!("ignored files that no merge takes ({})", names.unwrap_or_default())
}

async fn remove(branch: &Branch) -> Result<(), Error> {
    branch.repo().await?.remove(&branch.tree).await.map_err(refused)
}
