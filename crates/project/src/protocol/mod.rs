//! What front ends and the host say to each other.
//!
//! Events are not sent. A [`HostStatus`] says how far the journal has got, and a front end reads on from
//! its own cursor, so it misses nothing and cannot slow an agent down.

mod tasks;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_core::{
    AgendaAnswer, ApprovalId, Attached, BridgeEvent, CallId, ChargeOp, ChatChange, Checkpoint,
    Event, EventKind, MessageId, MessageKind, Outlook, PackRequest, Refusal, RequestId, SiteOp,
    UnattendedRun, Verdict,
};
use volery_spec::{AgentId, Priority, Spec, TaskId, TeamId, Tool, USER};

pub use self::tasks::{
    BacklogRequest, EngineChoice, ItemRequest, ReportRequest, TaskCommand, TaskInput, TaskRequest,
    TaskTimeout, TeamRequest,
};
use crate::{AgentIdentity, Error};

/// The longest message from a person.
const MESSAGE_BYTES: usize = 1 << 20;

/// Each sender has idempotency keys of its own.
pub fn scoped_key(by: Option<&AgentIdentity>, key: &str) -> String {
    format!("{}:{key}", by.map_or(USER, |identity| identity.agent.as_str()))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Command {
    /// Makes this the project's configuration, or asks first if an agent may have written it.
    Configure(Arc<Spec>),
    Run(Option<UserMessage>),
    RunUnattended(Option<UserMessage>, UnattendedRun),
    Start,
    Stop,
    Pause,
    Approve,
    RequestChanges(UserMessage),
    Send(UserMessage),
    Answer(ApprovalId, Verdict),
    OpenChat(AgentId),
    Converse(UserMessage),
    ResumeChat(AgentId),
    ChangeChat(AgentId, ChatChange<String>),
    /// Stops the chat's background processes.
    LeaveChat(AgentId),
    Interrupt(AgentId),
    Compact(AgentId),
    Task(TaskCommand),
    Toolpack(PackRequest<String>),
    Bridge(BridgeEvent<String>),
    ForgetSender(String),
    Charge(ChargeOp),
    Site(SiteOp),
    Checkpoint(Checkpoint),
    /// A configured agent's coding CLI or script calls a tool that only changes the project's state.
    /// The user can call the plan and schedule tools.
    Call {
        tool: Tool,
        arguments: serde_json::Value,
    },
    /// Asks `volery serve` to let go of a project that is not at work.
    StepAside,
    /// Is carried out once, however often it is sent with this key. The key and its effect are one
    /// transaction.
    Once {
        key: String,
        command: Box<Command>,
    },
}

/// A message from the user.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UserMessage {
    /// An agent or `#channel`. `None` means the coordinator.
    pub to: Option<String>,
    pub priority: Priority,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attached: Option<Attached>,
}

impl UserMessage {
    pub fn new(to: Option<String>, priority: Priority, text: String) -> Self {
        Self { to, priority, text, attached: None }
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.text.as_str() {
            text if text.trim().is_empty() => Err(Error::Usage("the message is empty".into())),
            text if text.len() > MESSAGE_BYTES => Err(Error::Usage(
                "a message holds at most 1 MiB; put longer text in a file that the agent can read"
                    .into(),
            )),
            _ => Ok(()),
        }
    }
}

impl Command {
    /// As `Once`, if there is a key.
    #[must_use]
    pub fn once(self, key: Option<String>) -> Self {
        match key {
            Some(key) => Self::Once { key, command: Box::new(self) },
            None => self,
        }
    }

    /// Whether it sets the configured agents to work.
    pub fn starts_agents(&self) -> bool {
        use Command::*;
        match self {
            Run(_) | RunUnattended(..) | Start | RequestChanges(_) | Converse(_)
            | ResumeChat(_) | Compact(_) => true,
            Once { command, .. } => command.starts_agents(),
            _ => false,
        }
    }

    pub fn message(&self) -> Option<&UserMessage> {
        match self {
            Self::Run(message) | Self::RunUnattended(message, _) => message.as_ref(),
            Self::RequestChanges(message) | Self::Send(message) | Self::Converse(message) => {
                Some(message)
            }
            Self::Once { command, .. } => command.message(),
            _ => None,
        }
    }
}

/// Says that a command is on disk.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(rename = "made")]
    pub created: Created,
    #[serde(rename = "pulse")]
    pub host_status: HostStatus,
}

/// What a command made.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Created {
    pub message: Option<MessageId>,
    pub chat: Option<AgentId>,
    pub task: Option<TaskId>,
    pub team: Option<TeamId>,
    /// The result of a plan or schedule call.
    pub answer: Option<Box<AgendaAnswer>>,
    /// An earlier command with the same key made all this.
    #[serde(default)]
    pub is_repeat: bool,
}

impl Created {
    pub fn of(events: &[Event]) -> Self {
        let mut created = Self::default();
        for event in events {
            match &event.kind {
                EventKind::MessageCreated(message) if message.kind == MessageKind::Message => {
                    created.message.get_or_insert(message.id);
                }
                EventKind::ChatOpened => created.chat.clone_from(&event.agent),
                EventKind::TaskSubmitted { task, .. } => created.task = Some(task.clone()),
                EventKind::TeamCreated { team } => created.team = Some(team.clone()),
                _ => {}
            }
        }
        created
    }
}

pub type HostReply = Result<Receipt, Refusal>;

/// The project as of its last commit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HostStatus {
    /// The last event's sequence number.
    pub seq: u64,
    pub outlook: Outlook,
    /// A host is running the agents.
    pub hosted: bool,
    /// Tasks would be held up if the host left.
    pub has_tasks: bool,
    /// Some tasks would fail if the host left, since their engine cannot be resumed.
    pub has_fragile_tasks: bool,
    /// The host has no terminal, and nobody who would pause it.
    pub is_background: bool,
    /// The host is `volery serve`, which stays when there is no work.
    #[serde(default)]
    pub is_served: bool,
    /// How many configurations this host has pinned.
    #[serde(default)]
    pub pins: u32,
}

impl HostStatus {
    /// The host is there for tasks, and leaves once it has no work.
    pub fn is_for_tasks(&self) -> bool {
        self.is_background && !self.is_served
    }
}

/// A piece of a reply, or of the output of a command in a chat, that is still arriving.
/// It is not journalled, and a slow listener misses some.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LiveDelta {
    pub agent: AgentId,
    pub request: RequestId,
    pub kind: DeltaKind,
    /// For text: how many bytes of it came before, so that a listener can tell that it missed some.
    pub offset: usize,
    pub text: String,
    /// For output: the call that runs the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeltaKind {
    Text,
    Reasoning,
    Arguments,
    Output,
}
