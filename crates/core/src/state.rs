//! The rows that a project's state is made of. Opening a project reads them and decides nothing.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority, Spec, TaskId, TeamId, ToolName};

use crate::{
    Activation, ActivationId, Address, ApprovalId, Bookmark, CallId, Charge, ContentId, Escape,
    Fingerprint, MessageId, PackSignal, Plan, PlanId, PlatformState, Post, Rates, RequestId, Route,
    Schedule, ScheduleId, SignalId, Stranger, Task, Team, TimerId, Timestamp, Usage, Usd, Words,
    Worktree,
};

/// The whole state.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub spec: Arc<Spec>,
    pub head: Head,
    pub agents: Vec<(AgentId, Agent)>,
    pub signals: Vec<(AgentId, Signal)>,
    pub timers: Vec<Timer>,
    pub approvals: Vec<Approval>,
    pub spend: Vec<Spend>,
    pub tasks: Vec<Task>,
    pub teams: Vec<Team>,
    pub plans: Vec<Plan>,
    pub schedules: Vec<Schedule>,
}

impl Snapshot {
    /// What would write it from nothing.
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let Self {
            spec: _,
            head,
            agents,
            signals,
            timers,
            approvals,
            spend,
            tasks,
            teams,
            plans,
            schedules,
        } = self;
        [Change::Head(head)]
            .into_iter()
            .chain(agents.iter().map(|(id, row)| Change::Agent(id, Some(row))))
            .chain(signals.iter().map(|(to, row)| Change::Signal(row.id, Some((to, row)))))
            .chain(timers.iter().map(|row| Change::Timer(row.id, Some(row))))
            .chain(approvals.iter().map(|row| Change::Approval(row.id, Some(row))))
            .chain(spend.iter().map(|row| Change::Spend(row.until, &row.agent, Some(row.amount))))
            .chain(tasks.iter().map(|row| Change::Task(&row.id, Some(row))))
            .chain(teams.iter().map(|row| Change::Team(&row.id, Some(row))))
            .chain(plans.iter().map(|row| Change::Plan(row.id, Some(row))))
            .chain(schedules.iter().map(|row| Change::Schedule(row.id, Some(row))))
    }
}

