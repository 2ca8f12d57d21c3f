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

impl Usd {
    fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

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
    /// The cost of the calls that have a price.
    pub usd: Usd,
    /// The tokens of the calls that have no price.
    #[serde(skip_serializing_if = "is_zero")]
    pub unpriced: u64,
    /// Some of these tokens were not reported by a provider.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

pub(crate) fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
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

    /// Returns how much this exceeds `booked`.
    #[must_use]
    pub fn beyond(self, booked: Self) -> Self {
        Self {
            input: self.input.saturating_sub(booked.input),
            cached_input: self.cached_input.saturating_sub(booked.cached_input),
            cache_write: self.cache_write.saturating_sub(booked.cache_write),
            output: self.output.saturating_sub(booked.output),
            usd: Usd(self.usd.0.saturating_sub(booked.usd.0)),
            unpriced: self.unpriced.saturating_sub(booked.unpriced),
            estimated: self.estimated,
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

/// The most that a call can cost: for a million tokens, and for the request itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Usd,
    pub output: Usd,
    #[serde(default, skip_serializing_if = "Usd::is_zero")]
    pub fee: Usd,
}

impl Rates {
    /// The cost of a call, rounded up.
    pub fn cost(self, input: u64, output: u64) -> Usd {
        let exact = (u128::from(self.input.0) * u128::from(input))
            .saturating_add(u128::from(self.output.0) * u128::from(output));
        let tokens: u64 = exact.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        Usd(tokens.saturating_add(self.fee.0))
    }

    /// Takes the higher of each rate.
    #[must_use]
    pub fn or_higher(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            output: self.output.max(other.output),
            fee: self.fee.max(other.fee),
        }
    }

    /// Rates that would have covered this call, if these did not.
    ///
    /// A total does not show whether the tokens cost more or there was a fee, such as for a web
    /// search. A moderate excess is put down to the tokens, and the rest to a fee. Otherwise one
    /// fee on a short call would make a long call look unaffordable.
    pub fn raised_to_cover(self, call: Usage) -> Option<Self> {
        const ROUNDING: u64 = 1_000;
        const MAX_FACTOR: f64 = 4.0;
        call.usd.0.checked_sub(self.cost(call.input, call.output).0).filter(|it| *it > ROUNDING)?;
        let of_tokens = |rates| Self { fee: Usd(0), ..rates }.cost(call.input, call.output).0;
        let factor = ((call.usd.0 - self.fee.0) as f64 / of_tokens(self) as f64).min(MAX_FACTOR);
        let [input, output] = [self.input, self.output].map(|it| (f64::from(it) * factor).into());
        let raised = Self { input, output, ..self };
        Some(Self {
            fee: Usd(call.usd.0.saturating_sub(of_tokens(raised))).max(self.fee),
            ..raised
        })
    }
}
