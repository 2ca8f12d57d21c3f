//! What a call costs: what its provider states, else what its model's tariff gives.
//!
//! Only a model on this machine can be left with no price. For any other, a price that is not known
//! is guessed high.

mod catalogue;
mod vendors;

use std::time::SystemTime;

use serde_json::Value;
use volery_core::{Rates, Usage, Usd};
use volery_spec::{Preset, Price, Vendor};

use self::catalogue::Listing;
pub use self::vendors::Seller;
use crate::adapter::Fields;

/// The vendor whose dearest price stands in for that of a remote server of which nothing is known.
const STAND_IN: &str = "anthropic";

/// Dollars for each request to a model that searches the web by itself.
const SEARCH_FEE: f64 = 0.025;

/// A call's usage, with what else decides its price.
#[derive(Debug, Clone, Default)]
pub(crate) struct Metered {
    pub usage: Usage,
    /// The part of `cache_write` that is kept for an hour, at a higher price.
    pub long_writes: u64,
    /// The service tier that the provider says it used.
    pub tier: Option<String>,
    /// The dollars that the provider says it cost.
    pub stated: Option<f64>,
}

impl Metered {
    /// Anthropic counts one token of output before the model has begun.
    pub fn shows_work(&self) -> bool {
        self.usage.output > 1 || self.stated.is_some_and(|cost| cost > 0.0)
    }
}

impl From<Usage> for Metered {
    fn from(usage: Usage) -> Self {
        Self { usage, ..Self::default() }
    }
}

/// The cost in a response's `usage`, as OpenRouter, Perplexity, DeepInfra or xAI gives it.
pub(crate) fn stated_cost(usage: &Value) -> Option<f64> {
    let number = |it: &Value| it.as_f64().or_else(|| it.as_str()?.parse().ok());
    let dollars = [&usage["cost"], &usage["cost"]["total_cost"], &usage["estimated_cost"]];
    let cost = (dollars.into_iter().find_map(number))
        .or_else(|| Some(number(&usage["cost_in_usd_ticks"])? / 1e10))?;
    // With the user's own key, OpenRouter's cost is only its fee.
    let upstream = number(&usage["cost_details"]["upstream_inference_cost"]);
    let upstream = upstream.filter(|_| usage["is_byok"] == true).unwrap_or_default();
    Some(cost + upstream).filter(|cost| cost.is_finite() && *cost >= 0.0)
}

/// The count of input tokens under `key`. A cost may come with no count.
pub(crate) fn input_count(usage: &Value, key: &str) -> Option<u64> {
    usage[key].as_u64().or_else(|| stated_cost(usage).map(|_| 0))
}

/// The prices of one model on one server.
#[derive(Debug)]
pub struct Tariff {
    source: Source,
    /// Dollars for each request.
    fee: f64,
    /// Its server has free models. Another that states a cost of 0 only knows no price.
    may_be_free: bool,
}

#[derive(Debug)]
enum Source {
    Written(Price),
    Listed(Box<Listing>),
    Guessed(Option<&'static str>, Price),
    Unpriced,
}

/// How a model with no known price is charged.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NoPrice {
    /// At the dearest price of this vendor, which sells it.
    Vendor(&'static str, Price),
    /// At this price, since its server is remote and of no known vendor.
    UnknownServer(Price),
    /// Not at all, since it runs on the user's own machine.
    Local,
}

impl Tariff {
    /// For requests with no options, such as those for embeddings.
    pub fn of(seller: &Seller, preset: &Preset) -> Self {
        Self::find(seller, preset, &Fields::new())
    }

    /// For the calls that a coding CLI makes. `vendor` is the one that the CLI is made for.
    pub fn of_model(name: &str, vendor: Option<&'static Vendor>) -> Self {
        let preset = Preset { model: Some(name.into()), ..Preset::default() };
        Self::of(&Seller::of_vendor(vendor), &preset)
    }

    pub fn written(price: Price) -> Self {
        Self { source: Source::Written(price), fee: 0.0, may_be_free: false }
    }

