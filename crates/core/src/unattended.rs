//! Work that nobody watches, and the record of what was refused for that reason.

use serde::{Deserialize, Serialize};
use volery_spec::AgentId;

use crate::{CallId, ContentId};

/// The agent team runs with nobody to answer its approvals.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnattendedRun {
    /// `--yes` answers the routine approvals, so they are not refused.
    pub yes: bool,
}

/// What was refused because nobody answered.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RefusedRequests {
    /// The earliest ones.
    pub first: Vec<RefusedRequest>,
    /// How many followed those.
    pub more: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RefusedRequest {
    pub agent: AgentId,
    pub what: Asked,
}

/// What an agent wanted of a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asked {
    Call(CallId),
    #[serde(rename = "host")]
    Site(String),
    Question(ContentId),
}

impl RefusedRequests {
    pub const LISTED: usize = 20;

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn add(&mut self, request: RefusedRequest) {
        if self.first.contains(&request) {
            return;
        }
        match self.first.len() < Self::LISTED {
            true => self.first.push(request),
            false => self.more = self.more.saturating_add(1),
        }
    }
}
