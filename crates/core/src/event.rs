//! What happened. Every front end, and every agent's history, is read from these.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Position, SiteAccess, TaskId, TeamId, ToolName};

use crate::{
    ActivationId, ActivationTotals, Address, AgendaAnswer, Approval, ApprovalId, Body, CallId,
    Cancellation, ChatChange, Checkpoint, Checks, ContentId, Finish, Limit, MergeTarget, Message,
    MessageId, ModelJob, OutboxEntry, PackSignal, PlanChange, PlanHeadline, Post, PostIntent,
    ProcessEnd, Recovery, RequestId, Schedule, ScheduleChange, Signal, SignalId, Status,
    TaskReport, TaskStatus, Timer, Timestamp, Usage, Verdict,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The agent that it happened to.
    pub agent: Option<AgentId>,
    pub kind: EventKind,
}

/// Every kind of event. The `type` tags are part of the journal's format and of the API.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum EventKind {
    #[serde(rename = "project.configured")]
    Configured,
    /// The files changed and do not load, so the old configuration stays.
    #[serde(rename = "project.config_rejected")]
    ConfigRejected { errors: ContentId },
    #[serde(rename = "project.notice")]
    Notice { text: String },
    #[serde(rename = "chat.opened")]
    ChatOpened,
    #[serde(rename = "chat.changed")]
    ChatChanged { change: ChatChange },
    #[serde(rename = "subagent.started")]
    SubagentStarted { call: CallId, child: AgentId },
    #[serde(rename = "project.status")]
    StatusChanged { status: Status },
    #[serde(rename = "project.paused")]
    Paused,
    #[serde(rename = "project.resumed")]
    Resumed,
    #[serde(rename = "project.submitted")]
    Submitted { report: ContentId },
    /// The report counts only if the project's checks pass.
    #[serde(rename = "project.report_claimed")]
    ReportClaimed { report: ContentId },
    #[serde(rename = "project.report_checked")]
    ReportChecked { checks: Checks },
    /// This project is a fork, and shares its events up to `event` with `parent`.
    #[serde(rename = "project.forked")]
    Forked { parent: String, event: u64 },
    #[serde(rename = "host.started")]
    HostStarted,
    #[serde(rename = "host.stopped")]
    HostStopped,
    #[serde(rename = "host.lost")]
    HostLost,

    #[serde(rename = "message.created")]
    MessageCreated(Message),
    #[serde(rename = "signal.created")]
    SignalCreated(Signal),
    /// A nudge that was no longer needed, or the objective of a sub-agent that was dismissed.
    #[serde(rename = "signal.withdrawn")]
    SignalWithdrawn { signal: SignalId },
    #[serde(rename = "toolpack.signalled")]
    PackSignalled { signal: PackSignal, to: Option<Address> },
    #[serde(rename = "timer.set")]
    TimerSet(Timer),
    #[serde(rename = "plan.changed")]
    PlanChanged { plan: PlanHeadline, change: PlanChange },
    #[serde(rename = "schedule.changed")]
    ScheduleChanged { schedule: Box<Schedule>, change: ScheduleChange },

    #[serde(rename = "activation.started")]
    ActivationStarted { activation: ActivationId, signals: Vec<Signal> },
    /// Urgent signals, delivered at a tool boundary.
    #[serde(rename = "activation.joined")]
    SignalsJoined { activation: ActivationId, signals: Vec<Signal> },
    #[serde(rename = "activation.completed")]
    ActivationCompleted {
        activation: ActivationId,
        finish: Finish,
        useful: bool,
        #[serde(rename = "tally")]
        totals: ActivationTotals,
    },
    #[serde(rename = "activation.failed")]
    ActivationFailed {
        activation: ActivationId,
        error: String,
        #[serde(rename = "tally")]
        totals: ActivationTotals,
    },
    #[serde(rename = "activation.cancelled")]
    ActivationCancelled {
        activation: ActivationId,
        reason: Cancellation,
        #[serde(rename = "tally")]
        totals: ActivationTotals,
    },

    /// The model is told this before its next reply.
    #[serde(rename = "activation.warned")]
    Warned { warning: Warning },
    /// The model is told this of its surroundings.
    #[serde(rename = "activation.briefed")]
    Briefed { notes: Vec<crate::ContextNote> },
    #[serde(rename = "limit.reached")]
    LimitReached { limit: Limit },

    #[serde(rename = "model.requested")]
    ModelRequested { request: RequestId, model: String, job: ModelJob, cap: u32 },
    #[serde(rename = "model.replied")]
    ModelReplied { reply: ContentId, usage: Usage },
    #[serde(rename = "model.failed")]
    ModelFailed { error: String, next: Recovery, usage: Usage },
    /// The request was in flight when its activation or host ended.
    #[serde(rename = "model.abandoned")]
    ModelAbandoned { usage: Usage },
    /// Spend on embeddings, or on the partial output of an abandoned request.
    #[serde(rename = "model.charged")]
    Charged { model: String, usage: Usage },
    #[serde(rename = "history.compacted")]
    Compacted { digest: ContentId, usage: Usage },

    /// A call with effects outside the project's state is about to run.
    #[serde(rename = "tool.called")]
    ToolCalled { call: CallId, tool: ToolName },
    /// Exactly one for each call of each reply.
    #[serde(rename = "tool.completed")]
    ToolCompleted {
        call: CallId,
        outcome: ToolOutcome,
        /// Set if the call ran a command that exited by itself.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
    },

    /// Once for each host, activation and sandbox.
    #[serde(rename = "network.reached")]
    SiteReached { host: String, access: SiteAccess },
    #[serde(rename = "network.refused")]
    SiteRefused { host: String, reason: String },
    /// Every agent may now reach the host. With no `access`, it is forgotten.
    #[serde(rename = "network.remembered")]
    SiteRemembered { host: String, access: Option<SiteAccess> },

    #[serde(rename = "process.started")]
    ProcessStarted { process: u32, command: String },
    #[serde(rename = "process.ended")]
    ProcessEnded { process: u32, command: String, end: ProcessEnd },

    #[serde(rename = "approval.requested")]
    ApprovalRequested(Approval),
    #[serde(rename = "approval.answered")]
    ApprovalAnswered { approval: ApprovalId, verdict: Verdict },
    /// The approval is moot, for example because its activation was cancelled.
    #[serde(rename = "approval.withdrawn")]
    ApprovalWithdrawn { approval: ApprovalId },

    #[serde(rename = "coder.started")]
    CoderStarted { engine: String, resumes: bool },
    /// A coding CLI gave text, reasoning or one call. A call's result is a `ToolCompleted`.
    #[serde(rename = "coder.said")]
    CoderSaid { reply: ContentId },
    #[serde(rename = "coder.heard")]
    CoderAcked { signals: Vec<SignalId> },
    /// A rule, or an earlier answer, settled its permission request.
    #[serde(rename = "coder.ruled")]
    CoderRuled { call: CallId, denial: Option<String> },
    #[serde(rename = "coder.spent")]
    CoderSpent { model: String, usage: Usage },
    /// A limit ended its turn. The next one resumes the conversation.
    #[serde(rename = "coder.halted")]
    CoderHalted,
    #[serde(rename = "coder.crashed")]
    CoderCrashed { error: String },
    /// Its provider would not go on. A new turn resumes the conversation at `until`.
    #[serde(rename = "coder.limited")]
    CoderLimited { error: String, until: Timestamp },
    #[serde(rename = "workspace.checkpoint")]
    Checkpoint(Checkpoint),
    #[serde(rename = "worktree.created")]
    WorktreeCreated { branch: String },
    #[serde(rename = "worktree.merged")]
    WorktreeMerged { into: String },

    #[serde(rename = "merge.queued")]
    MergeQueued { team: Option<TeamId>, target: MergeTarget },
    /// The checks have run on `commit`, which is the target with the work of `owners` merged in.
    #[serde(rename = "merge.checked")]
    MergeChecked {
        team: Option<TeamId>,
        target: MergeTarget,
        commit: String,
        owners: Vec<AgentId>,
        checks: Checks,
    },
    /// The work goes back to its agent.
    #[serde(rename = "merge.returned")]
    MergeReturned { team: Option<TeamId>, why: Body },
    #[serde(rename = "merge.refused")]
    MergeRefused { team: Option<TeamId>, why: Body },
    /// With no `commit`, the target had all of the work already.
    #[serde(rename = "merge.landed")]
    MergeLanded { team: Option<TeamId>, target: MergeTarget, commit: Option<String> },
    #[serde(rename = "backlog.halted")]
    BacklogHalted { team: TeamId, why: Body },

    #[serde(rename = "task.submitted")]
    TaskSubmitted { task: TaskId, team: Option<TeamId>, objective: ContentId },
    /// Its process has been spawned, or its first request is about to be made.
    #[serde(rename = "task.started")]
    TaskStarted { task: TaskId, team: Option<TeamId> },
    #[serde(rename = "task.reported")]
    TaskReported { task: TaskId, team: Option<TeamId>, report: TaskReport },
    #[serde(rename = "task.steered")]
    TaskSteered { task: TaskId, team: Option<TeamId>, message: MessageId, is_handoff: bool },
    #[serde(rename = "task.not_heard")]
    TaskNotAcked { task: TaskId, why: String },
    /// A task's pane shows this dialog. `None` means that the dialog is gone.
    #[serde(rename = "task.dialog")]
    TaskDialog { task: TaskId, screen: Option<ContentId> },
    #[serde(rename = "task.checked")]
    TaskChecked { task: TaskId, team: Option<TeamId>, checks: Checks },
    /// A task has ended, or is blocked.
    #[serde(rename = "task.ended")]
    TaskEnded { task: TaskId, team: Option<TeamId>, status: TaskStatus, result: Option<Body> },
    #[serde(rename = "task.reopened")]
    TaskReopened { task: TaskId, team: Option<TeamId> },
    #[serde(rename = "task.taken_over")]
    TaskTakenOver { task: TaskId, team: Option<TeamId>, engine: String },
    #[serde(rename = "task.forgotten")]
    TaskForgotten { task: TaskId },
    #[serde(rename = "team.created")]
    TeamCreated { team: TeamId },
    #[serde(rename = "team.started")]
    TeamStarted { team: TeamId },
    /// An entry on its blackboard.
    #[serde(rename = "team.noted")]
    TeamNoted { team: TeamId, task: Option<TaskId>, position: Option<Position>, report: TaskReport },
    #[serde(rename = "team.completed")]
    TeamCompleted { team: TeamId },
    #[serde(rename = "team.forgotten")]
    TeamForgotten { team: TeamId },

    /// A post was accepted, or rejected if there is a `refusal`.
    #[serde(rename = "platform.inbound")]
    Inbound {
        #[serde(flatten)]
        post: Post,
        sender: Vec<String>,
        #[serde(rename = "ask")]
        intent: PostIntent,
        refusal: Option<String>,
    },
    #[serde(rename = "platform.sender_forgotten")]
    SenderForgotten { sender: String },
    #[serde(rename = "platform.inbound_reaction")]
    Reacted(Post),
    #[serde(rename = "platform.inbound_reaction_failed")]
    ReactionFailed {
        #[serde(flatten)]
        post: Post,
        error: String,
    },
    #[serde(rename = "platform.queued")]
    Queued(OutboxEntry),
    /// One part of an outbox entry was sent. `entry_seq` is the sequence number of the entry's
    /// `Queued` event, and `part` counts from 1.
    #[serde(rename = "platform.outbound")]
    Outbound {
        platform: String,
        #[serde(rename = "parcel")]
        entry_seq: u64,
        part: u32,
        parts: u32,
    },
    /// An outbox entry was dropped. With no `entry_seq`, it had no destination and was never
    /// queued.
    #[serde(rename = "platform.outbound_skipped")]
    OutboundSkipped {
        platform: String,
        #[serde(rename = "parcel")]
        entry_seq: Option<u64>,
        why: String,
    },
    #[serde(rename = "platform.outbound_failed")]
    OutboundFailed {
        platform: String,
        #[serde(rename = "parcel")]
        entry_seq: u64,
        error: String,
    },
    /// A problem with a platform that a person must fix, or `None` once it is fixed.
    #[serde(rename = "platform.fault")]
    PlatformFault { platform: String, fault: Option<String> },
}

