//! Signal delivery, nudges, monitors and the communication policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentId, Priority};

/// Signal delivery, nudges and monitors.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scheduler {
    /// There is only one scheduler. `nonpreemptive-mailbox` is another name for it.
    pub kind: SchedulerKind,
    /// The most signals that one activation starts with.
    #[schemars(range(min = 1))]
    pub max_signals_per_activation: u32,
    /// Wakes an agent whose activation had no useful effect.
    pub no_effect_nudge: BackoffNudge,
    /// Wakes an agent whose activation failed.
    pub failed_nudge: BackoffNudge,
    /// Wakes one agent when the whole agent team is quiet.
    pub all_quiet_nudge: AllQuietNudge,
    /// Sends a message when an agent stays quiet. See docs/guides/agent-teams.md#monitors.
    pub quiet_agent_monitor: Monitor,
    /// Sends a message when an agent stays failed.
    pub failed_agent_monitor: Monitor,
}

impl Default for Scheduler {
    fn default() -> Self {
        let no_effect_nudge = BackoffNudge {
            enabled: true,
            priority: Priority::P2,
            max_consecutive: 0,
            initial_delay_ms: 30_000,
            backoff_factor: 2.0,
            max_delay_ms: 300_000,
            message: None,
        };
        let failed_nudge = BackoffNudge {
            enabled: false,
            max_consecutive: 3,
            initial_delay_ms: 60_000,
            max_delay_ms: 900_000,
            ..no_effect_nudge.clone()
        };
        Self {
            kind: SchedulerKind::NonpreemptiveSignals,
            max_signals_per_activation: 20,
            no_effect_nudge,
            failed_nudge,
            all_quiet_nudge: AllQuietNudge::default(),
            quiet_agent_monitor: Monitor::default(),
            failed_agent_monitor: Monitor::default(),
        }
    }
}

/// The only scheduler. `nonpreemptive-mailbox` is another name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SchedulerKind {
    NonpreemptiveSignals,
}

/// A nudge that comes later each time. The loader fills unwritten fields from `Scheduler`'s defaults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "A nudge that comes later each time.")]
pub struct BackoffNudge {
    /// Whether the nudge is sent.
    pub enabled: bool,
    /// The nudge's priority.
    pub priority: Priority,
    /// The most nudges in a row. 0 means no limit.
    pub max_consecutive: u32,
    /// The delay before the first nudge.
    pub initial_delay_ms: u64,
    /// Each delay is this many times the last.
    #[schemars(range(min = 1))]
    pub backoff_factor: f64,
    /// The longest delay.
    pub max_delay_ms: u64,
    /// What the agent is told. Unwritten: built in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AllQuietNudge {
    /// Whether the nudge is sent.
    pub enabled: bool,
    /// Who is woken. Unwritten: the coordinator.
    pub target_agent: AgentId,
    /// The nudge's priority.
    pub priority: Priority,
    /// The least time between two of these nudges.
    pub cooldown_ms: u64,
    /// What the agent is told. Unwritten: built in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Default for AllQuietNudge {
    fn default() -> Self {
        Self {
            enabled: false,
            target_agent: AgentId::coordinator(),
            priority: Priority::P2,
            cooldown_ms: 300_000,
            message: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Monitor {
    /// Whether its rules apply.
    pub enabled: bool,
    /// The rules, each of which watches one agent.
    pub rules: Vec<MonitorRule>,
}

/// Watches one agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["agent"]))]
pub struct MonitorRule {
    /// The rule's name. Unwritten: `<index from 0>:<agent>:<sender>-><recipient>`.
    pub id: String,
    /// Whether the rule applies.
    pub enabled: bool,
    /// The agent to watch.
    pub agent: AgentId,
    /// Who gets the message: `user` or an agent. Unwritten: the coordinator.
    pub recipient: AgentId,
    /// The name that the message comes from. It may not be `user`.
    pub sender: String,
    /// How urgent the message is.
    pub priority: Priority,
    /// How long the agent must stay quiet, or failed, before the first message.
    pub initial_delay_ms: u64,
    /// The time between messages while the state lasts.
    #[schemars(range(min = 1))]
    pub repeat_delay_ms: u64,
    /// The message's text, in which `{{name}}` stands for a variable. An unknown variable gives a
    /// notice and is left as it is. Unwritten: built in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Default for MonitorRule {
    fn default() -> Self {
        Self {
            id: String::new(),
            enabled: true,
            agent: AgentId::coordinator(),
            recipient: AgentId::coordinator(),
            sender: "monitor".into(),
            priority: Priority::P2,
            initial_delay_ms: 1_800_000,
            repeat_delay_ms: 900_000,
            message: None,
        }
    }
}

/// Who may message whom.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Communication {
    /// The coordinator, who gets the task and every message that names no recipient. Unwritten: `pm` if
    /// it exists, else `main`, else the first agent.
    pub coordinator_agent: AgentId,
    /// Lets the other agents message only the coordinator.
    pub restrict_non_coordinator_to_coordinator: bool,
    /// The most urgent priority that the other agents may use. It is enforced only with
    /// `restrict_non_coordinator_to_coordinator`.
    pub non_coordinator_max_priority: Priority,
    /// The priority that the coordinator is told to use for routine messages.
    pub pm_routine_verifier_priority: Priority,
}

impl Default for Communication {
    fn default() -> Self {
        Self {
            coordinator_agent: AgentId::coordinator(),
            restrict_non_coordinator_to_coordinator: false,
            non_coordinator_max_priority: Priority::P2,
            pm_routine_verifier_priority: Priority::P3,
        }
    }
}

impl Communication {
    /// Whether this agent may message only the coordinator.
    pub fn restricts(&self, agent: &AgentId) -> bool {
        self.restrict_non_coordinator_to_coordinator && agent.base() != self.coordinator_agent
    }
}
