//! Signals, which wait in an inbox and wake its agent.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority};

use crate::{
    Address, ChatNote, ContentId, Instruction, MessageId, PackSignal, Plan, ProcessNews, Route,
    ScheduleId, SignalId, Takeover,
};

/// What wakes an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: SignalId,
    pub priority: Priority,
    pub cause: Cause,
    /// The hop count of the activation that sent it.
    pub hops: u32,
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
}

/// Why a signal was sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A new project's coordinator is to begin.
    Task,
    Message {
        id: MessageId,
        /// Who must be sent the answer, or be told of a failure.
        #[serde(rename = "waker")]
        requester: Option<Address>,
    },
    Nudge {
        nudge: Nudge,
        /// The configured text, which replaces the built-in one.
        text: Option<String>,
    },
    /// A nudge, with the plan as it stands.
    Plan {
        nudge: Nudge,
        plan: Box<Plan>,
    },
    /// A schedule's message. It never counts as a message from the user, even if the user made the
    /// schedule.
    Scheduled {
        message: MessageId,
        schedule: ScheduleId,
        #[serde(rename = "waker")]
        requester: Address,
    },
    /// The end or the question of a task that a configured agent or a chat started.
    TaskNews {
        message: MessageId,
        /// Who had asked the agent, and so is owed its answer.
        requester: Option<Address>,
    },
    /// The agent's work was broken off, and may go on.
    Resume,
    /// A sub-agent's or a task's work.
    Objective {
        body: ContentId,
        context: Option<InheritedContext>,
    },
    /// Another engine has had the task. The conversation starts anew with this.
    Takeover(Box<Takeover>),
    /// The user wants its conversation summarised. The model is not shown this.
    Compact,
    Pack(Box<PackSignal>),
    Process(Box<ProcessNews>),
    Notes(Vec<ChatNote>),
}

/// An agent's conversation as it stood when it made a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InheritedContext {
    pub agent: AgentId,
    pub digest: Option<ContentId>,
}

impl Cause {
    pub fn instruction(&self) -> Option<Instruction> {
        match self {
            Self::Objective { body, .. } => Some(Instruction::Objective(*body)),
            Self::Takeover(takeover) => Some(Instruction::Objective(takeover.brief)),
            _ => self.users_message().map(Instruction::Message),
        }
    }

    pub fn message(&self) -> Option<MessageId> {
        match self {
            Self::Message { id, .. }
            | Self::Scheduled { message: id, .. }
            | Self::TaskNews { message: id, .. } => Some(*id),
            _ => None,
        }
    }

    pub fn nudge(&self) -> Option<Nudge> {
        match self {
            Self::Nudge { nudge, .. } | Self::Plan { nudge, .. } => Some(*nudge),
            _ => None,
        }
    }

    pub fn users_message(&self) -> Option<MessageId> {
        match self {
            Self::Message { id, requester: Some(Address::User) } => Some(*id),
            _ => None,
        }
    }

    /// Returns who asked for the work.
    pub fn requester(&self) -> Option<Address> {
        match self {
            Self::Task => Some(Address::User),
            Self::Message { requester, .. } | Self::TaskNews { requester, .. } => requester.clone(),
            Self::Scheduled { requester, .. } => Some(requester.clone()),
            Self::Nudge { .. }
            | Self::Plan { .. }
            | Self::Resume
            | Self::Objective { .. }
            | Self::Takeover(_)
            | Self::Compact
            | Self::Process(_)
            | Self::Notes(_)
            | Self::Pack(_) => None,
        }
    }
}

/// An automatic reminder that wakes an agent which has stopped too early.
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
    /// A nudge about an open plan. Its attempts count the nudges since the plan last made progress.
    Plan,
}
