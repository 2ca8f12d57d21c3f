//! Tokens and money.

use std::fmt;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Billionths of a US dollar, so that sums are exact. Stored and shown as dollars.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "f64", into = "f64")]
pub struct Usd(pub u64);

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> Self {
        usd.0 as f64 / 1e9
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places =
            if self.0.is_multiple_of(10_000_000) || self.0 >= 1_000_000_000 { 2 } else { 4 };
        write!(f, "${:.places$}", f64::from(*self))
    }
}

/// What one call or many have used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Includes `cached_input` and `cache_write`.
    pub input: u64,
    pub cached_input: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// Includes reasoning.
    pub output: u64,
    /// The price of the calls that have one.
    pub usd: Usd,
    /// The tokens of the calls that have none.
    #[serde(skip_serializing_if = "is_zero")]
    pub unpriced: u64,
    /// Some of these tokens were not reported by a provider.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// A guess at the tokens in this much text.
    pub fn tokens_in(bytes: u64) -> u64 {
        bytes.div_ceil(4)
    }

    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// One call's usage with its price, or marked as having none.
    #[must_use]
    pub fn priced(self, price: Option<Usd>) -> Self {
        Self {
            usd: price.unwrap_or_default(),
            unpriced: if price.is_some() { 0 } else { self.total() },
            ..self
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.usd.0 = self.usd.0.saturating_add(other.usd.0);
        self.unpriced = self.unpriced.saturating_add(other.unpriced);
        self.estimated = self.estimated || other.estimated;
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

/// The most that a call's tokens can cost, per million.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Usd,
    pub output: Usd,
}

impl Rates {
    /// Rounded up.
    pub fn cost(self, input: u64, output: u64) -> Usd {
        let exact = u128::from(self.input.0) * u128::from(input)
            + u128::from(self.output.0) * u128::from(output);
        Usd(exact.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}
