//! What passes between a turn of a coding CLI and the host.

use std::sync::Arc;

use volery_coders::{CliEvent, Ending};
use volery_core::RequestId;
use volery_spec::AgentId;

pub(crate) enum TurnEvent {
    Cli(CliEvent),
    NotHeard(u64, String),
    Dialog(Option<String>),
    Still(Option<String>),
    Ended(Ending),
}

/// An event, with the turn that it belongs to.
pub(crate) type TurnReport = Box<(AgentId, RequestId, TurnEvent)>;

/// Held by an agent's CLI and by work on its worktree, so that each waits for the one before to let
/// go. It carries the latest bookmark.
pub(crate) type WorkspaceLock = Arc<tokio::sync::Mutex<Option<String>>>;
