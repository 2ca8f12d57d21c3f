//! Budgets, loop guards, and when a conversation is summarised.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Limits for the whole project. 0 means no limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most US dollars to spend in one window.
    #[schemars(range(min = 0))]
    pub usd: f64,
    /// Makes it an error if a model on an unknown remote server has no `price`. Otherwise a high
    /// price is assumed. See docs/reference/models.md#prices. Unwritten: whether `usd` is set and not 0.
    pub require_prices: bool,
    /// The most tokens to use in one window. If you set it, it counts all calls. Unwritten:
    /// 20,000,000, counting only calls with no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// The rolling window over which spend is counted. 0 counts all of it.
    pub window: Span,
    /// Work that a budget has paused goes on by itself, once enough spend has left the window.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resume: bool,
    /// The longest that an agent waits for its provider, such as for a plan's limit to reset.
    pub max_wait: Span,
    /// How many agents may work at once.
    pub concurrent_activations: u32,
    /// Pauses an agent that makes the same calls, with the same results, this many times in a row
    /// in one activation.
    pub repeated_calls: u32,
    /// Pauses an agent when this many messages have followed one another without progress.
    pub hops_without_progress: u32,
    /// How many levels of sub-agents and tasks there may be below an agent, or below a task of yours.
    #[schemars(range(min = 1, max = 16))]
    pub max_depth: u32,
    /// How many sub-agents and tasks, at all levels, may be started for one task of yours, or each
    /// time that an agent is given work.
    pub max_subagents: u32,
    /// How many times in a row a model is retried after a temporary failure.
    pub max_retries: u32,
}

impl Limits {
    pub const UNPRICED_TOKENS: u64 = 20_000_000;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            usd: 10.0,
            require_prices: false,
            tokens: None,
            window: Span(24 * 3_600_000),
            resume: false,
            max_wait: Span(6 * 3_600_000),
            concurrent_activations: 32,
            repeated_calls: 5,
            hops_without_progress: 40,
            max_depth: 4,
            max_subagents: 32,
            max_retries: 0,
        }
    }
}

/// Limits for one agent, over the project's window. 0 means no limit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentLimits {
    /// The most US dollars to spend in one window.
    #[schemars(range(min = 0))]
    pub usd: f64,
    /// The most tokens to use in one window.
    pub tokens: u64,
}

/// A length of time, in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub u64);

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let parsed: jiff::Span = text.parse().ok()?;
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            parsed.to_duration(days).ok()?.as_millis().try_into().ok()
        };
        if text == "0" { Some(0) } else { parse() }
            .map(Self)
            .ok_or("a length of time with its unit, such as `90s`, `24h` or `7d`")
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // One day reads better as `24h`.
        match UNITS
            .iter()
            .find(|(name, size)| self.0.is_multiple_of(*size) && (*name != "d" || self.0 > *size))
        {
            Some((name, size)) if self.0 > 0 => write!(f, "{}{name}", self.0 / size),
            _ => f.write_str("0"),
        }
    }
}

/// The size at which an agent's conversation is summarised.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SummarizeAt {
    /// A percentage of the model's window.
    Percent(u8),
    Tokens(u64),
    /// Only when the provider says that a request is too large.
    Overflow,
}

impl Default for SummarizeAt {
    fn default() -> Self {
        Self::Percent(80)
    }
}

impl SummarizeAt {
    /// The size in tokens at which to summarise, if there is one.
    pub fn threshold(self, window: u64) -> Option<u64> {
        match self {
            Self::Percent(percent) => Some(window.saturating_mul(percent.into()) / 100),
            Self::Tokens(tokens) => Some(tokens.min(window)),
            Self::Overflow => None,
        }
    }
}

impl FromStr for SummarizeAt {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_suffix('%').map(str::trim_end)) {
            ("0" | "0%" | "off", _) => Some(Self::Overflow),
            (_, Some(percent)) => percent
                .parse()
                .ok()
                .filter(|percent| (1..=100).contains(percent))
                .map(Self::Percent),
            (_, None) => text.parse().ok().filter(|tokens| *tokens > 0).map(Self::Tokens),
        }
        .ok_or("a percentage such as `80%`, a number of tokens, or 0")
    }
}

impl fmt::Display for SummarizeAt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Tokens(tokens) => write!(f, "{tokens}"),
            Self::Overflow => f.write_str("0"),
        }
    }
}

/// Stores a type as the text that people write for it.
macro_rules! as_text {
    ($($name:ident: $description:literal),*) => {$(
        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"description": $description, "type": ["string", "integer"]})
            }
        }
    )*};
}

as_text!(
    Span: "A length of time with its unit, such as `200ms`, `90s`, `1h30m` or `7d`; or 0.",
    SummarizeAt: "A share of the model's window, such as `80%`; a number of tokens; or 0 or `off`."
);
