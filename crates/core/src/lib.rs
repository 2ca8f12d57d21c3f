//! The decisions of a project: state and an input give events and effects.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same inputs always give
//! the same events. The driver commits a [`Decision`] and the [`Change`]s first, and only then
//! carries out the effects. Text stays outside: the core sees a [`ContentId`].
//!
//! Every serialisable type here is part of the journal's format.

mod activation;
mod agenda;
mod calendar;
mod charge;
mod coding;
mod content;
mod event;
mod fork;
mod ids;
mod input;
mod platform;
mod project;
mod references;
mod state;
mod task;
mod toolpack;
mod usage;

pub use activation::{
    Activation, Call, CallState, Candidate, Guards, InFlightRequest, OverflowState, Phase, Round,
    Tally,
};
pub use agenda::{
    AgendaAnswer, Closing, Plan, PlanChange, PlanHeadline, PlanItem, PlanStatus, Schedule,
    ScheduleChange, ScheduleSender, ScheduleStatus,
};
pub use charge::{Abandoned, Charge, ChargeOp};
pub use coding::{Bookmark, CoderEvent, Coding, Delivery, Question, QuestionState, TurnEnd};
pub use content::{Body, Content, Digest, Image, Native, Reply, ToolCall, Words};
pub use event::{
    Address, Cancellation, Event, EventKind, Finish, Message, MessageKind, Outcome, Party,
    Recovery, Warning,
};
pub use fork::{Fork, Places};
pub use ids::{
    ActivationId, ApprovalId, CallId, ContentId, Fingerprint, MessageId, PlanId, RequestId,
    ScheduleId, SignalId, TimerId, Timestamp,
};
pub use input::{
    Delegation, Input, Intent, Job, Notify, Remedy, ReplyMeta, RequestEstimate, UnroutedMessage,
    Verdict,
};
pub use platform::{
    Ask, BridgeEvent, DeliveryResult, OutboxEntry, Payload, PlatformState, Post, Route, Sender,
    Stranger, Target, Ticket,
};
pub use project::{Decision, Effect, Outlook, Project, Refusal};
pub use state::{
    Agent, AgentState, Amount, Approval, Cause, Change, Context, Fill, Grant, Head, Inherited,
    LastIds, Limit, Lineage, Nudge, NudgeKind, Purpose, Role, Signal, Snapshot, Spend, Status,
    Subject, Timer, Waker,
};
pub use task::{
    Changes, Checks, Findings, Need, Progress, Report, ReportKind, ReviewVerdict, Task,
    TaskDefinition, TaskOp, TaskStatus, Team, TeamSettings, TestChanges, Unreported, Worktree,
};
pub use toolpack::{PackAction, PackOccasion, PackRequest, PackSignal};
pub use usage::{Rates, Usage, Usd};
pub use volery_spec::{CallFacts, Escape};
