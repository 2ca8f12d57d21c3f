//! Spend against the budget, in each unit that applies to a project.

use maud::{Markup, html};
use volery_core::{Amount, Usd};
use volery_project::StatusView;
use volery_spec::Limits;

use crate::widgets::{meter, money, number};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Dollars,
    Tokens,
    UnpricedTokens,
}

impl Unit {
    pub fn of(self, amount: Amount) -> u64 {
        match self {
            Self::Dollars => amount.usd.0,
            Self::Tokens => amount.tokens,
            Self::UnpricedTokens => amount.unpriced,
        }
    }

    pub fn figure(self, value: u64) -> String {
        if self == Self::Dollars { money(Usd(value)) } else { number(value) }
    }

    pub fn words(self, value: u64) -> String {
        let noun = match self {
            Self::Dollars => "",
            Self::Tokens => " tokens",
            Self::UnpricedTokens => " unpriced tokens",
        };
        self.figure(value) + noun
    }
}

/// The spend and the limit in one unit.
pub(crate) struct Gauge {
    pub unit: Unit,
    /// Within the budget's window.
    pub spent: u64,
    pub limit: Option<u64>,
    /// `per 24h`, or `in all`.
    period: String,
}

/// Returns a gauge for each unit that applies, and always at least one. Dollars are left out if no
/// model that was used has a price.
pub(crate) fn gauges(status: &StatusView) -> Vec<Gauge> {
    let (budget, usage) = (&status.budget, status.usage);
    let has_unpriced = usage.unpriced > 0;
    let dollars = (usage.usd.0 > 0 || !has_unpriced).then_some((Unit::Dollars, budget.usd.0));
    let tokens = match budget.tokens {
        Some(most) => (most > 0 || has_unpriced).then_some((Unit::Tokens, most)),
        None => has_unpriced.then_some((Unit::UnpricedTokens, Limits::UNPRICED_TOKENS)),
    };
    let gauge = |(unit, most): (Unit, u64)| Gauge {
        unit,
        spent: unit.of(budget.spent),
        limit: (most > 0).then_some(most),
        period: match budget.window.0 {
            0 => "in all".into(),
            _ => format!("per {}", budget.window),
        },
    };
    dollars.into_iter().chain(tokens).map(gauge).collect()
}

impl Gauge {
    pub fn words(&self) -> String {
        let Self { unit, spent, limit, period } = self;
        match limit {
            Some(most) => format!("{} of {} {period}", unit.figure(*spent), unit.words(*most)),
            None => format!("{} {period}, with no limit", unit.words(*spent)),
        }
    }

    pub fn show(&self) -> Markup {
        html! {
            @if let Some(most) = self.limit { (meter(self.spent, most, "Budget used")) }
            span.muted.small { (self.words()) }
        }
    }
}
