//! The state of the checks that an agent team's report has to pass.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, NO_ROLE};

use crate::{Body, ContentId, SignalId};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportChecks {
    /// Counts the times that the host had to record the user's version of their scripts anew.
    pub baseline: u32,
    /// The host has recorded those, and has found that the checks can run.
    pub is_prepared: bool,
    pub claim: Option<ReportClaim>,
    /// Counts their runs, so that a late result cannot be taken for the current one.
    pub runs: u64,
    pub is_running: bool,
    /// How many reports in a row were turned down.
    pub send_backs: u32,
    /// Why the last try was turned down. The agent team now waits for a person.
    pub blocked_by: Option<Body>,
}

/// A report that does not count yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReportClaim {
    pub by: AgentId,
    pub report: ContentId,
    /// The newest signal when it was made.
    pub newest_signal: SignalId,
}

impl ReportChecks {
    /// The name under which the host runs them, so that they can be aborted.
    pub fn runner_id() -> AgentId {
        format!("{NO_ROLE}{}report-checks", AgentId::INSTANCE).as_str().into()
    }

    /// Whether the configured agents must stay quiet.
    pub(crate) fn holds_team(&self) -> bool {
        self.claim.is_some() || self.blocked_by.is_some()
    }
}
