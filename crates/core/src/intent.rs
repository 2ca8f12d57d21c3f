//! A model's reply as the core sees it: what each of its tool calls asks for.

use serde::{Deserialize, Serialize};
use volery_spec::{AgendaOp, AgentId, Tool, ToolName};

use crate::{CallFacts, ContentId, Fingerprint, UnroutedMessage};

/// All that the core needs of a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReplyMeta {
    pub id: ContentId,
    /// The reply has text that could be an answer. Blank text, reasoning alone and a tool call
    /// written as text do not count.
    pub has_text: bool,
    pub truncated: bool,
    /// Each call, with the fingerprint of its name and arguments.
    pub calls: Vec<(Intent, Fingerprint)>,
}

/// What a tool call asks for, once its arguments are parsed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// The call cannot run, and the model is told why.
    Invalid {
        reason: String,
    },
    Send(UnroutedMessage),
    Wait {
        notify: Option<Notify>,
    },
    Submit {
        report: ContentId,
    },
    Delegate(Delegation),
    Agenda(Box<AgendaOp<ContentId>>),
    /// Work outside the project's state, which the host does.
    #[serde(rename = "act")]
    Execute(CallFacts),
}

impl Intent {
    pub fn tool(&self) -> Option<ToolName> {
        Some(match self {
            Self::Invalid { .. } => return None,
            Self::Send(_) => Tool::Send.into(),
            Self::Wait { .. } => Tool::Wait.into(),
            Self::Submit { .. } => Tool::Submit.into(),
            Self::Delegate(delegation) => delegation.tool.into(),
            Self::Agenda(op) => op.tool().into(),
            Self::Execute(facts) => facts.tool.clone(),
        })
    }
}

/// Whom a waiting agent tells, and what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notify {
    /// `None` means the coordinator.
    pub to: Option<String>,
    pub reason: Option<ContentId>,
}

/// Work for a sub-agent, whose answer is the call's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delegation {
    /// `task`, or `skill` for a fork.
    pub tool: Tool,
    pub agent: AgentId,
    pub objective: ContentId,
    /// A model to use instead of the sub-agent's own.
    pub model: Option<String>,
    /// The sub-agent is shown the caller's conversation.
    pub with_context: bool,
}
