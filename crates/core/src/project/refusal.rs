//! Why the core turns an input or a message down.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, NotReady, Priority, TaskId, TeamId};

use crate::{ApprovalId, GrantExtent, Status};

#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    #[error("there is no recipient `{name}`.{} Valid recipients: {}", guess(nearest), valid.join(", "))]
    UnknownRecipient { name: String, nearest: Option<String>, valid: Vec<String> },
    #[error("the communication policy lets you message only the coordinator, `{0}`")]
    OnlyCoordinator(AgentId),
    #[error("the communication policy allows you no priority more urgent than {0}")]
    TooUrgent(Priority),
    #[error("cannot {action}: the project is {status}. {}", next_step_hint(*status))]
    WrongStatus { action: String, status: Status },
    #[error("the project has no `task`, so it needs a message to start from: pass one with -m")]
    NothingToDo,
    #[error("the project has no agents")]
    NoAgents,
    #[error("approval {0} is not open; `volery approvals` lists the open ones")]
    NotOpen(ApprovalId),
    #[error(
        "approval {0} leaves the sandbox, might be denied or changes the configuration, so a person must answer it"
    )]
    NeedsPerson(ApprovalId),
    #[error(
        "approval {0} cannot be allowed for a whole {1}; `volery approvals` shows what it offers"
    )]
    NotOffered(ApprovalId, GrantExtent),
    #[error("`{0}` is at work")]
    Busy(AgentId),
    #[error("there is no task `{0}`; `volery task list` shows them")]
    UnknownTask(TaskId),
    #[error("there is no team `{0}`; `volery team list` shows them")]
    UnknownTeam(TeamId),
    #[error("{0}")]
    UnknownStrategy(String),
    #[error("{0}")]
    UnknownAdapter(String),
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The request does not fit the present state of its task or team.
    #[error("{0}")]
    NotNow(String),
    /// The asker may not do it.
    #[error("{0}")]
    Forbidden(String),
    /// The machine lacks a program or a key.
    #[error("{0}")]
    NotReady(String),
    #[error("this idempotency key was used for another request")]
    KeyReused,
    /// A result or tick that nothing waits for any more.
    #[error("nothing waits for this input")]
    Stale,
}

fn guess(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

fn next_step_hint(status: Status) -> &'static str {
    match status {
        Status::Initialized | Status::Stopped => "`volery run` starts it.",
        Status::Running => "No report is waiting for review.",
        Status::Submitted => "Answer its report with `volery approve` or `volery request-changes`.",
        Status::Completed => {
            "`volery run -m TEXT` reopens it, and `volery run --new` starts afresh."
        }
    }
}

impl From<NotReady> for Refusal {
    fn from(why: NotReady) -> Self {
        Self::NotReady(why.into())
    }
}
