//! Everything that can happen to a project. Each accepted input is journalled with its time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority, Spec, Tool, Workspace};

use crate::{ApprovalId, CallId, RequestId, Stored, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Pins a new configuration.
    Configure(Arc<Spec>),
    /// Starts or resumes the work, whatever it takes.
    Run {
        message: Option<Draft>,
    },
    Start,
    Stop,
    /// Holds all work until the next `Run` or `Start`, keeping activations open.
    Pause,
    Approve,
    RequestChanges(Draft),
    /// A message from the user.
    Send(Draft),
    Answer {
        approval: ApprovalId,
        verdict: Verdict,
    },

    /// A process is ready to carry out effects. Until then the core asks for none.
    HostStarted,
    /// The host is leaving, and ends what is in flight.
    HostStopped,
    /// The last host died with no word on what was in flight.
    HostLost,
    /// A timer is due.
    Tick,

    ModelReplied {
        agent: AgentId,
        request: RequestId,
        reply: Stored,
        has_text: bool,
        /// One for each call of the reply, in order.
        intents: Vec<Intent>,
        usage: Usage,
    },
    ModelFailed {
        agent: AgentId,
        request: RequestId,
        error: String,
        /// `None` where trying again cannot help.
        retry: Option<Retry>,
        /// The provider may have worked on the request, so its input counts as spent.
        billed: bool,
    },
    ToolFinished {
        agent: AgentId,
        call: CallId,
        output: Stored,
        failed: bool,
    },
}

/// A message whose address has not been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    /// An agent, `user` or a `#channel`. `None` means the coordinator.
    pub to: Option<String>,
    pub priority: Priority,
    pub body: Stored,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// Allowed by `--yes`, with nobody looking. Refused for a call that leaves the sandbox.
    AllowUnseen,
    Deny {
        reason: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// The least wait that the provider asked for.
    pub after_ms: u64,
    /// A random number, which spreads out the retries of many agents.
    pub jitter: u8,
}

/// What a tool call asks for, once its arguments are parsed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// The call cannot run, and the model is told why.
    Invalid {
        reason: String,
    },
    Send(Draft),
    Wait {
        notify: Option<Notify>,
    },
    Submit {
        report: Stored,
    },
    /// Work outside the project's state, which the driver does.
    Act(Act),
}

impl Intent {
    pub fn tool(&self) -> Option<Tool> {
        match self {
            Self::Invalid { .. } => None,
            Self::Send(_) => Some(Tool::Send),
            Self::Wait { .. } => Some(Tool::Wait),
            Self::Submit { .. } => Some(Tool::Submit),
            Self::Act(act) => Some(act.tool),
        }
    }
}

/// Whom a waiting agent tells, and what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notify {
    /// `None` means the coordinator.
    pub to: Option<String>,
    pub reason: Option<Stored>,
}

/// The facts on which a call is let through. It may run only while they hold.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Act {
    pub tool: Tool,
    pub workspace: Workspace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escape: Option<Escape>,
}

/// How a call leaves the sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Escape {
    Network,
    Unsandboxed,
}
