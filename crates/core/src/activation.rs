//! The state of an open activation.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActivationId, ApprovalId, CoderState, ContentId, Fingerprint, InFlightRequest, Intent, Limit,
    Nudge, RequestEstimate, SignalId, SiteAnswer, Timestamp, Usage,
};

/// One stretch of an agent's work, from waking to going quiet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activation {
    pub id: ActivationId,
    pub phase: Phase,
    /// Holds one of the project's concurrency slots.
    #[serde(rename = "seated")]
    pub has_slot: bool,
    /// The newest signal that existed when it started. Only a newer P0 interrupts it, since older
    /// ones were left in the inbox for lack of room.
    pub newest_signal: SignalId,
    /// The nudge that started it.
    pub nudge: Option<Nudge>,
    /// It has done something that others can see, so it needs no no-effect nudge.
    pub useful: bool,
    /// It has prepared its first model request.
    #[serde(rename = "has_asked")]
    pub has_requested: bool,
    /// A loop guard held it, so signals of every priority may join it. Otherwise the message that
    /// lifted the guard would wait for an end that may never come.
    pub takes_all_mail: bool,
    /// It was woken only to summarise its conversation.
    pub only_compacts: bool,
    /// The models to fall back through, starting with the one in use.
    pub models: Vec<ModelCandidate>,
    #[serde(rename = "squeeze")]
    pub overflow: OverflowState,
    /// Replies in a row that the output cap cut short, or that held neither an answer nor a call.
    #[serde(alias = "cut_offs")]
    pub unusable_replies: u32,
    pub guards: LoopGuards,
    #[serde(rename = "tally")]
    pub totals: ActivationTotals,
    /// Its worktree has been made or found, and its baseline taken.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_prepared: bool,
    /// It is in a call that waits for other tasks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_tasks: bool,
    /// What a person has answered about the sites that its commands wanted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "hosts")]
    pub sites: BTreeMap<String, SiteAnswer>,
    /// The state of its coding CLI, if its engine is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coding: Option<CoderState>,
}

/// A model that an activation may use, and how its requests have fared.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelCandidate {
    pub name: String,
    /// Failed requests since its last reply.
    pub retries: u32,
    /// Requests since its last reply that were changed to work around an error.
    pub amendments: u32,
    pub not_before: Timestamp,
    /// The sum of the waits that its failures have caused since its last reply.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub waited_ms: u64,
    /// Why it is not tried again in this activation.
    pub given_up: Option<String>,
}

/// What overflow errors have shown about the model in use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OverflowState {
    /// The context window to assume, if it is smaller than the configured one.
    pub window: Option<u64>,
    /// Overflows since the last reply.
    pub overflows: u32,
    /// There has been an overflow since the last summary.
    pub is_due: bool,
}

/// The counters with which the loop guards notice an activation that gets nowhere.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopGuards {
    /// Rounds since it began or was last resumed.
    pub rounds: u32,
    pub warned_of_last_step: bool,
    /// The fingerprints of the latest rounds, newest first.
    pub last_rounds: [Fingerprint; 4],
    /// For each entry of `last_rounds`, how many rounds in a row have equalled the round that far
    /// back.
    #[serde(rename = "echoes")]
    pub repeat_counts: [u32; 4],
    pub warned_of_repeats: bool,
    pub warned_of_hops: bool,
    /// Calls that were refused because nobody answered.
    #[serde(skip_serializing_if = "crate::usage::is_zero")]
    pub refusals: u64,
}

/// What an activation has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Tally")]
pub struct ActivationTotals {
    pub replies: u32,
    pub tool_calls: u32,
    pub usage: Usage,
}

/// What an activation is doing or waiting for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The next step is a model request.
    #[default]
    Ready,
    /// The host must estimate the size and price of that request.
    #[serde(rename = "quoting")]
    Estimating,
    /// The request waits for room in the budget.
    Queued {
        #[serde(rename = "quote")]
        estimate: RequestEstimate,
        since: Timestamp,
    },
    Thinking(InFlightRequest),
    /// A retry timer is open.
    Backoff,
    Held(Limit),
    Round(Round),
    /// The host is making its worktree, or taking its baseline.
    Preparing,
    /// A coding CLI is at work.
    Turn,
}

impl Activation {
    /// The model in use.
    pub fn model(&self) -> &str {
        self.models.first().map_or("", |model| &model.name)
    }
}

/// The tool calls of one reply. The model is not called again until each is closed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub reply: ContentId,
    pub calls: Vec<RoundCall>,
    /// Ends the activation when the round closes.
    pub finish: Option<Finish>,
    /// A call has failed or been refused.
    #[serde(rename = "has_setback")]
    pub has_failed_call: bool,
    /// The combined fingerprint of the closed calls and their outcomes.
    pub fingerprint: Fingerprint,
}

/// One call of an open round.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoundCall {
    pub intent: Intent,
    pub fingerprint: Fingerprint,
    pub state: CallState,
    /// The diff that a person allowed. The call runs only if it would still make exactly that
    /// change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<ContentId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Queued,
    Asking(ApprovalId),
    /// The call has passed the gate, and has not started.
    Cleared,
    Running,
    /// The sub-agent with this instance number is working on the call.
    Delegated(u64),
    Closed,
}

/// Why an activation ended by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// The model called no tool.
    Replied,
    Waiting,
    Submitted,
    MaxIterations,
    MaxToolCalls,
    Compacted,
    /// It has reported how its task ended.
    Reported,
}

/// Why an activation was ended from outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cancellation {
    /// A P0 signal arrived.
    Preempted,
    /// A loop guard held it, and a person wrote from another conversation.
    Displaced,
    /// The project was stopped.
    Stopped,
    /// Another agent submitted the report.
    Submitted,
    /// The agent is no longer in the configuration.
    Removed,
    /// The user interrupted it.
    Interrupted,
    /// Its parent was cancelled.
    Dismissed,
    /// Its task was cancelled or timed out, or it went on for too long after its report.
    TaskEnded,
}