/// A row to write, or with `None`, to delete.
#[derive(Debug, Clone, PartialEq)]
pub enum Change<'a> {
    Head(&'a Head),
    Agent(&'a AgentId, Option<&'a Agent>),
    Signal(SignalId, Option<(&'a AgentId, &'a Signal)>),
    Timer(TimerId, Option<&'a Timer>),
    Approval(ApprovalId, Option<&'a Approval>),
    Spend(Timestamp, &'a AgentId, Option<Amount>),
    Task(&'a TaskId, Option<&'a Task>),
    Team(&'a TeamId, Option<&'a Team>),
    Plan(PlanId, Option<&'a Plan>),
    Schedule(ScheduleId, Option<&'a Schedule>),
}

/// What belongs to the project as a whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub status: Status,
    pub paused: bool,
    /// A host has started and not been seen to end.
    pub hosted: bool,
    /// The team has been given something to do.
    pub begun: bool,
    /// The latest report.
    pub report: Option<ContentId>,
    pub submitted_at: Timestamp,
    /// The chat that the latest report went to, if it was asked for in one.
    #[serde(skip_serializing_if = "Route::is_local")]
    pub report_route: Route,
    pub last_all_quiet_nudge: Option<Timestamp>,
    pub last_ids: LastIds,
    /// An agent may have changed the configuration's files since they were last seen to be unchanged.
    pub is_config_suspect: bool,
    /// The last configuration that was proposed and denied.
    pub declined: Option<ContentId>,
    /// The project's budget ran out. Commands finish, and nothing else starts.
    pub limit: Option<Limit>,
    /// A person resumed after this signal, so the hops of those up to it do not count.
    pub forgiven: SignalId,
    /// By model: until when its provider asked to be left alone.
    pub resting: BTreeMap<String, Timestamp>,
    /// By model: the window that its provider's overflow error stated.
    pub windows: BTreeMap<String, u64>,
    /// By model: a window that was guessed after an overflow, and worked. Only this host trusts it.
    pub guessed_windows: BTreeMap<String, u64>,
    /// By model: rates that cover the costs which its provider has stated above its price.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stated_rates: BTreeMap<String, Rates>,
    /// For the embedding calls in flight, by the ids that their callers gave.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reservations: BTreeMap<String, Charge>,
    /// By model: what the user's own commands have used.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub user_usage: BTreeMap<String, Usage>,
    /// The host was started for tasks, and nobody has asked it to run the configured agents.
    pub only_tasks: bool,
    /// By model: what tasks have used whose role is no configured agent.
    pub task_usage: BTreeMap<String, Usage>,
    /// Those of configured agents, which their instances share.
    pub worktrees: BTreeMap<AgentId, Worktree>,
    /// Until when the firings of agents' schedules have used up their allowance.
    pub schedule_pace: Timestamp,
    /// By the id in `platforms`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub platforms: BTreeMap<String, PlatformState>,
    /// It is a fork that nobody has set to work yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_dormant: bool,
    /// It is a fork, and leaves the chat platforms to its original.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_off_platforms: bool,
}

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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub role: Role,
    pub state: AgentState,
    /// When `state` last changed its kind.
    pub since: Timestamp,
    /// Who gave the agent the work that it has not finished.
    pub wakers: Vec<Waker>,
    /// Counts requests, so that a late result cannot be taken for the current one.
    pub last_request: RequestId,
    /// Replies in the agent's whole history.
    pub replies: u64,
    /// By model. A configured agent's includes its instances', and a chat's its sub-agents'.
    pub usage: BTreeMap<String, Usage>,
    pub context: Option<Context>,
    pub fill: Fill,
    /// The latest summary of its conversation.
    pub digest: Option<ContentId>,
    /// How often the default output cap has been doubled for it.
    pub cap_doublings: u32,
    /// The depth of the chain without progress that its latest activation is part of.
    pub hops: u32,
    /// That of its latest activation.
    #[serde(skip_serializing_if = "Route::is_local")]
    pub route: Route,
    /// Its activations that have failed since the last that completed.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub failures: u64,
    /// `max_iterations` or `max_tool_calls` ended its latest activation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ran_out_of_steps: bool,
    /// Its latest distinct calls with their results.
    pub seen: VecDeque<Fingerprint>,
    /// Those that a person has let it, or one of its sub-agents, send a web request to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bookmark: Option<Bookmark>,
    /// Its coding CLI's conversation stayed with the project that this was forked from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_recap: bool,
    /// Signals of a failed or cancelled activation that its coding CLI never took. The next has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unheard: Vec<Signal>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// As configured.
    #[default]
    Member,
    /// An instance that talks to the user.
    Chat {
        grants: Vec<Grant>,
        /// Its host ended in mid-turn. It and its sub-agents wait until the user comes back to it.
        #[serde(default)]
        is_shelved: bool,
        /// The post that opened it, if it serves a chat on a platform.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opened_by: Option<Box<Post>>,
    },
    /// An instance that answers one call, and then is gone but for its history.
    Sub(Box<Lineage>),
    /// An instance that does a task, and then is gone but for its history.
    Task,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// From the top down to the parent.
    pub ancestors: Vec<AgentId>,
    /// The parent's.
    pub call: CallId,
    pub model: Option<String>,
}

/// A kind of call that asks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub tool: ToolName,
    pub escape: Option<Escape>,
    /// The rule that asks, if it is narrower than the whole tool.
    pub rule: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub might_be_denied: bool,
    /// What allowing it for its chat covers. Empty outside a chat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<volery_spec::Scope>,
    /// Any consent to the call opens this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_host: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    #[default]
    Quiet,
    Running(Box<Activation>),
    Failed {
        activation: ActivationId,
        error: String,
    },
}

impl Agent {
    /// From the top down to its parent.
    pub fn ancestors(&self) -> &[AgentId] {
        match &self.role {
            Role::Sub(lineage) => &lineage.ancestors,
            Role::Member | Role::Chat { .. } | Role::Task => &[],
        }
    }

    /// The first post of the platform chat that it serves.
    pub fn platform_chat(&self) -> Option<&Post> {
        if let Role::Chat { opened_by, .. } = &self.role { opened_by.as_deref() } else { None }
    }

    pub fn total_usage(&self) -> Usage {
        self.usage.values().copied().sum()
    }

    pub fn activation(&self) -> Option<&Activation> {
        match &self.state {
            AgentState::Running(activation) => Some(activation),
            AgentState::Quiet | AgentState::Failed { .. } => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waker {
    pub address: Address,
    /// Told once only, or two agents that keep failing would wake each other for ever.
    pub told_of_failure: bool,
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
}

/// The agent's last request, as its provider counted it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub model: String,
    pub bytes: u64,
    pub input: u64,
    pub output: u64,
}

/// How much of its window an agent's conversation takes, in tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fill {
    pub tokens: u64,
    pub window: u64,
}

/// What one agent spent in one slice of the rolling window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// The slice's end.
    pub until: Timestamp,
    pub agent: AgentId,
    pub amount: Amount,
}

/// What counts against the limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    pub usd: Usd,
    pub tokens: u64,
    pub unpriced: u64,
}

/// A limit that holds work until a person resumes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Usd,
    Tokens,
    AgentUsd,
    AgentTokens,
    RepeatedCalls,
    HopsWithoutProgress,
    MaxIterations,
}

