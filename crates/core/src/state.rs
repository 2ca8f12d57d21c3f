//! The rows that a project's state is made of. Opening a project reads them and decides nothing.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority, Spec, Tool};

use crate::*;

/// The whole state.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub spec: Arc<Spec>,
    pub head: Head,
    pub agents: Vec<(AgentId, Agent)>,
    pub signals: Vec<(AgentId, Signal)>,
    pub timers: Vec<Timer>,
    pub approvals: Vec<Approval>,
    pub spend: Vec<Spend>,
}

/// A row to write, or with `None`, to delete.
#[derive(Debug, Clone, PartialEq)]
pub enum Change<'a> {
    Head(&'a Head),
    Agent(&'a AgentId, &'a Agent),
    Signal(SignalId, Option<(&'a AgentId, &'a Signal)>),
    Timer(TimerId, Option<&'a Timer>),
    Approval(ApprovalId, Option<&'a Approval>),
    Spend(Timestamp, &'a AgentId, Option<Amount>),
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
    pub report: Option<ContentId>,
    pub last_all_quiet_nudge: Option<Timestamp>,
    pub last_ids: LastIds,
    /// The project's budget ran out. Commands finish, and nothing else starts.
    pub limit: Option<Limit>,
    /// A person resumed after this signal, so the hops of those up to it do not count.
    pub forgiven: SignalId,
    /// By model: until when its provider asked to be left alone.
    pub resting: BTreeMap<String, Timestamp>,
    /// By model: the window that its provider's overflow error stated to this host.
    pub windows: BTreeMap<String, u64>,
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
    /// By model.
    pub usage: BTreeMap<String, Usage>,
    pub context: Option<Context>,
    /// The latest summary of its conversation.
    pub digest: Option<ContentId>,
    /// How often the default output cap has been doubled for it.
    pub cap_doublings: u32,
    /// The depth of the chain without progress that its latest activation is part of.
    pub hops: u32,
    /// Its latest distinct calls with their results.
    pub seen: VecDeque<Fingerprint>,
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
    pub fn total_usage(&self) -> Usage {
        self.usage.values().copied().sum()
    }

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

/// The agent's last request, as its provider counted it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub model: String,
    pub bytes: u64,
    pub input: u64,
    pub output: u64,
}

/// What one agent spent in one slice of the rolling window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// The slice's end.
    pub until: Timestamp,
    pub agent: AgentId,
    pub amount: Amount,
}

/// What counts against the limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub usd: Usd,
    pub tokens: u64,
    pub unpriced: u64,
}

/// A limit that holds work until a person resumes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Usd,
    Tokens,
    AgentUsd,
    AgentTokens,
    RepeatedCalls,
    HopsWithoutProgress,
}

/// What wakes an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: SignalId,
    pub priority: Priority,
    pub cause: Cause,
    /// Those of the activation that it came from.
    pub hops: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A new project's coordinator is to begin.
    Task,
    Message {
        id: MessageId,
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

impl Cause {
    pub fn users_message(&self) -> Option<MessageId> {
        match self {
            Self::Message { id, waker: Some(Address::User) } => Some(*id),
            _ => None,
        }
    }

    /// Who asked for the work.
    pub fn waker(&self) -> Option<Address> {
        match self {
            Self::Task => Some(Address::User),
            Self::Message { waker, .. } => waker.clone(),
            Self::Nudge { .. } | Self::Resume => None,
        }
    }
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
