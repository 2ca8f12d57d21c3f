//! Commands to the project as a whole, such as send, stop, approve and answer. Whatever has to be
//! checked or started around one is done here, once for every front end. `volery run` and
//! `volery chat` are the exception: they hold a host already, and send to it directly.

use std::hash::{DefaultHasher, Hash, Hasher};

use volery_core::{ApprovalId, Timestamp};
use volery_project::{ApprovalView, Command, Error, ErrorKind, Receipt, View};

use crate::{Service, not_now};

/// A command that is on disk.
#[derive(Debug)]
pub struct Committed {
    pub receipt: Receipt,
    /// The live tasks that a stop has cancelled.
    pub cancelled_tasks: usize,
    /// The approval that it answered, as that stood.
    pub approval: Option<ApprovalView>,
}

/// What a person was looking at when they answered. An id alone would also fit a later run's
/// approval, and a report can be replaced while it is read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shown {
    /// With its [`report_hash`].
    Report(u64),
    /// With the time at which it was asked.
    Approval(ApprovalId, Timestamp),
}

/// Tells reports apart within one process.
pub fn report_hash(report: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    report.hash(&mut hasher);
    hasher.finish()
}

impl Shown {
    /// Refuses unless it still waits for an answer.
    pub fn check(self, view: &View) -> Result<(), Error> {
        let is_current = match self {
            Self::Report(hash) => view.report()?.is_some_and(|text| report_hash(&text) == hash),
            Self::Approval(id, asked_at) => {
                view.journal.approvals()?.iter().any(|it| (it.id, it.asked_at) == (id, asked_at))
            }
        };
        if is_current { Ok(()) } else { Err(Self::answered_elsewhere()) }
    }

    pub fn answered_elsewhere() -> Error {
        not_now("That has been answered elsewhere.")
    }
}

impl Service {
    /// Commits one command. It starts a host only for a task's sake: configured agents work when a
    /// person runs them.
    pub async fn commit(&self, command: Command) -> Result<Committed, Error> {
        let (mut cancelled_tasks, mut approval) = (0, None);
        let needs_host = match &command {
            Command::Stop => {
                let project = self.view()?.project()?;
                let live = || project.tasks().filter(|task| task.progress.status.is_live());
                cancelled_tasks = live().count();
                // Only a host closes a pane and commits a worktree.
                live().any(|task| task.definition.pane.is_some() || task.progress.tree.is_some())
            }
            Command::Answer(id, _) => {
                approval = self.view()?.approvals()?.into_iter().find(|it| it.id == *id);
                // A task goes on at once, as it does when it is steered.
                approval.as_ref().is_some_and(|it| it.task_id.is_some())
            }
            _ => false,
        };
        let command = command.once(self.key.clone());
        let link = match needs_host {
            true => match self.link().await {
                Ok(link) => Some(link),
                // A stop or a denial must not depend on whether agents could work here.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotReady | ErrorKind::NeedsTrust) =>
                {
                    None
                }
                Err(error) => return Err(error),
            },
            false => None,
        };
        let receipt = match link {
            Some(mut link) => link.ask(command).await?,
            None => self.connector.commit(command).await?,
        };
        Ok(Committed { receipt, cancelled_tasks, approval })
    }

    /// As [`Self::commit`], for an answer to something that the caller has shown to a person.
    pub async fn answer(&self, shown: Shown, command: Command) -> Result<Committed, Error> {
        shown.check(&self.view()?)?;
        self.commit(command).await
    }
}
