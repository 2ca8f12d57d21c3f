//! The decisions of a project: state and an input give events and effects.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same inputs always give
//! the same events. The host commits a [`Decision`] and the [`RowChange`]s first, and only then
//! carries out the effects. Text stays outside: the core sees a [`ContentId`].
//!
//! Every serialisable type here is part of the journal's format.

mod activation;
mod address;
mod agenda;
mod agent;
mod approval;
mod attempt;
mod backlog;
mod calendar;
mod charge;
mod chat;
mod checkpoint;
mod coding;
mod content;
mod context_note;
mod decision;
mod event;
mod fork;
mod head;
mod ids;
mod input;
mod intent;
mod landing;
mod limit;
mod message;
mod platform;
mod process;
mod project;
mod references;
mod report_checks;
mod request;
mod route;
mod signal;
mod sites;
mod snapshot;
mod task;
mod task_definition;
mod task_op;
mod task_result;
mod team;
mod timer;
mod toolpack;
mod unattended;
mod usage;
mod worktree;

pub use activation::{
    Activation, ActivationTotals, CallState, Cancellation, Finish, LoopGuards, ModelCandidate,
    OverflowState, Phase, Round, RoundCall,
};
pub use address::{Address, Party, ScheduleSender};
pub use agenda::{
    AgendaAnswer, Plan, PlanChange, PlanClosure, PlanHeadline, PlanItem, PlanStatus, Schedule,
    ScheduleChange, ScheduleStatus, ScheduledTask,
};
pub use agent::{
    Agent, AgentState, ContextUsage, CountedRequest, Descent, Requester, Role, SubagentOrigin,
};
pub use approval::{Approval, Grant, GrantExtent, Subject, UnknownSender, Verdict};
pub use attempt::{Attempt, Fallback, Takeover};
pub use backlog::{BacklogEntry, BacklogPhase, BacklogState, CleanedItem};
pub use charge::{AbandonedRequest, Charge, ChargeOp, CoderCall, CoderRequest};
pub use chat::{ChatChange, ChatMode, ChatNote, ChatSettings};
pub use checkpoint::{Author, Checkpoint, Turn, Undone};
pub use coding::{
    CliSession, CoderEvent, CoderState, Curtailment, PermissionRequest, PermissionState,
    SignalDelivery, TurnEnd,
};
pub use content::{Attached, Body, Content, Digest, Image, Instruction, Native, Reply, ToolCall};
pub use context_note::{ContextNote, NoteTopic};
pub use decision::{Decision, Effect};
pub use event::{Event, EventKind, ToolOutcome, Warning};
pub use fork::{Fork, Locations};
pub use head::{Head, LastIds, Status};
pub use ids::{
    ActivationId, ApprovalId, CallId, ContentId, Fingerprint, MessageId, PlanId, RequestId,
    ScheduleId, SignalId, TimerId, Timestamp,
};
pub use input::Input;
pub use intent::{Delegation, Intent, Notify, ReplyMeta};
pub use landing::{
    Advance, Landing, LandingStage, MergeBatch, MergeEvent, MergeOutcome, MergeQueue, MergeTarget,
    OnFailure, ReturnedConflict, TrialMerge,
};
pub use limit::{Amount, Limit, Spend};
pub use message::{Message, MessageKind, UnroutedMessage};
pub use platform::{
    AnswerCode, BridgeEvent, DeliveryResult, KnownSender, OutboxEntry, OutboxTarget, Payload,
    PlatformState, PostIntent,
};
pub use process::{BackgroundProcess, ProcessEnd, ProcessNews, ProcessOp};
pub use project::{Outlook, Project, Refusal, merge_queue_id};
pub use report_checks::{ReportChecks, ReportClaim};
pub use request::{InFlightRequest, ModelJob, Recovery, Remedy, RequestEstimate};
pub use route::{Post, Route};
pub use signal::{Cause, InheritedContext, Nudge, NudgeKind, Signal};
pub use sites::{SiteAnswer, SiteOp, SiteStanding};
pub use snapshot::{RowChange, Snapshot};
pub use task::{FollowUp, Need, Starter, Task, TaskProgress, UnreportedTurns};
pub use task_definition::TaskDefinition;
pub use task_op::{BacklogRun, ItemRun, TaskOp};
pub use task_result::{
    Checks, Findings, ReportKind, ReviewVerdict, TaskReport, TaskStatus, TestChanges,
};
pub use team::{Team, TeamSettings};
pub use timer::{Timer, TimerPurpose};
pub use toolpack::{PackAction, PackRequest, PackSignal, PackTrigger};
pub use unattended::{Asked, RefusedRequest, RefusedRequests, UnattendedRun};
pub use usage::{Rates, Usage, Usd};
pub use volery_spec::{CallFacts, Escape};
pub use worktree::{CommittedChanges, Worktree};
