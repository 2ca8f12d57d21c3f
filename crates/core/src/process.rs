//! Commands that go on in the background after their call.

use std::fmt;

use serde::{Deserialize, Serialize};
use volery_spec::AgentId;

use crate::{ContentId, Timestamp};

/// A background process that the host has started, and has not seen end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BackgroundProcess {
    pub agent: AgentId,
    /// Each agent counts its own.
    pub number: u32,
    /// On one short line.
    pub command: String,
    pub started_at: Timestamp,
    /// It could write to the project's root.
    pub may_touch_config: bool,
    /// The host has been told to stop it.
    pub is_stopping: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessOp {
    /// The agent's running call has started it.
    Started { agent: AgentId, number: u32, command: String },
    Ended {
        agent: AgentId,
        number: u32,
        end: ProcessEnd,
        /// The last of what the agent has not read.
        output: Option<ContentId>,
        /// A running call of the agent's tells it so.
        is_told: bool,
    },
    /// The user has left this chat.
    ChatLeft(AgentId),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessEnd {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Stopped,
    /// It did not start, or its sandbox failed.
    Failed(String),
    /// The host died, and the process with it.
    Lost,
}

/// What an agent is told of one of its processes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProcessNews {
    pub number: u32,
    pub command: String,
    /// `None` if it is still running.
    pub end: Option<ProcessEnd>,
    pub output: Option<ContentId>,
}

/// Goes on from the process's name.
impl fmt::Display for ProcessEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out and was killed"),
            Self::Stopped => f.write_str("was stopped"),
            Self::Failed(why) => write!(f, "failed: {why}"),
            Self::Lost => f.write_str("was lost when Volery was killed"),
        }
    }
}
