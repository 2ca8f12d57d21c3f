//! The row of one agent.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::AgentId;

use crate::{
    Activation, ActivationId, Address, CallId, ChatSettings, CliSession, ContentId, Fingerprint,
    Grant, Post, ProcessNews, RequestId, Route, Signal, Timestamp, Usage,
};

/// The stored state of one agent, chat, sub-agent or task instance.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub role: Role,
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub descent: Descent,
    /// At the top of a tree, how many tasks and sub-agents have been started below it since it was
    /// last given work.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub descendants: u32,
    pub state: AgentState,
    /// When `state` last changed its kind.
    pub since: Timestamp,
    /// Who gave the agent the work that it has not finished.
    #[serde(rename = "wakers")]
    pub requesters: Vec<Requester>,
    /// Counts requests, so that a late result cannot be taken for the current one.
    pub last_request: RequestId,
    /// Replies in the agent's whole history.
    pub replies: u64,
    /// Usage by model. A configured agent's includes that of its instances, and a chat's that of
    /// its sub-agents.
    pub usage: BTreeMap<String, Usage>,
    pub context: Option<CountedRequest>,
    #[serde(rename = "fill")]
    pub context_usage: ContextUsage,
    /// The latest summary of its conversation.
    pub digest: Option<ContentId>,
    /// How often the default output cap has been doubled for it.
    pub cap_doublings: u32,
    /// How many messages without progress led up to its latest activation.
    pub hops: u32,
    /// The route of its latest activation.
    #[serde(skip_serializing_if = "Route::is_local")]
    pub route: Route,
    /// How many of its activations have failed since one last completed.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub failures: u64,
    /// `max_iterations` or `max_tool_calls` ended its latest activation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ran_out_of_steps: bool,
    /// The fingerprints of its latest distinct calls and their results.
    pub seen: VecDeque<Fingerprint>,
    /// The sites to which a person has allowed it, and its sub-agents, to send requests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "known_hosts")]
    pub known_sites: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "bookmark")]
    pub cli_session: Option<CliSession>,
    /// Its coding CLI must be told the story so far, because the CLI's session stayed with the
    /// project that this one was forked from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_recap: bool,
    /// Signals that its coding CLI had not acknowledged when an activation failed or was cancelled.
    /// The next activation gets them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "unheard")]
    pub unacked: Vec<Signal>,
    /// The number of the last background process that it started.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub last_process: u32,
    /// Ends of its processes that were no reason to wake it. Its next activation is told of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub untold: Vec<ProcessNews>,
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub chat: ChatSettings,
}

/// What kind of agent a row stands for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An agent of the configuration.
    #[default]
    Member,
    /// An instance that talks to the user.
    Chat {
        grants: Vec<Grant>,
        /// The chat was stopped, or its host ended, in the middle of a turn. It and its sub-agents
        /// wait until the user returns to it.
        #[serde(default)]
        #[serde(rename = "is_shelved")]
        is_parked: bool,
        /// The post that opened it, if it serves a chat on a platform.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opened_by: Option<Box<Post>>,
    },
    /// A sub-agent, which answers one call. Afterwards only its history remains.
    Sub(Box<SubagentOrigin>),
    /// An instance that does one task. Afterwards only its history remains.
    Task,
}

/// What stands above a task. Its instance and its sub-agents hold this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Descent {
    pub depth: u32,
    /// The configured agent or chat at the top.
    pub starter: Option<AgentId>,
}

/// Where a sub-agent comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubagentOrigin {
    /// From the top down to the parent.
    pub ancestors: Vec<AgentId>,
    /// The parent's call that the sub-agent answers.
    pub call: CallId,
    pub model: Option<String>,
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

    /// How many agents and tasks stand above it.
    pub fn depth(&self) -> u32 {
        self.descent.depth + self.ancestors().len() as u32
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

/// Someone who gave an agent work, and is owed its answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Requester {
    pub address: Address,
    /// A requester is told of a failure only once. Otherwise two agents that keep failing would
    /// wake each other for ever.
    pub told_of_failure: bool,
    #[serde(default, skip_serializing_if = "Route::is_local")]
    pub route: Route,
}

/// The agent's last request, as its provider counted it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CountedRequest {
    pub model: String,
    pub bytes: u64,
    pub input: u64,
    pub output: u64,
}

/// How much of its window an agent's conversation takes, in tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Fill")]
pub struct ContextUsage {
    pub tokens: u64,
    pub window: u64,
}
