//! The operations on a project, written once for the command line, the TUI, the API, chat platforms,
//! the MCP server and agents' task tools. The host decides who may do what.
//!
//! `commands` has those on the project as a whole. The other modules have those on tasks and teams.

mod accounts;
mod args;
mod backlog;
mod branches;
mod call;
mod cleanup;
mod commands;
mod connection;
mod error_report;
mod host_watch;
mod landed_items;
mod list;
mod look;
mod merge;
mod plan;
mod steer;
mod submit;
mod tools;
mod undo;
mod undo_report;
mod wait;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use volery_core::Refusal;
use volery_project::{AgentIdentity, Command, Error, ProjectDir, Receipt, TaskCommand, View};
use volery_spec::{AgentId, TaskId, TeamId};

pub use accounts::Accounts;
pub use args::{
    CancelArgs, CleanupArgs, CoordinatorArgs, CreateTeamArgs, DeleteArgs, DeleteKind, GroupKind,
    ListArgs, ListKind, NoteArgs, NoteKind, Object, ProfileScope, ReportArgs, StartTeamArgs,
    StatusArgs, StatusKind, SteerArgs, SteerEvent, SteerKind, SteerTaskArgs, SteerTeamArgs,
    SubmitArgs, SubmitTeamArgs, TaskArgs, TaskSnapshotArgs, TeamArgs, TeamSnapshotArgs, WaitArgs,
    WaitMode,
};
pub use backlog::{BacklogOptions, BacklogWaiter};
pub use branches::Branch;
pub use call::ProjectHints;
pub use cleanup::{Kept, Sweep, SweepOptions, Swept, ignored_files};
pub use commands::{Committed, answered_elsewhere};
pub use connection::{Connection, Connector};
pub use error_report::ErrorReport;
pub use look::{TaskResult, TaskSnapshot};
pub use merge::Merge;
pub use plan::{Draft, PlanOutcome, Planning};
pub use steer::{Delivery, Handled, Reported, Skipped, Steered, TeamSteered};
pub use submit::{Accepted, Rejected, Submitted, TeamStarted, TeamSubmitted};
pub use tools::{Call, Offer, call_within, tools_for};
pub use undo::UndoTarget;
pub use undo_report::{FileUndo, Undo, UndoAction, WorkspaceUndo};
pub use wait::{Waited, WaitedTeam, Waiter};

/// Who asks.
#[derive(Debug, Clone)]
pub enum Caller {
    Person,
    /// The user's own agent, over MCP. It has the user's rights, but for those that lift a safeguard.
    Assistant,
    /// One that Volery runs.
    Agent(AgentIdentity),
}

/// One caller's way to one project. It holds nothing open between calls.
pub struct Service {
    dir: ProjectDir,
    caller: Caller,
    /// The caller's working directory.
    here: Option<PathBuf>,
    connector: Arc<dyn Connector>,
    key: Option<String>,
}

/// A connection that outlives a host's orderly end.
struct HostLink<'a> {
    service: &'a Service,
    client: Box<dyn Connection>,
}

impl Service {
    /// `here` is the caller's working directory, if it has one.
    pub fn new(
        dir: ProjectDir,
        caller: Caller,
        here: Option<PathBuf>,
        connector: Arc<dyn Connector>,
    ) -> Self {
        Self { dir, caller, here, connector, key: None }
    }

    /// For one request that sends one command, which is then carried out once however often it comes.
    #[must_use]
    pub fn with_key(self, key: Option<String>) -> Self {
        Self { key, ..self }
    }

    pub fn dir(&self) -> &ProjectDir {
        &self.dir
    }

    pub fn view(&self) -> Result<View, Error> {
        View::open(&self.dir)
    }

    fn is_person(&self) -> bool {
        matches!(self.caller, Caller::Person)
    }

    pub fn is_agent(&self) -> bool {
        matches!(self.caller, Caller::Agent(_))
    }

    fn own_agent(&self) -> Option<&AgentId> {
        if let Caller::Agent(identity) = &self.caller { Some(&identity.agent) } else { None }
    }

    fn own_task(&self) -> Option<TaskId> {
        self.own_agent()?.task().map(Into::into)
    }

    /// The task that is named, or else the caller's own.
    pub fn task_id(&self, written: Option<&str>) -> Result<TaskId, Error> {
        match written {
            Some(written) => Ok(self.view()?.task_named(written)?.id),
            None => self.own_task().ok_or_else(|| invalid("name the task (`task_id`)")),
        }
    }

    /// The team that is named, or else the caller's own.
    pub fn team_id(&self, written: Option<&str>) -> Result<TeamId, Error> {
        let view = self.view()?;
        match (written, self.own_task()) {
            (Some(written), _) => Some(view.team_named(written)?.id),
            (None, Some(own)) => view.task_named(own.as_str())?.definition.team,
            (None, None) => None,
        }
        .ok_or_else(|| invalid("name the team (`team_id`)"))
    }

    async fn link(&self) -> Result<HostLink<'_>, Error> {
        Ok(HostLink { service: self, client: self.connector.connect().await? })
    }

    async fn send(&self, command: TaskCommand) -> Result<Receipt, Error> {
        self.link().await?.send(command).await
    }

    /// Starts a host if there is none, and lets tasks that a limit holds try again.
    pub async fn resume(&self) -> Result<(), Error> {
        self.send(TaskCommand::Resume).await.map(drop)
    }
}

impl HostLink<'_> {
    async fn send(&mut self, command: TaskCommand) -> Result<Receipt, Error> {
        self.ask(Command::Task(command).once(self.service.key.clone())).await
    }

    async fn ask(&mut self, command: Command) -> Result<Receipt, Error> {
        loop {
            match self.client.deliver(command.clone()).await {
                Err(Error::HostLeft) if self.service.connector.can_reconnect() => {
                    self.client = self.service.connector.connect().await?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Waits until the journal shows something, or for `patience`. Returns the view that it used.
    async fn until(
        &mut self,
        patience: Duration,
        is_so: impl Fn(&View) -> Result<bool, Error>,
    ) -> Result<View, Error> {
        let (view, deadline) = (self.service.view()?, tokio::time::Instant::now() + patience);
        while !is_so(&view)? {
            match tokio::time::timeout_at(deadline, self.client.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(Error::HostLeft)) | Err(_) => break,
                Ok(Err(error)) => return Err(error),
            }
        }
        Ok(view)
    }
}

fn invalid(why: impl Into<String>) -> Error {
    Refusal::Invalid(why.into()).into()
}

fn not_now(why: impl Into<String>) -> Error {
    Refusal::NotNow(why.into()).into()
}

fn forbidden(why: impl Into<String>) -> Error {
    Refusal::Forbidden(why.into()).into()
}

/// Such as `a, b, c, d, e and more`, or `None` if there are no names.
fn first_few(mut names: impl Iterator<Item = impl ToString>) -> Option<String> {
    const SHOWN: usize = 5;
    let first: Vec<_> = names.by_ref().take(SHOWN).map(|name| name.to_string()).collect();
    let more = if names.next().is_some() { " and more" } else { "" };
    (!first.is_empty()).then(|| first.join(", ") + more)
}
