//! Commands to the project as a whole, such as send, stop, approve and answer. Whatever has to be
//! checked or started around one is done here, once for every front end.

use serde::de::IgnoredAny;
use volery_core::AnswerCode;
use volery_project::protocol::scoped_key;
use volery_project::{ApprovalView, Command, Error, ErrorKind, Receipt, UserMessage};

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

/// For an [`AnswerCode`] whose approval or report no longer waits.
pub fn answered_elsewhere() -> Error {
    not_now("That has been answered elsewhere.")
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
        let send = |command| self.deliver(command, needs_host);
        let receipt = self.commit_through(command, send).await?;
        Ok(Committed { receipt, cancelled_tasks, approval })
    }

    /// Commits one command for a front end that stays connected to a host, as `volery run` does.
    /// `send` hands the command to that host, so no other has to be started.
    pub async fn commit_through<Sending: Future<Output = Result<Receipt, Error>>>(
        &self,
        command: Command,
        send: impl FnOnce(Command) -> Sending,
    ) -> Result<Receipt, Error> {
        command.message().map(UserMessage::check).transpose()?;
        send(command.once(self.key.clone())).await
    }

    async fn deliver(&self, command: Command, needs_host: bool) -> Result<Receipt, Error> {
        if needs_host {
            match self.link().await {
                Ok(mut link) => return link.ask(command).await,
                // A stop or a denial must not depend on whether agents could work here.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotReady | ErrorKind::NeedsTrust) => {}
                Err(error) => return Err(error),
            }
        }
        self.connector.commit(command).await
    }

    /// As [`Self::commit`], for a person's answer. If they were `shown` an approval or a report,
    /// the command must answer that very one: a later run uses an approval's id again, and a
    /// report can be replaced while it is read.
    pub async fn answer(
        &self,
        shown: Option<&AnswerCode>,
        command: Command,
    ) -> Result<Committed, Error> {
        if let Some(shown) = shown
            && self.open_code(&command)?.as_ref() != Some(shown)
            && !self.is_repeat()?
        {
            return Err(answered_elsewhere());
        }
        self.commit(command).await
    }

    /// The code of what the command would answer now.
    fn open_code(&self, command: &Command) -> Result<Option<AnswerCode>, Error> {
        let view = self.view()?;
        Ok(match command {
            Command::Answer(id, _) => view
                .journal
                .approvals()?
                .iter()
                .find(|it| it.id == *id)
                .map(AnswerCode::of_approval),
            Command::Approve | Command::RequestChanges(_) => view.head()?.report_code(),
            _ => None,
        })
    }

    /// Whether the host has a receipt for this key, which it will give again.
    fn is_repeat(&self) -> Result<bool, Error> {
        let Some(key) = &self.key else { return Ok(false) };
        Ok(self.view()?.journal.receipt::<IgnoredAny>(&scoped_key(None, key))?.is_some())
    }
}
