//! Everything that can happen to a project. Each accepted input is journalled with its time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use volery_spec::{AgendaOp, AgentId, Spec, StepFailure, TaskId};

use crate::{
    ActivationId, ApprovalId, BridgeEvent, CallId, ChargeOp, ChatChange, Checkpoint, Checks,
    CliSession, CoderEvent, CommittedChanges, ContentId, Findings, Fingerprint, Fork, Intent,
    Locations, MergeEvent, PackRequest, ProcessOp, Remedy, ReplyMeta, RequestEstimate, RequestId,
    SiteOp, TaskOp, Timestamp, UnattendedRun, UnroutedMessage, Usage, Verdict, Worktree,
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
    /// Starts or resumes the work, undoing a stop, a pause or a limit as needed.
    Run {
        message: Option<UnroutedMessage>,
    },
    /// As `Run`, with nobody to answer the agent team's approvals.
    RunUnattended {
        message: Option<UnroutedMessage>,
        run: UnattendedRun,
    },
    Start,
    Stop,
    /// Holds all work until the next `Run` or `Start`, keeping activations open.
    Pause,
    Approve,
    RequestChanges(UnroutedMessage),
    /// A message from the user.
    Send(UnroutedMessage),
    /// Opens a chat with the agent, or with the coordinator if none is named.
    OpenChat(Option<String>),
    /// A message in a chat. It resumes whatever would keep the chat from answering.
    Converse(UnroutedMessage),
    /// Goes on with a chat's turn.
    ResumeChat(AgentId),
    ChangeChat(AgentId, ChatChange),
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
    /// A configured agent or a chat uses a task tool.
    AgentTask {
        agent: AgentId,
        op: TaskOp,
    },
    /// The user changes a plan or a schedule.
    Agenda(Box<AgendaOp<ContentId>>),
    /// A coding CLI calls a tool that only changes the project's state.
    CoderActs {
        agent: AgentId,
        intent: Intent,
    },
    /// A script that one of an agent's commands runs calls such a tool.
    ScriptActs {
        agent: AgentId,
        intent: Intent,
    },
    /// A custom toolpack sends a message or a signal.
    PackActs(Box<PackRequest>),
    Bridge(Box<BridgeEvent<ContentId>>),
    /// Forgets that the person with this platform id was admitted or denied.
    ForgetSender(String),
    Charge(Box<ChargeOp>),
    Process(Box<ProcessOp>),
    Site(SiteOp),
    Checkpoint(Box<Checkpoint>),
    /// The inputs before this one were another project's.
    Forked(Box<Fork>),
    /// The project was restored from a backup, in another place.
    Relocated(Box<Locations>),

    /// A process is ready to carry out effects. Until then the core asks for none.
    HostStarted,
    /// Like `HostStarted`, but the configured agents do not run until a person starts them.
    HostStartedForTasks,
    /// The host is shutting down, and ends what is in flight.
    HostStopped,
    /// The last host died, so the outcome of what was in flight is unknown.
    HostLost,
    /// As `HostLost`, with the time of that host's last input.
    HostLostSince(Timestamp),
    /// A timer is due.
    Tick,

    /// The diff that a call which awaits approval would make.
    Previewed {
        approval: ApprovalId,
        diff: ContentId,
    },
    /// What the agent is to know of its surroundings, before its next request is estimated.
    Briefed {
        agent: AgentId,
        notes: Vec<crate::ContextNote>,
    },
    /// An estimate of the request that the agent would make now, or why it cannot make one.
    #[serde(rename = "quoted")]
    Estimated {
        agent: AgentId,
        #[serde(rename = "quote")]
        estimate: Result<RequestEstimate, StepFailure>,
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
        /// The provider's own count of the usage, which replaces the estimate from `billed`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reported: Option<Usage>,
    },
    ToolFinished {
        agent: AgentId,
        call: CallId,
        output: ContentId,
        fingerprint: Fingerprint,
        failed: bool,
        /// Set if the call ran a command that exited by itself.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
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
        tree: Result<Option<Worktree>, StepFailure>,
    },
    Coder {
        agent: AgentId,
        request: RequestId,
        #[serde(rename = "news")]
        event: CoderEvent,
    },
    /// A coding CLI reports spend. This is accepted even after its turn was cancelled.
    CoderSpent {
        agent: AgentId,
        model: String,
        usage: Usage,
    },
    #[serde(rename = "bookmarked")]
    CliSessionSaved {
        agent: AgentId,
        #[serde(rename = "bookmark")]
        cli_session: CliSession,
    },
    /// A task's work has been committed and checked, as far as each applies.
    Settled {
        task: TaskId,
        settlement: u32,
        changes: Option<Result<CommittedChanges, StepFailure>>,
        checks: Option<Checks>,
        #[serde(default, skip_serializing_if = "Findings::is_empty")]
        findings: Findings,
        touched_config: bool,
    },
    /// The result of an `Effect::CheckReport`.
    ReportChecked {
        run: u64,
        checks: Checks,
        touched_config: bool,
    },
    /// The result of an `Effect::Merge`.
    Merge {
        step: u64,
        event: MergeEvent,
    },
}