impl EventKind {
    /// The tokens that this event books.
    pub fn usage(&self) -> Usage {
        match self {
            Self::ModelReplied { usage, .. }
            | Self::ModelFailed { usage, .. }
            | Self::Compacted { usage, .. }
            | Self::CoderSpent { usage, .. }
            | Self::Charged { usage, .. }
            | Self::ModelAbandoned { usage } => *usage,
            _ => Usage::default(),
        }
    }

    /// The task team whose timeline shows this event.
    pub fn team(&self) -> Option<&TeamId> {
        match self {
            Self::TaskSubmitted { team, .. }
            | Self::TaskStarted { team, .. }
            | Self::TaskReported { team, .. }
            | Self::TaskSteered { team, .. }
            | Self::TaskChecked { team, .. }
            | Self::TaskReopened { team, .. }
            | Self::TaskTakenOver { team, .. }
            | Self::MergeQueued { team, .. }
            | Self::MergeChecked { team, .. }
            | Self::MergeReturned { team, .. }
            | Self::MergeRefused { team, .. }
            | Self::MergeLanded { team, .. }
            | Self::TaskEnded { team, .. } => team.as_ref(),
            Self::TeamCreated { team }
            | Self::BacklogHalted { team, .. }
            | Self::TeamStarted { team }
            | Self::TeamNoted { team, .. }
            | Self::TeamCompleted { team } => Some(team),
            _ => None,
        }
    }

