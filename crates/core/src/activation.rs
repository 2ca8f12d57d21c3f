//! The state of an open activation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActivationId, ApprovalId, Coding, ContentId, Fingerprint, Finish, Intent, Limit, Nudge,
    RequestEstimate, SignalId, Timestamp, Usage,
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
    /// Only a P0 newer than this interrupts: older ones were left out for want of room.
    pub newest_signal: SignalId,
    /// The nudge that started it.
    pub nudge: Option<Nudge>,
    pub useful: bool,
    pub has_asked: bool,
    /// A guard held it, so the message that lifts that must not wait for an end that may never come.
    pub takes_all_mail: bool,
    /// It was woken for a summary alone.
    pub only_compacts: bool,
    /// The sub-agents started under it, at all levels.
    pub subagents: u32,
    /// The models to fall back through, starting with the one in use.
    pub models: Vec<Candidate>,
    #[serde(rename = "squeeze")]
    pub overflow: OverflowState,
    /// Replies in a row that the output cap cut short, or that held neither an answer nor a call.
    #[serde(alias = "cut_offs")]
    pub unusable_replies: u32,
    pub guards: Guards,
    pub tally: Tally,
    /// Its worktree has been made or found, and its baseline taken.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_prepared: bool,
    /// It is in a call that waits for other tasks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_tasks: bool,
    /// If its engine is a coding CLI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coding: Option<Coding>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Candidate {
    pub name: String,
    /// Failed requests since its last reply.
    pub retries: u32,
    /// Requests since then that were changed to suit it.
    pub amendments: u32,
    pub not_before: Timestamp,
    /// Why it is not tried again in this activation.
    pub given_up: Option<String>,
}

/// What overflow errors have shown about the model in use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OverflowState {
    /// A window that is smaller than the one configured.
    pub window: Option<u64>,
    /// Overflows since the last reply.
    pub overflows: u32,
    /// There has been an overflow since the last summary.
    pub is_due: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guards {
    /// Rounds since it began or was last resumed.
    pub rounds: u32,
    pub warned_of_last_step: bool,
    /// The latest rounds, newest first.
    pub last_rounds: [Fingerprint; 4],
    /// For each of those places: how many rounds in a row were like the one that far back.
    pub echoes: [u32; 4],
    pub warned_of_repeats: bool,
    pub warned_of_hops: bool,
}

/// What an activation has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tally {
    pub replies: u32,
    pub tool_calls: u32,
    pub usage: Usage,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The next step is a model request.
    #[default]
    Ready,
    /// The driver is to say what that request would be.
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
    /// The driver is making its worktree, or taking its baseline.
    Preparing,
    /// A coding CLI is at work.
    Turn,
}

/// A request in flight. Its most input and its cap are reserved.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct InFlightRequest {
    #[serde(rename = "quote")]
    pub estimate: RequestEstimate,
    /// The estimate's, unless the budget lowered it.
    pub cap: u32,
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
    pub calls: Vec<Call>,
    /// Ends the activation when the round closes.
    pub finish: Option<Finish>,
    /// Some call did not do what the model meant it to.
    pub has_setback: bool,
    /// Of the closed calls and their outcomes.
    pub fingerprint: Fingerprint,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub intent: Intent,
    pub fingerprint: Fingerprint,
    pub state: CallState,
    /// The diff that a person allowed. The call runs only if it would still do just that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<ContentId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Queued,
    Asking(ApprovalId),
    /// Through the gate, and not yet started.
    Cleared,
    Running,
    /// The sub-agent of this number has it.
    Delegated(u64),
    Closed,
}
