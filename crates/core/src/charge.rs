//! Spend that does not come with a reply: embeddings, a coding CLI's model calls, and the partial
//! output of a cancelled request.

use serde::{Deserialize, Serialize};
use volery_spec::AgentId;

use crate::{InFlightRequest, RequestEstimate, RequestId, Timestamp, Usage};

/// Usage to book, and whom to book it to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// `None` for the user, as with `volery kb index`.
    pub agent: Option<AgentId>,
    /// For a sub-agent, the agent at the top of its tree, which outlives it.
    pub top: Option<AgentId>,
    pub model: String,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChargeOp {
    /// Sets aside the most that a call can cost, under an id of the caller's choosing. Refused if
    /// that does not fit the limits.
    Reserve {
        id: String,
        agent: Option<AgentId>,
        model: String,
        #[serde(rename = "most")]
        max: Usage,
    },
    /// Books what the call did cost. A reservation whose caller is gone is booked whole.
    Settle { id: String, usage: Usage },
    /// Books the output of the requests that a decision lists in `abandoned`.
    Book(Vec<Charge>),
    /// Puts a coding CLI's model call in the queue. `Effect::AnswerCall` says when it may go.
    QueueCall(CoderRequest),
    /// Books what such a call cost, or takes it out of the queue. `met_cap` is set if the reply was
    /// cut short by its output cap.
    FinishCall { id: u64, usage: Usage, met_cap: bool },
}

/// A model call that a coding CLI wants to make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CoderRequest {
    /// The host chooses it.
    pub id: u64,
    pub agent: AgentId,
    pub turn: RequestId,
    /// As the request names it.
    pub model: String,
    /// Its cap is the one that the CLI asks for.
    pub estimate: RequestEstimate,
    /// A lower cap would change the request's thinking budget too.
    pub min_cap: u32,
}

/// Such a call, waiting or in flight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CoderCall {
    pub request: CoderRequest,
    /// For a sub-agent, the agent at the top of its tree.
    pub top: Option<AgentId>,
    /// The name under which its spend is listed.
    pub label: String,
    pub since: Timestamp,
    /// Set once it is in flight.
    pub cap: Option<u32>,
}

/// A request that was given up in flight. Only the host knows how much of its reply had arrived.
#[derive(Debug, Clone, PartialEq)]
pub struct AbandonedRequest {
    pub request: RequestId,
    pub flight: InFlightRequest,
    /// The charge for its input, which is booked already.
    pub booked: Charge,
}

impl AbandonedRequest {
    /// Returns what is left to book, from the provider's own count if there is one, or else from
    /// the tokens that arrived.
    pub fn rest(self, reported: Option<Usage>, output: u64) -> Option<Charge> {
        let used = reported.unwrap_or_else(|| self.flight.estimate(output));
        let usage = used.beyond(self.booked.usage);
        (usage.total() > 0 || usage.usd.0 > 0).then_some(Charge { usage, ..self.booked })
    }
}
