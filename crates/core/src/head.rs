//! The row that holds the state of the project as a whole.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, SiteAccess};

use crate::{
    ActivationId, ApprovalId, BackgroundProcess, Charge, CoderCall, ContentId, Limit, MergeQueue,
    MessageId, PlanId, PlatformState, Rates, RefusedRequests, ReportChecks, Route, ScheduleId,
    SignalId, TimerId, Timestamp, UnattendedRun, Usage, Worktree,
};

/// What belongs to the project as a whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub status: Status,
    pub paused: bool,
    /// A host has started and not been seen to end.
    pub hosted: bool,
    /// The agent team has been given something to do.
    pub begun: bool,
    /// The latest report.
    pub report: Option<ContentId>,
    pub submitted_at: Timestamp,
    /// The chat that the latest report went to, if it was asked for in one.
    #[serde(skip_serializing_if = "Route::is_local")]
    pub report_route: Route,
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub report_checks: ReportChecks,
    pub last_all_quiet_nudge: Option<Timestamp>,
    pub last_ids: LastIds,
    /// An agent may have changed the configuration's files since they were last seen to be unchanged.
    pub is_config_suspect: bool,
    /// The last configuration that was proposed and denied.
    pub declined: Option<ContentId>,
    /// The project's budget has run out. Running commands finish, and nothing else starts.
    pub limit: Option<Limit>,
    /// When `limits.resume` lifts that limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes_at: Option<Timestamp>,
    /// It lasts until a person sets the agent team to work again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unattended: Option<UnattendedRun>,
    /// What the agent team has been refused since a person last gave it work.
    #[serde(skip_serializing_if = "RefusedRequests::is_empty")]
    pub refused: RefusedRequests,
    /// A person resumed the project after this signal, so the hops of the signals up to it do not
    /// count.
    #[serde(rename = "forgiven")]
    pub hops_reset_at: SignalId,
    /// For each model, the time before which its provider asked not to be called.
    #[serde(rename = "resting")]
    pub rate_limited_until: BTreeMap<String, Timestamp>,
    /// For each model, the window that its provider stated in an overflow error.
    pub windows: BTreeMap<String, u64>,
    /// For each model, a window that was guessed after an overflow and then worked. The guess is
    /// dropped when the next host starts.
    pub guessed_windows: BTreeMap<String, u64>,
    /// For each model whose provider has stated costs above its price, rates that cover those
    /// costs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stated_rates: BTreeMap<String, Rates>,
    /// The reservations of embedding calls in flight, by the ids that their callers chose.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reservations: BTreeMap<String, Charge>,
    /// The model calls of coding CLIs that wait or are in flight, in the order that they came.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coder_calls: Vec<CoderCall>,
    /// What the user's own commands have used, by model.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub user_usage: BTreeMap<String, Usage>,
    /// The host was started for tasks, and nobody has asked it to run the configured agents.
    pub only_tasks: bool,
    /// What has been used, by model, by tasks whose role is not a configured agent.
    pub task_usage: BTreeMap<String, Usage>,
    /// The worktrees of configured agents. An agent's instances share its worktree.
    pub worktrees: BTreeMap<AgentId, Worktree>,
    /// The time up to which plan nudges and agents' schedules have used their shared rate
    /// allowance.
    pub schedule_pace: Timestamp,
    /// The state of each platform, by its id in `platforms`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub platforms: BTreeMap<String, PlatformState>,
    /// The sites that every agent may reach, beyond those of the configuration.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "hosts")]
    pub sites: BTreeMap<String, SiteAccess>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<BackgroundProcess>,
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub queue: MergeQueue,
    /// The project is a fork, and no person has asked it to work yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_dormant: bool,
    /// The project is a fork, and does not connect to the chat platforms of its original.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_off_platforms: bool,
}

/// The last id that was issued of each kind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastIds {
    pub activation: ActivationId,
    pub approval: ApprovalId,
    pub instance: u64,
    pub message: MessageId,
    pub plan: PlanId,
    pub schedule: ScheduleId,
    pub signal: SignalId,
    pub timer: TimerId,
}

/// Configured agents work only while the project is `Running`; in other states their signals wait.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Initialized,
    Running,
    Submitted,
    Completed,
    Stopped,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Initialized => "initialized",
            Self::Running => "running",
            Self::Submitted => "submitted",
            Self::Completed => "completed",
            Self::Stopped => "stopped",
        })
    }
}
