//! The rows that a project's state is made of. Opening a project reads them and decides nothing.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority, Spec, Tool};

use crate::{
    ActivationId, Address, ApprovalId, CallId, ContentId, Escape, Finish, Intent, MessageId,
    RequestId, SignalId, Stored, TimerId, Timestamp, Usage,
};

/// The whole state.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub spec: Arc<Spec>,
    pub head: Head,
    pub agents: Vec<(AgentId, Agent)>,
    pub signals: Vec<(AgentId, Signal)>,
    pub timers: Vec<Timer>,
    pub approvals: Vec<Approval>,
}

/// A row to write, or with `None`, to delete.
#[derive(Debug, Clone, PartialEq)]
pub enum Change<'a> {
    Head(&'a Head),
    Agent(&'a AgentId, &'a Agent),
    Signal(SignalId, Option<(&'a AgentId, &'a Signal)>),
    Timer(TimerId, Option<&'a Timer>),
    Approval(ApprovalId, Option<&'a Approval>),
}

/// What belongs to the project as a whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub status: Status,
    pub paused: bool,
    /// A host has started and not been seen to end.
    pub hosted: bool,
    /// The team has been given something to do.
    pub begun: bool,
    /// The latest report.
    pub report: Option<Stored>,
    pub last_all_quiet_nudge: Option<Timestamp>,
    pub last_ids: LastIds,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastIds {
    pub activation: ActivationId,
    pub approval: ApprovalId,
    pub message: MessageId,
    pub signal: SignalId,
    pub timer: TimerId,
}

/// Agents work only while the project is `Running`; in other states their signals wait.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Initialized,
    Running,
    Submitted,
    Completed,
    Stopped,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Initialized => "initialized",
            Self::Running => "running",
            Self::Submitted => "submitted",
            Self::Completed => "completed",
            Self::Stopped => "stopped",
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub state: AgentState,
    /// When `state` last changed its kind.
    pub since: Timestamp,
    /// Who gave the agent the work that it has not finished.
    pub wakers: Vec<Waker>,
    /// Counts requests, so that a late result cannot be taken for the current one.
    pub last_request: RequestId,
    /// Replies in the agent's whole history.
    pub replies: u64,
    pub usage: Usage,
    pub context: Context,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    #[default]
    Quiet,
    Running(Box<Activation>),
    Failed {
        activation: ActivationId,
        error: String,
    },
}

impl Agent {
    pub fn activation(&self) -> Option<&Activation> {
        match &self.state {
            AgentState::Running(activation) => Some(activation),
            AgentState::Quiet | AgentState::Failed { .. } => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waker {
    pub address: Address,
    /// Told once only, or two agents that keep failing would wake each other for ever.
    pub told_of_failure: bool,
}

/// The size of an agent's conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// The last request's input, as the provider counted it.
    pub counted_tokens: u64,
    /// The text added since.
    pub new_bytes: u64,
}

impl Context {
    pub fn tokens(&self) -> u64 {
        self.counted_tokens.saturating_add(Usage::tokens_in(self.new_bytes))
    }
}

/// One stretch of an agent's work, from waking to going quiet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activation {
    pub id: ActivationId,
    pub phase: Phase,
    /// Holds one of the project's concurrency slots.
    pub seated: bool,
    /// Only a P0 newer than this interrupts: older ones were left out for want of room.
    pub newest_signal: SignalId,
    /// The nudge that started it.
    pub nudge: Option<Nudge>,
    pub useful: bool,
    /// Failed requests since the last reply.
    pub retries: u32,
    pub tally: Tally,
}

/// What an activation has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub replies: u32,
    pub tool_calls: u32,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The next step is a model request.
    Ready,
    Thinking,
    /// A retry timer is open.
    Backoff,
    Round(Round),
}

/// The tool calls of one reply. The model is not called again until each is closed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub reply: ContentId,
    pub calls: Vec<Call>,
    /// Ends the activation when the round closes.
    pub finish: Option<Finish>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub intent: Intent,
    pub state: CallState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Queued,
    Asking(ApprovalId),
    /// Through the gate, and not yet started.
    Cleared,
    Running,
    Closed,
}

/// What wakes an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: SignalId,
    pub priority: Priority,
    pub cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A new project's coordinator is to begin.
    Task,
    Message {
        id: MessageId,
        bytes: u64,
        /// Who is owed an answer, or word of a failure.
        waker: Option<Address>,
    },
    Nudge {
        nudge: Nudge,
        /// The configured text, which replaces the built-in one.
        text: Option<String>,
    },
    /// The agent's work was broken off, and may go on.
    Resume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nudge {
    pub kind: NudgeKind,
    /// Counts nudges of this kind in a row, from 1.
    pub attempt: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NudgeKind {
    NoEffect,
    Failed,
    AllQuiet,
}

/// Lasts until it fires or its agent's state changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    pub id: TimerId,
    pub agent: AgentId,
    pub due: Timestamp,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Retry,
    Nudge(Nudge),
    Monitor { rule: String, attempt: u32 },
}

/// A call that waits for a person. Its exact arguments are in the stored reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub agent: AgentId,
    pub call: CallId,
    pub tool: Tool,
    pub escape: Option<Escape>,
    pub asked_at: Timestamp,
}
