//! Finds a model in the catalogue, and prices its calls.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};
use volery_core::{Rates, Usage, Usd};

use super::catalogue::{catalogues, is_familiar};
use super::reported::ReportedUsage;
use super::vendors::{Seller, bare, maker};
use crate::json::Fields;

/// A call that starts now may be billed at the rates of this much later.
const CALL_TIME: Duration = Duration::from_secs(3600);

/// The most that a vendor is known to multiply its prices by for a faster mode.
const MAX_PREMIUM: f64 = 6.0;

/// The values of `service_tier` and `speed` that cost no more than leaving them out.
const PLAIN_MODES: [&str; 5] = ["auto", "default", "flex", "standard", "standard_only"];

/// One model's entry in a catalogue, with the request options that affect its price.
#[derive(Debug)]
pub(super) struct CatalogueEntry {
    catalogue: &'static Calculator,
    provider: String,
    model: String,
    pub window: Option<u64>,
    /// The service tier that requests ask for.
    tier: Option<String>,
    speed: Option<String>,
    /// Requests ask for a faster mode that the catalogue has no price for.
    has_unlisted_premium: bool,
    asks_for_long_writes: bool,
    step: OnceLock<Option<u64>>,
}

impl CatalogueEntry {
    /// Looks the model up by the server's URL, then by the vendor, then by its name alone.
    pub fn find(seller: &Seller, names: &[&str], fields: &Fields) -> Option<Self> {
        let nothing = genai_prices::Usage::new();
        let ask = |name| PriceRequest::new(name, &nothing);
        let mut queries = Vec::new();
        for &name in names {
            let bare = bare(name);
            queries.extend(seller.https_url().map(|url| ask(name).with_provider_api_url(url)));
            if let Some(vendor) = seller.vendor.filter(|_| is_familiar(name) || name != bare) {
                queries.push(ask(name).with_provider_id(vendor.name));
            }
            if ["anthropic.", "openai."].iter().any(|as_on_bedrock| bare.contains(as_on_bedrock)) {
                queries.push(ask(name).with_provider_id("aws"));
            }
            if is_familiar(name) {
                queries.extend([ask(name), ask(bare)]);
            }
            let maker = maker(name, seller.is_remote())
                .filter(|_| is_familiar(name) || seller.vendor.is_some());
            queries.extend(maker.map(|maker| ask(bare).with_provider_id(maker)));
        }
        if queries.is_empty() {
            return None;
        }
        let mut listing = catalogues().find_map(|it| Self::first(it, &queries))?;
        listing.asks_for_long_writes =
            fields.get("cache_control").is_some_and(|it| it["ttl"] == "1h");
        listing.ask_for_modes(fields);
        Some(listing)
    }

    fn first(catalogue: &'static Calculator, queries: &[PriceRequest<'_>]) -> Option<Self> {
        let (model, found) = queries
            .iter()
            .find_map(|query| Some((query.model, catalogue.calculate(query).ok()?)))?;
        let provider = catalogue.providers().find(|it| it.id() == found.provider_id);
        let entry = provider.and_then(|it| it.models().find(|it| it.id() == found.model_id));
        Some(Self {
            catalogue,
            provider: found.provider_id,
            model: model.into(),
            window: entry.and_then(|entry| entry.context_window()),
            tier: None,
            speed: None,
            has_unlisted_premium: false,
            asks_for_long_writes: false,
            step: OnceLock::new(),
        })
    }

    fn ask_for_modes(&mut self, fields: &Fields) {
        let mode = |key| fields.get(key)?.as_str().map(str::to_lowercase);
        let (tier, speed) = (mode("service_tier").or(mode("serviceTier")), mode("speed"));
        let is_premium = tier.iter().chain(&speed).any(|it| !PLAIN_MODES.contains(&it.as_str()));
        let plain = is_premium.then(|| self.rates(1));
        (self.tier, self.speed) = (tier, speed);
        self.has_unlisted_premium = plain.is_some_and(|plain| plain == self.rates(1));
    }

    /// Returns the highest rates for an input of this size. The catalogue gives only totals, so
    /// this prices the most expensive calls and divides by their tokens.
    pub fn rates(&self, input: u64) -> Option<Rates> {
        const OUTPUT: u64 = 1_000_000;
        let now = SystemTime::now();
        // The provider may refuse the requested tier and bill the default one.
        let tiers: &[_] = if self.tier.is_none() { &[None] } else { &[None, Some("default")] };
        let mut highest = Rates::default();
        for time in [now, now + CALL_TIME] {
            for (cache_write, tier) in tiers.iter().flat_map(|tier| [(0, tier), (input, tier)]) {
                let call = ReportedUsage {
                    long_writes: if self.asks_for_long_writes { cache_write } else { 0 },
                    tier: tier.map(String::from),
                    ..Usage { input, cache_write, output: OUTPUT, ..Usage::default() }.into()
                };
                let quote = self.quote(&call, time)?;
                highest = highest.or_higher(Rates {
                    input: (quote.input_price * 1e6 / input as f64).into(),
                    output: quote.output_price.into(),
                    fee: (quote.total_price - quote.output_price - quote.input_price).into(),
                });
            }
        }
        Some(highest)
    }

    /// Returns the longest input that still has the lowest rate, or `None` if the rate never rises
    /// within the window.
    pub fn step(&self) -> Option<u64> {
        *self.step.get_or_init(|| {
            let output_rate = |input| self.rates(input).map_or(Usd(0), |rates| rates.output);
            let (mut cheap, mut dear, lowest) = (1, self.window?, output_rate(1));
            (output_rate(dear) > lowest).then(|| {
                while dear - cheap > 1 {
                    let middle = cheap.midpoint(dear);
                    *(if output_rate(middle) > lowest { &mut dear } else { &mut cheap }) = middle;
                }
                cheap
            })
        })
    }

    pub fn quote(&self, call: &ReportedUsage, time: SystemTime) -> Option<PriceCalculation> {
        let counts = [
            (UsageKey::INPUT_TOKENS, call.usage.input),
            (UsageKey::CACHE_READ_TOKENS, call.usage.cached_input),
            (UsageKey::CACHE_WRITE_TOKENS, call.usage.cache_write),
            (UsageKey::CACHE_WRITE_1H_TOKENS, call.long_writes),
            (UsageKey::OUTPUT_TOKENS, call.usage.output),
        ];
        let usage = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
        let mut request = PriceRequest::new(&self.model, &usage)
            .with_provider_id(&self.provider)
            .with_timestamp(time);
        let tier = call.tier.as_deref().or(self.tier.as_deref());
        let modes = [("service_tier", tier), ("speed", self.speed.as_deref())];
        let modes = modes.into_iter().filter_map(|(key, mode)| Some((key, mode?)));
        request.price_context.extend(modes);
        let mut quote = self.catalogue.calculate(&request).ok()?;
        if self.has_unlisted_premium
            && request.price_context.iter().any(|(_, mode)| !PLAIN_MODES.contains(mode))
        {
            for price in [&mut quote.input_price, &mut quote.output_price, &mut quote.total_price] {
                *price *= MAX_PREMIUM;
            }
        }
        Some(quote)
    }
}
