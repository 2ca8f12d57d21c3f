//! What a call costs. A cost that the provider states is used as it is; otherwise the model's
//! prices apply.
//!
//! Only a model on this machine can be left with no price. For any other, a price that is not known
//! is guessed high.

mod catalogue;
mod listing;
mod reported;
mod vendors;

use std::time::SystemTime;

use serde_json::Value;
use volery_core::{Rates, Usage, Usd};
use volery_spec::{Preset, Price, Vendor};

use self::listing::CatalogueEntry;
pub(crate) use self::reported::{ReportedUsage, input_count, stated_cost};
pub use self::vendors::Seller;
use crate::json::Fields;

/// An unknown remote server is charged at this vendor's highest price.
const STAND_IN: &str = "anthropic";

/// Dollars for each request to a model that searches the web by itself.
const SEARCH_FEE: f64 = 0.025;

/// The prices of one model on one server.
#[derive(Debug)]
pub struct Pricing {
    source: PriceSource,
    /// Dollars for each request.
    fee: f64,
    /// The server has free models, so a stated cost of 0 is real. On any other server, 0 means that
    /// the price is unknown.
    may_be_free: bool,
}

#[derive(Debug)]
enum PriceSource {
    Written(Price),
    Listed(Box<CatalogueEntry>),
    Guessed(Option<&'static str>, Price),
    Unpriced,
}

/// How a model with no known price is charged.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NoPrice {
    /// It is charged at the highest price of the vendor that sells it.
    Vendor(&'static str, Price),
    /// It is charged at this price, because its server is remote and belongs to no known vendor.
    UnknownServer(Price),
    /// It is not charged, because it runs on this machine.
    Local,
}

impl Pricing {
    /// Finds the prices for requests that have no options, such as those for embeddings.
    pub fn of(seller: &Seller, preset: &Preset) -> Self {
        Self::find(seller, preset, &Fields::new())
    }

    /// Finds the prices for the calls that a coding CLI makes. `vendor` is the one that the CLI is
    /// made for.
    pub fn of_model(name: &str, vendor: Option<&'static Vendor>) -> Self {
        let preset = Preset { model: Some(name.into()), ..Preset::default() };
        Self::of(&Seller::of_vendor(vendor), &preset)
    }

    /// Finds the prices for a request that another program has made. `options` are its fields that
    /// may change the price, such as `service_tier`.
    pub fn of_request(seller: &Seller, model: &str, options: &Fields) -> Self {
        Self::find(seller, &Preset { model: Some(model.into()), ..Preset::default() }, options)
    }

    pub fn written(price: Price) -> Self {
        Self { source: PriceSource::Written(price), fee: 0.0, may_be_free: false }
    }

    pub(crate) fn find(seller: &Seller, preset: &Preset, fields: &Fields) -> Self {
        let names = [preset.api_id(), preset.model.as_deref().unwrap_or_default()];
        let may_be_free = seller.is_openrouter();
        let stand_in = || {
            vendors::highest_price_of(STAND_IN)
                .map_or(PriceSource::Unpriced, |it| PriceSource::Guessed(None, it))
        };
        let source = match preset.price {
            Some(price) => PriceSource::Written(price),
            None if seller.is_ollamas_cloud(names[0]) => stand_in(),
            None if seller.vendor.is_some_and(|vendor| vendor.is_local) => PriceSource::Unpriced,
            None if let Some(listing) = CatalogueEntry::find(seller, &names, fields) => {
                PriceSource::Listed(listing.into())
            }
            None if may_be_free && names[0].ends_with(":free") => {
                PriceSource::Written(Price::default())
            }
            None if let Some((vendor, price)) = seller.highest(&names) => {
                PriceSource::Guessed(Some(vendor), price)
            }
            None if seller.is_remote() => stand_in(),
            None => PriceSource::Unpriced,
        };
        let searches = fields.contains_key("web_search_options")
            || ["-search-preview", "-search-api"].iter().any(|part| names[0].contains(part));
        Self { source, fee: if searches { SEARCH_FEE } else { 0.0 }, may_be_free }
    }

    /// Returns how the model is charged, or `None` if its price is configured or in the catalogue.
    pub fn no_price(&self) -> Option<NoPrice> {
        match self.source {
            PriceSource::Written(_) | PriceSource::Listed(_) => None,
            PriceSource::Guessed(Some(vendor), price) => Some(NoPrice::Vendor(vendor, price)),
            PriceSource::Guessed(None, price) => Some(NoPrice::UnknownServer(price)),
            PriceSource::Unpriced => Some(NoPrice::Local),
        }
    }

    fn listing(&self) -> Option<&CatalogueEntry> {
        if let PriceSource::Listed(listing) = &self.source { Some(listing) } else { None }
    }

    pub(crate) fn window(&self) -> Option<u64> {
        self.listing()?.window
    }

    /// The number of input tokens past which every token of a request costs more.
    pub fn step(&self) -> Option<u64> {
        self.listing()?.step()
    }

    /// Returns the highest rates that a call with at most this input could be charged, or `None` if
    /// the model has no price.
    pub fn rates(&self, input: u64) -> Option<Rates> {
        let rates = match &self.source {
            PriceSource::Written(price) | PriceSource::Guessed(_, price) => {
                let others = [price.cached_input, price.cache_write].into_iter().flatten();
                let input = others.fold(price.input, f64::max).into();
                Rates { input, output: price.output.into(), fee: Usd(0) }
            }
            PriceSource::Listed(listing) => listing.rates(input.max(1))?,
            PriceSource::Unpriced => return None,
        };
        Some(Rates { fee: (f64::from(rates.fee) + self.fee).into(), ..rates })
    }

    /// The usage with its price. `report` is the `usage` of the response, or null.
    pub fn price(&self, usage: Usage, report: &Value) -> Usage {
        self.bill(ReportedUsage { stated: stated_cost(report), ..usage.into() })
    }

    pub(crate) fn bill(&self, mut metered: ReportedUsage) -> Usage {
        // The catalogue gives no price if the cached tokens exceed the input, so they are capped.
        let usage = &mut metered.usage;
        usage.cached_input = usage.cached_input.min(usage.input);
        usage.cache_write = usage.cache_write.min(usage.input - usage.cached_input);
        metered.long_writes = metered.long_writes.min(usage.cache_write);
        let stated = metered.stated.filter(|cost| *cost > 0.0 || self.may_be_free);
        let dollars = stated.or_else(|| Some(self.cost_of_tokens(&metered)? + self.fee));
        metered.usage.priced(dollars.map(Usd::from))
    }

    fn cost_of_tokens(&self, metered: &ReportedUsage) -> Option<f64> {
        let Usage { input, cached_input, cache_write, output, .. } = metered.usage;
        match &self.source {
            PriceSource::Written(price) | PriceSource::Guessed(_, price) => {
                let lines = [
                    (input - cached_input - cache_write, price.input),
                    (cached_input, price.cached_input.unwrap_or(price.input)),
                    (cache_write, price.cache_write.unwrap_or(price.input)),
                    (output, price.output),
                ];
                Some(lines.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum())
            }
            PriceSource::Listed(listing) => {
                Some(listing.quote(metered, SystemTime::now())?.total_price)
            }
            PriceSource::Unpriced => None,
        }
    }
}
