//! The decisions of a project: state and an input give events and effects.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same inputs always give
//! the same events. The driver commits a [`Decision`] and the [`Change`]s first, and only then
//! carries out the effects. Text stays outside: the core sees a [`ContentId`].
//!
//! Every serialisable type here is part of the journal's format.

mod activation;
mod address;
mod agenda;
mod agent;
mod approval;
mod calendar;
mod charge;
mod coding;
mod content;
mod decision;
mod event;
mod fork;
mod head;
mod ids;
mod input;
mod intent;
mod limit;
mod message;
mod platform;
mod project;
mod references;
mod request;
mod route;
mod signal;
mod snapshot;
mod task;
mod timer;
mod toolpack;
mod usage;

pub use activation::{
    Activation, Call, CallState, Cancellation, Candidate, Finish, Guards, OverflowState, Phase,
    Round, Tally,
};
pub use address::{Address, Party, ScheduleSender};
pub use agenda::{
    AgendaAnswer, Closing, Plan, PlanChange, PlanHeadline, PlanItem, PlanStatus, Schedule,
    ScheduleChange, ScheduleStatus,
};
pub use agent::{Agent, AgentState, Context, Fill, Lineage, Role, Waker};
pub use approval::{Approval, Grant, Stranger, Subject, Verdict};
pub use charge::{Abandoned, Charge, ChargeOp};
pub use coding::{Bookmark, CoderEvent, Coding, Delivery, Question, QuestionState, TurnEnd};
pub use content::{Body, Content, Digest, Image, Native, Reply, ToolCall, Words};
pub use decision::{Decision, Effect};
pub use event::{Event, EventKind, Outcome, Warning};
pub use fork::{Fork, Places};
pub use head::{Head, LastIds, Status};
pub use ids::{
    ActivationId, ApprovalId, CallId, ContentId, Fingerprint, MessageId, PlanId, RequestId,
    ScheduleId, SignalId, TimerId, Timestamp,
};
pub use input::Input;
pub use intent::{Delegation, Intent, Notify, ReplyMeta};
pub use limit::{Amount, Limit, Spend};
pub use message::{Message, MessageKind, UnroutedMessage};
pub use platform::{
    Ask, BridgeEvent, DeliveryResult, OutboxEntry, Payload, PlatformState, Sender, Target, Ticket,
};
pub use project::{Outlook, Project, Refusal};
pub use request::{InFlightRequest, Job, Recovery, Remedy, RequestEstimate};
pub use route::{Post, Route};
pub use signal::{Cause, Inherited, Nudge, NudgeKind, Signal};
pub use snapshot::{Change, Snapshot};
pub use task::{
    Changes, Checks, Findings, Need, Progress, Report, ReportKind, ReviewVerdict, Task,
    TaskDefinition, TaskOp, TaskStatus, Team, TeamSettings, TestChanges, Unreported, Worktree,
};
pub use timer::{Purpose, Timer};
pub use toolpack::{PackAction, PackOccasion, PackRequest, PackSignal};
pub use usage::{Rates, Usage, Usd};
pub use volery_spec::{CallFacts, Escape};
