//! The work in a task's or a configured agent's worktree.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Project, Task};
use volery_project::{Command, Error, ProjectDir, TaskCommand, git_tree};
use volery_spec::{AgentId, text};
use volery_worktrees::{Merged, Repo, Tree};

use crate::{Service, forbidden, not_now};

const SUBJECT_CHARS: usize = 72;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Merge {
    pub branch: String,
    /// `None` if the checkout had all of it already.
    pub merged_into: Option<String>,
}

/// The state of a task whose host was killed while it was being settled. Commands that only tidy up
/// start no host, so they tell the user this.
pub(super) const UNSETTLED: &str =
    "still being committed. If that was interrupted, `volery task resume` finishes it";

/// A worktree, and whose it is.
pub struct Branch {
    pub owner: AgentId,
    pub tree: Tree,
    checkout: PathBuf,
    /// Its owner may still write to it.
    pub is_in_use: bool,
    subject: String,
}

impl Branch {
    pub fn of_task(task: &Task) -> Option<Self> {
        let Task { id, progress, .. } = task;
        Some(Self {
            owner: task.agent.clone(),
            tree: git_tree(progress.tree.as_ref()?),
            checkout: progress.tree.as_ref()?.checkout.clone(),
            is_in_use: progress.status.is_live() || progress.is_settling,
            subject: format!("Task {id}"),
        })
    }

    /// The worktrees that a task leaves if it ends while its own is being made, or while its checks
    /// run. Neither holds work.
    pub fn leftovers(task: &Task, dir: &ProjectDir) -> Vec<Self> {
        let mut folders = task.definition.cwd.ancestors().take_while(|folder| folder.is_dir());
        let Some(checkout) = folders.find(|folder| folder.join(".git").exists()) else {
            return Vec::new();
        };
        let half_made = task.progress.tree.is_none().then(|| task.id.to_string());
        let places = half_made
            .into_iter()
            .chain([format!("{}-checks", task.id)])
            .map(|name| dir.task_worktree(&name));
        let branch = |(path, branch)| Self {
            owner: task.agent.clone(),
            tree: Tree { path, branch, base: String::new() },
            checkout: checkout.into(),
            is_in_use: false,
            subject: String::new(),
        };
        places.filter(|(path, _)| path.exists()).map(branch).collect()
    }

    pub fn of_agent(project: &Project, name: &str) -> Option<Self> {
        let (owner, known) = project.head().worktrees.get_key_value(name)?;
        let is_in_use = project.agents().any(|(id, agent)| {
            id.task().is_none() && id.base() == *owner && agent.activation().is_some()
        });
        let subject = format!("The work of {owner}");
        Some(Self {
            owner: owner.clone(),
            tree: git_tree(known),
            checkout: known.checkout.clone(),
            is_in_use,
            subject,
        })
    }

    pub async fn repo(&self) -> Result<Repo, Error> {
        Repo::reopen(&self.checkout).await.map_err(refused)
    }
}

pub(super) fn refused(error: volery_worktrees::Error) -> Error {
    not_now(error.to_string())
}

impl Service {
    fn branch(&self, written: &str) -> Result<Branch, Error> {
        let view = self.view()?;
        let project = view.project()?;
        if let Some(branch) = Branch::of_agent(&project, written) {
            return Ok(branch);
        }
        if project.spec().member(written).is_some() {
            return Err(not_now(format!("`{written}` has no worktree")));
        }
        let task = view.task_named(written)?;
        let branch = Branch::of_task(&task).ok_or_else(|| match task.definition.worktree {
            true => not_now(format!("{} has not made its worktree", task.id)),
            false if task.definition.may_delegate => not_now(format!(
                "{} has no worktree. Those of its members are in `volery task list`",
                task.id
            )),
            false => not_now(format!(
                "{} has no worktree: it works in the checkout itself, so use `git diff`",
                task.id
            )),
        })?;
        let subject = text::one_line(&view.text(task.definition.objective)?, SUBJECT_CHARS);
        Ok(Branch { subject: format!("{subject}\n\n{}", branch.subject), ..branch })
    }

    /// The patch against its base, with what is not yet committed.
    pub async fn diff(&self, written: &str) -> Result<Vec<u8>, Error> {
        let branch = self.branch(written)?;
        branch.repo().await?.diff(&branch.tree).await.map_err(refused)
    }

    pub async fn merge(&self, written: &str) -> Result<Merge, Error> {
        if self.is_agent() {
            return Err(forbidden("only the user may merge"));
        }
        let branch = self.branch(written)?;
        if branch.is_in_use {
            let task = self.view()?.task_named(written).ok();
            let has_ended = task.is_some_and(|task| !task.progress.status.is_live());
            let state =
                if has_ended { UNSETTLED } else { "still at work; wait for it, or cancel it" };
            return Err(not_now(format!("{written} is {state}")));
        }
        let merged = branch.repo().await?.merge(&branch.tree, &branch.subject).await;
        let merged = merged.map_err(|error| match error {
            volery_worktrees::Error::Conflict { .. } => {
                not_now(format!("{error}. Resolve it with `git merge {}`", branch.tree.branch))
            }
            other => refused(other),
        });
        let merged_into = match merged? {
            Merged::Already => None,
            Merged::Into { commit } => {
                let merged = TaskCommand::Merged { owner: branch.owner, into: commit.clone() };
                self.connector.commit(Command::Task(merged)).await?;
                Some(commit)
            }
        };
        Ok(Merge { branch: branch.tree.branch, merged_into })
    }
}
