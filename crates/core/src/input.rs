//! Everything that can happen to a project. Each accepted input is journalled with its time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use volery_spec::{AgendaOp, AgentId, Priority, Spec, TaskId, Tool, ToolName};

use crate::{
    ActivationId, ApprovalId, Bookmark, BridgeEvent, CallFacts, CallId, Changes, ChargeOp, Checks,
    CoderEvent, ContentId, Findings, Fingerprint, Fork, PackRequest, Places, Rates, RequestId,
    TaskOp, Usage, Worktree,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Pins a new configuration.
    Configure(Arc<Spec>),
    /// The files give another configuration, and an agent may have changed them.
    ProposeConfig(ContentId),
    /// The files give the pinned configuration.
    ConfigVerified,
    /// The files changed and do not load.
    ConfigRejected(ContentId),
    /// Something for the user to know, which changes nothing.
    Notice(String),
    /// Starts or resumes the work, whatever it takes.
    Run {
        message: Option<UnroutedMessage>,
    },
    Start,
    Stop,
    /// Holds all work until the next `Run` or `Start`, keeping activations open.
    Pause,
    Approve,
    RequestChanges(UnroutedMessage),
    /// A message from the user.
    Send(UnroutedMessage),
    /// Makes a chat with the agent, or with the coordinator.
    OpenChat(Option<String>),
    /// A message in a chat. It resumes whatever would keep the chat from answering.
    Converse(UnroutedMessage),
    /// Goes on with a chat's turn.
    ResumeChat(AgentId),
    /// Ends the agent's activation, and those of its sub-agents.
    Interrupt(AgentId),
    /// Has the agent's conversation summarised now.
    Compact(AgentId),
    Answer {
        approval: ApprovalId,
        verdict: Verdict,
    },
    /// `by` is the task whose agent asks, or `None` for the user.
    Task {
        by: Option<TaskId>,
        op: TaskOp,
    },
    /// The user changes a plan or a schedule.
    Agenda(Box<AgendaOp<ContentId>>),
    /// A coding CLI calls a tool that only changes the project's state.
    CoderActs {
        agent: AgentId,
        intent: Intent,
    },
    /// So does a script that one of an agent's commands runs.
    ScriptActs {
        agent: AgentId,
        intent: Intent,
    },
    /// A custom toolpack sends a message or a signal.
    PackActs(Box<PackRequest>),
    Bridge(Box<BridgeEvent<ContentId>>),
    /// Takes back the answer to the approval of the person with this id on a platform.
    ForgetSender(String),
    Charge(Box<ChargeOp>),
    /// The inputs before this one were another project's.
    Forked(Box<Fork>),
    /// The project was restored from a backup, in another place.
    Relocated(Box<Places>),

    /// A process is ready to carry out effects. Until then the core asks for none.
    HostStarted,
    /// The same, but configured agents stay as they are until a person starts them.
    HostStartedForTasks,
    /// The host is leaving, and ends what is in flight.
    HostStopped,
    /// The last host died with no word on what was in flight.
    HostLost,
    /// A timer is due.
    Tick,

    /// What the call that asks would change.
    Previewed {
        approval: ApprovalId,
        diff: ContentId,
    },
    /// The request that the agent would make now, or why it cannot make one.
    #[serde(rename = "quoted")]
    Estimated {
        agent: AgentId,
        #[serde(rename = "quote")]
        estimate: Result<RequestEstimate, String>,
    },
    ModelReplied {
        agent: AgentId,
        request: RequestId,
        reply: ReplyMeta,
        usage: Usage,
    },
    Summarized {
        agent: AgentId,
        request: RequestId,
        digest: ContentId,
        usage: Usage,
    },
    ModelFailed {
        agent: AgentId,
        request: RequestId,
        error: String,
        remedy: Remedy,
        /// The provider may have worked on the request, so its input counts as spent, and so does
        /// this much output.
        billed: Option<u64>,
        /// The provider's own count, which then counts instead.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reported: Option<Usage>,
    },
    ToolFinished {
        agent: AgentId,
        call: CallId,
        output: ContentId,
        fingerprint: Fingerprint,
        failed: bool,
        /// A configuration file changed while it ran.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        touched_config: bool,
    },
    /// The call did not run, and none like it can until a person acts. The activation fails.
    ToolUnavailable {
        agent: AgentId,
        call: CallId,
        error: String,
    },
    Prepared {
        agent: AgentId,
        activation: ActivationId,
        /// `None` for a task that needed only its baseline.
        tree: Result<Option<Worktree>, String>,
    },
    Coder {
        agent: AgentId,
        request: RequestId,
        news: CoderEvent,
    },
    /// It counts also when its turn has been cancelled.
    CoderSpent {
        agent: AgentId,
        model: String,
        usage: Usage,
    },
    Bookmarked {
        agent: AgentId,
        bookmark: Bookmark,
    },
    /// A task's work has been committed and checked, as far as each applies.
    Settled {
        task: TaskId,
        settlement: u32,
        changes: Option<Result<Changes, String>>,
        checks: Option<Checks>,
        #[serde(default, skip_serializing_if = "Findings::is_empty")]
        findings: Findings,
        touched_config: bool,
    },
}

/// The size and price of a request that has not been sent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RequestEstimate {
    pub job: Job,
    pub bytes: u64,
    pub likely_input: u64,
    /// The provider cannot count more than this.
    pub most_input: u64,
    /// The window that it was fitted to.
    pub window: u64,
    /// The output cap that is wanted.
    pub cap: u32,
    /// After a cut-off, the cap could be doubled.
    pub can_grow: bool,
    /// `None` if the model has no price.
    pub rates: Option<Rates>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Reply,
    /// A reply, to news that had to be trimmed to fit the window.
    ReplyToTrimmed,
    Summary,
}

/// All that the core needs of a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReplyMeta {
    pub id: ContentId,
    /// Its text could be an answer: it is not blank, only reasoning, or a tool call written out.
    pub has_text: bool,
    pub truncated: bool,
    /// Each call, with the fingerprint of its name and arguments.
    pub calls: Vec<(Intent, Fingerprint)>,
}

/// What could help a request that failed. Another model always could.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Retry {
        /// The least wait that the provider asked for.
        after_ms: u64,
        /// A random number, which spreads out the retries of many agents.
        jitter: u8,
    },
    /// The request has been changed to suit the model, and can go again at once.
    Amended,
    /// It was too large for the window, which the provider may have stated.
    Compact {
        window: Option<u64>,
    },
    None,
}

/// A message whose address has not been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnroutedMessage {
    /// An agent, `user` or a `#channel`. `None` means the coordinator.
    pub to: Option<String>,
    pub priority: Priority,
    pub body: ContentId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// Also the later calls within its scopes, in the same chat and its sub-agents.
    AllowForChat,
    /// Allowed by `--yes`, with nobody looking. Refused unless the approval is routine.
    AllowUnseen,
    Deny {
        reason: Option<String>,
    },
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
    /// Work outside the project's state, which the driver does.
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
    /// In place of the sub-agent's own.
    pub model: Option<String>,
    /// The sub-agent is shown the caller's conversation.
    pub with_context: bool,
}
