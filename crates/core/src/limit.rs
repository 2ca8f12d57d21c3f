//! The limits that can hold work, and the spend that counts against them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_spec::AgentId;

use crate::{Timestamp, Usage, Usd};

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
    RefusedCalls,
}

impl Limit {
    /// An activation is held once nobody has answered this many of its calls.
    pub const MOST_REFUSALS: u64 = 20;

    /// Whether it is about going in circles, and not about money.
    pub fn is_guard(self) -> bool {
        !matches!(self, Self::Usd | Self::Tokens | Self::AgentUsd | Self::AgentTokens)
    }
}

/// What counts against the limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    pub usd: Usd,
    pub tokens: u64,
    pub unpriced: u64,
}

/// What one agent spent in one slice of the rolling window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// The slice's end.
    pub until: Timestamp,
    pub agent: AgentId,
    pub amount: Amount,
}

impl Amount {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.each(other, u64::saturating_add)
    }

    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        self.each(other, u64::saturating_sub)
    }

    fn each(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            usd: Usd(combine(self.usd.0, other.usd.0)),
            tokens: combine(self.tokens, other.tokens),
            unpriced: combine(self.unpriced, other.unpriced),
        }
    }
}

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        Self { usd: usage.usd, tokens: usage.total(), unpriced: usage.unpriced }
    }
}
