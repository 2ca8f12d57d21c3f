//! The driver: it commits what the core decides, carries out the effects, and feeds results back.
//!
//! A front end changes a project only by sending a [`Command`] through a [`Client`], and looks at
//! it only through a [`View`]. Both work the same whether the host is this process or another.

mod agent;
mod background;
mod client;
mod coder;
pub mod delegation;
pub mod disk;
pub mod doctor;
mod embedding_budget;
mod environment;
mod error;
pub mod fork;
mod health;
mod helper;
mod home;
mod host;
mod identity;
mod knowledge;
pub mod launch;
mod leftovers;
mod prices;
mod protocol;
pub mod replay;
mod reservation;
mod socket;
mod tasks;
mod toolpacks;
pub mod trust;
pub mod upkeep;
mod view;
mod walk;

pub use agent::wording::skill_request;
pub use client::{Client, Deltas};
pub use coder::locate;
pub use error::{Error, at};
pub use health::{Health, model_faults};
pub use helper::run_helper_if_asked;
pub use home::{Home, Origin, ProjectDir};
pub use host::check_first_run;
pub use identity::{AgentIdentity, AgentToken};
pub use knowledge::{KbOverview, Knowledge};
pub use prices::check_prices;
pub use protocol::{Command, Created, Delta, DeltaKind, HostStatus, Receipt, UserMessage};
pub use reservation::Reservation;
pub use tasks::{
    ReportRequest, TaskCommand, TaskInput, TaskRequest, TaskTimeout, TeamRequest, strategy_prompt,
};
pub use toolpacks::{PackResult, PackView, call_entry, list_packs};
pub use view::{
    ActivationStatus, ActivationView, AgentStatus, AgentView, ApprovalView, BudgetView,
    CallProgress, CallStep, CallView, Caution, ChecksView, EngineView, EventView, Exchange, Heard,
    HistoryEntry, HistoryItem, LimitView, MessageView, NeedKind, NeedView, Observed, PlanItemView,
    PlanView, PlatformFault, ReviewVerdict, RoleView, ScheduleView, SenderStatus, SenderView,
    SkeletonTask, Source, Speaker, SpendPoint, StatusView, Step, StepKind, StrategyView, TaskState,
    TaskView, TeamResult, TeamSnapshot, TeamState, TeamView, TestsView, Time, TimelineEntry, Tone,
    ToolStatus, TranscriptPage, Unpacked, View, Waiting, WorktreeView, engines, roles, span,
};
pub use volery_store::{Record, Window};

/// The wall clock, which the core receives as an input.
pub fn now() -> volery_core::Timestamp {
    volery_core::Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// Digests are compared, so that the time taken says nothing about the token.
pub fn is_same_token(given: &str, token: &str) -> bool {
    use sha2::{Digest, Sha256};
    Sha256::digest(given) == Sha256::digest(token)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn random_hex<const BYTES: usize>() -> std::io::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(hex(&bytes))
}