    pub(crate) fn find(seller: &Seller, preset: &Preset, fields: &Fields) -> Self {
        let names = [preset.api_id(), preset.model.as_deref().unwrap_or_default()];
        let may_be_free = seller.is_openrouter();
        let stand_in = || {
            vendors::dearest_of(STAND_IN).map_or(Source::Unpriced, |it| Source::Guessed(None, it))
        };
        let source = match preset.price {
            Some(price) => Source::Written(price),
            None if seller.is_ollamas_cloud(names[0]) => stand_in(),
            None if seller.vendor.is_some_and(|vendor| vendor.is_local) => Source::Unpriced,
            None if let Some(listing) = Listing::find(seller, &names, fields) => {
                Source::Listed(listing.into())
            }
            None if may_be_free && names[0].ends_with(":free") => Source::Written(Price::default()),
            None if let Some((vendor, price)) = seller.dearest(&names) => {
                Source::Guessed(Some(vendor), price)
            }
            None if seller.is_remote() => stand_in(),
            None => Source::Unpriced,
        };
        let searches = fields.contains_key("web_search_options")
            || ["-search-preview", "-search-api"].iter().any(|part| names[0].contains(part));
        Self { source, fee: if searches { SEARCH_FEE } else { 0.0 }, may_be_free }
    }

    /// `None` if its price is written or listed.
    pub fn no_price(&self) -> Option<NoPrice> {
        match self.source {
            Source::Written(_) | Source::Listed(_) => None,
            Source::Guessed(Some(vendor), price) => Some(NoPrice::Vendor(vendor, price)),
            Source::Guessed(None, price) => Some(NoPrice::UnknownServer(price)),
            Source::Unpriced => Some(NoPrice::Local),
        }
    }

    fn listing(&self) -> Option<&Listing> {
        if let Source::Listed(listing) = &self.source { Some(listing) } else { None }
    }

    pub(crate) fn window(&self) -> Option<u64> {
        self.listing()?.window
    }

    /// The number of input tokens past which every token of a request costs more.
    pub fn step(&self) -> Option<u64> {
        self.listing()?.step()
    }

    /// The dearest rates that a call of at most this input can meet now. `None` if it has no price.
    pub fn rates(&self, input: u64) -> Option<Rates> {
        let rates = match &self.source {
            Source::Written(price) | Source::Guessed(_, price) => {
                let others = [price.cached_input, price.cache_write].into_iter().flatten();
                let input = others.fold(price.input, f64::max).into();
                Rates { input, output: price.output.into(), fee: Usd(0) }
            }
            Source::Listed(listing) => listing.rates(input.max(1))?,
            Source::Unpriced => return None,
        };
        Some(Rates { fee: (f64::from(rates.fee) + self.fee).into(), ..rates })
    }

    /// The usage with its price. `report` is the `usage` of the response, or null.
    pub fn price(&self, usage: Usage, report: &Value) -> Usage {
        self.bill(Metered { stated: stated_cost(report), ..usage.into() })
    }

    pub(crate) fn bill(&self, mut metered: Metered) -> Usage {
        // Parts that exceed their whole would leave the call without a price.
        let usage = &mut metered.usage;
        usage.cached_input = usage.cached_input.min(usage.input);
        usage.cache_write = usage.cache_write.min(usage.input - usage.cached_input);
        metered.long_writes = metered.long_writes.min(usage.cache_write);
        let stated = metered.stated.filter(|cost| *cost > 0.0 || self.may_be_free);
        let dollars = stated.or_else(|| Some(self.cost_of_tokens(&metered)? + self.fee));
        metered.usage.priced(dollars.map(Usd::from))
    }

    fn cost_of_tokens(&self, metered: &Metered) -> Option<f64> {
        let Usage { input, cached_input, cache_write, output, .. } = metered.usage;
        match &self.source {
            Source::Written(price) | Source::Guessed(_, price) => {
                let lines = [
                    (input - cached_input - cache_write, price.input),
                    (cached_input, price.cached_input.unwrap_or(price.input)),
                    (cache_write, price.cache_write.unwrap_or(price.input)),
                    (output, price.output),
                ];
                Some(lines.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum())
            }
            Source::Listed(listing) => Some(listing.quote(metered, SystemTime::now())?.total_price),
            Source::Unpriced => None,
        }
    }
}
