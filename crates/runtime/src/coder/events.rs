//! What passes between a turn of a coding CLI and the project process.

use std::sync::Arc;

use volery_coders::{CliEvent, TurnOutcome};
use volery_core::RequestId;
use volery_gateway::BudgetMessage;
use volery_spec::AgentId;

pub(crate) enum TurnEvent {
    Cli(CliEvent),
    /// A pane did not take the prompt with this id, for this reason.
    NotDelivered(u64, String),
    /// A pane shows this dialog, or none any more.
    Dialog(Option<String>),
    /// A pane has drawn nothing for a minute, or draws again.
    Idle(Option<String>),
    /// Its gateway is set up. See `volery_gateway::Gateway`.
    Gateway {
        meters_all: bool,
        advice: Option<String>,
    },
    /// One of its model calls starts or ends.
    Budget(BudgetMessage),
    Ended(TurnOutcome),
}

/// An event, with the turn that it belongs to.
pub(crate) type TurnReport = Box<(AgentId, RequestId, TurnEvent)>;

/// Held by an agent's CLI and by work on its worktree, so that only one of them runs at a time. It
/// carries the latest bookmark.
pub(crate) type WorkspaceLock = Arc<tokio::sync::Mutex<Option<String>>>;