impl Limit {
    /// Whether it is about going in circles, and not about money.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::RepeatedCalls | Self::HopsWithoutProgress | Self::MaxIterations)
    }
}

/// What wakes an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: SignalId,
    pub priority: Priority,
    pub cause: Cause,
    /// Those of the activation that it came from.
    pub hops: u32,
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A new project's coordinator is to begin.
    Task,
    Message {
        id: MessageId,
        /// Who is owed an answer, or word of a failure.
        waker: Option<Address>,
    },
    Nudge {
        nudge: Nudge,
        /// The configured text, which replaces the built-in one.
        text: Option<String>,
    },
    /// A nudge, with the plan as it stands.
    Plan {
        nudge: Nudge,
        plan: Box<Plan>,
    },
    /// A schedule's message. It is not a word from the user, whoever made the schedule.
    Scheduled {
        message: MessageId,
        schedule: ScheduleId,
        waker: Address,
    },
    /// The agent's work was broken off, and may go on.
    Resume,
    /// A sub-agent's or a task's work.
    Objective {
        body: ContentId,
        context: Option<Inherited>,
    },
    /// The user wants its conversation summarised. The model is not shown this.
    Compact,
    Pack(Box<PackSignal>),
}

/// An agent's conversation as it stood when it made a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    pub agent: AgentId,
    pub digest: Option<ContentId>,
}

impl Cause {
    pub fn words(&self) -> Option<Words> {
        match self {
            Self::Objective { body, .. } => Some(Words::Objective(*body)),
            _ => self.users_message().map(Words::Message),
        }
    }

    pub fn message(&self) -> Option<MessageId> {
        match self {
            Self::Message { id, .. } | Self::Scheduled { message: id, .. } => Some(*id),
            _ => None,
        }
    }

    pub fn nudge(&self) -> Option<Nudge> {
        match self {
            Self::Nudge { nudge, .. } | Self::Plan { nudge, .. } => Some(*nudge),
            _ => None,
        }
    }

    pub fn users_message(&self) -> Option<MessageId> {
        match self {
            Self::Message { id, waker: Some(Address::User) } => Some(*id),
            _ => None,
        }
    }

    /// Who asked for the work.
    pub fn waker(&self) -> Option<Address> {
        match self {
            Self::Task => Some(Address::User),
            Self::Message { waker, .. } => waker.clone(),
            Self::Scheduled { waker, .. } => Some(waker.clone()),
            Self::Nudge { .. }
            | Self::Plan { .. }
            | Self::Resume
            | Self::Objective { .. }
            | Self::Compact
            | Self::Pack(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nudge {
    pub kind: NudgeKind,
    /// Counts nudges of this kind in a row, from 1.
    pub attempt: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NudgeKind {
    NoEffect,
    Failed,
    AllQuiet,
    /// Its attempts count the nudges since the plan last moved.
    Plan,
}

/// Lasts until it fires or its agent's state changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    pub id: TimerId,
    pub agent: AgentId,
    pub due: Timestamp,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Retry,
    Nudge(Nudge),
    Monitor {
        rule: String,
        attempt: u32,
    },
    /// A toolpack's signal with a `notBefore`. Unlike the others, it outlasts any change of state.
    Signal {
        signal: Box<PackSignal>,
        priority: Priority,
        hops: u32,
        #[serde(default, skip_serializing_if = "Route::is_local")]
        route: Route,
    },
}

/// Something that waits for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub asked_at: Timestamp,
    pub subject: Subject,
    /// The diff of what a call would change.
    pub preview: Option<ContentId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Its exact arguments are in the stored reply.
    Call { agent: AgentId, call: CallId, kind: Grant },
    /// A `Content::Proposal`. Once it is allowed, the driver pins it.
    Config(ContentId),
    /// No work waits for it.
    Sender(Box<Stranger>),
}

impl Approval {
    /// Whether `--yes` answers it.
    pub fn is_routine(&self) -> bool {
        let Subject::Call { kind, .. } = &self.subject else { return false };
        kind.escape.is_none() && !kind.might_be_denied
    }
}