    /// The activation that this event ends.
    pub fn ends(&self) -> Option<ActivationId> {
        match self {
            Self::ActivationCompleted { activation, .. }
            | Self::ActivationFailed { activation, .. }
            | Self::ActivationCancelled { activation, .. } => Some(*activation),
            _ => None,
        }
    }
}

/// Something that the model is told before its next reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    /// Its reply was cut off, and it gets another try.
    CutOff,
    /// Its reply had neither an answer nor a call, and it gets another try.
    NoAnswer,
    RepeatedCalls(u32),
    Hops(u32),
    /// Its next reply is the last that `max_iterations` allows.
    LastStep,
}

/// How a tool call ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolOutcome {
    Done(ContentId),
    Failed(ContentId),
    Sent(MessageId),
    Waiting,
    Submitted,
    /// The report counts only once Volery has looked at the work.
    Claimed,
    Agenda(Box<AgendaAnswer>),
    /// Bad arguments, or against the rules. Nothing ran.
    Refused(String),
    /// A sub-agent ended with no answer, for this reason.
    Unanswered(String),
    /// A person said no. Nothing ran.
    Denied(Option<String>),
    /// The activation ended first. Nothing ran.
    NotStarted,
    /// Stopped while it ran.
    Interrupted,
    /// The host died while it ran.
    Unknown,
}

impl ToolOutcome {
    pub fn is_success(&self) -> bool {
        matches!(
            self,
            Self::Done(_)
                | Self::Sent(_)
                | Self::Waiting
                | Self::Submitted
                | Self::Claimed
                | Self::Agenda(_)
        )
    }
}
