//! Durable timers.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority};

use crate::{Nudge, PackSignal, Route, TimerId, Timestamp};

/// A timer of one agent. It lasts until it fires or the agent's state changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    pub id: TimerId,
    pub agent: AgentId,
    pub due: Timestamp,
    pub purpose: TimerPurpose,
}

/// What happens when a timer fires.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimerPurpose {
    Retry,
    /// The agent's own budget has room again.
    Budget,
    Nudge(Nudge),
    /// The agent waits for its background processes, and is told if they are still running.
    Processes,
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
