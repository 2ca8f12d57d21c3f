//! A project as it lies on disk: its state folder, its trust, and views of its journal. Also the
//! commands that change it, and the errors that every front end shares.
//!
//! Nothing here runs an agent or commits an event.

pub mod checkpoints;
pub mod copies;
pub mod disk;
mod engines;
mod error;
pub mod home;
pub mod identity;
mod posts;
pub mod prices;
pub mod protocol;
pub mod resolver;
pub mod trust;
mod untrusted;
pub mod view;
pub mod wording;
mod worktree;

pub use engines::{check_model, locate, plan_pane, program_for};
pub use error::{Error, ErrorKind, at};
pub use home::{Home, Origin, ProjectDir, Reservation};
pub use identity::{AgentIdentity, AgentToken};
pub use prices::check_prices;
pub use protocol::{
    BacklogRequest, Command, Created, DeltaKind, EngineChoice, HostStatus, ItemRequest, LiveDelta,
    Receipt, ReportRequest, TaskCommand, TaskInput, TaskRequest, TaskTimeout, TeamRequest,
    UserMessage,
};
pub use view::{
    ActivationStatus, ActivationView, AgentStatus, AgentView, ApprovalView, BacklogStatus,
    BacklogView, BudgetView, CallProgress, CallStep, CallView, Caution, ChecksView, EngineView,
    EventView, FileEdit, HistoryEntry, HistoryItem, ItemState, ItemView, LandingStatus,
    LandingView, LimitView, MessageFlow, MessageView, NeedKind, NeedView, NextCommand, Observed,
    OutboxFront, PlanItemView, PlanView, PlatformFault, Received, RefusedItem, RefusedKind,
    RefusedView, ResolvedPayload, ReviewVerdict, RoleView, ScheduleView, SenderStatus, SenderView,
    SiteView, SkeletonTask, Speaker, SpendPoint, StatusView, StepKind, StrategyView, TaskState,
    TaskView, TeamResult, TeamSnapshot, TeamState, TeamView, TestsView, Time, TimelineEntry,
    TimelineSource, Tone, ToolStatus, TranscriptPage, TranscriptStep, View, WorktreeView, cost,
    engines, roles, span,
};
pub use volery_store::{EventRecord, Window};
pub use worktree::{git_tree, repo_of};

/// The wall clock, which the core receives as an input.
pub fn now() -> volery_core::Timestamp {
    volery_core::Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// Digests are compared, so that the time taken says nothing about the token.
pub fn is_same_token(given: &str, token: &str) -> bool {
    use sha2::{Digest, Sha256};
    Sha256::digest(given) == Sha256::digest(token)
}

pub fn random_hex<const BYTES: usize>() -> std::io::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(volery_spec::text::hex(&bytes))
}
