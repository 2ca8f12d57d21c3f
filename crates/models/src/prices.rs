//! What a model's tokens cost: as written in its preset, or else by the genai-prices catalogue.

use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};
use volery_core::{Rates, Usage, Usd};
use volery_spec::{Preset, Price, Vendor};

use crate::Endpoint;
use crate::adapter::Fields;

/// Every name that the catalogue knows with no provider given has one of these in it. Decoding
/// the catalogue takes longer than all the rest of starting up, and other names are spared it.
const FAMILIES: &[&str] = &[
    "@cf/",
    "cerebras",
    "claude",
    "command-",
    "composer-",
    "databricks-",
    "deepseek",
    "eleven_",
    "fireworks",
    "gemini",
    "glm-",
    "gpt-",
    "grok",
    "jev-",
    "kimi",
    "m2-her",
    "minimax",
    "moonshot",
    "muse-",
    "o1",
    "o3",
    "o4",
    "system.ai.",
    "tral",
    "tts-1",
    "voyage-",
    "whisper-",
];

/// A call that starts now may be billed at the rates of this much later.
const CALL_TIME: Duration = Duration::from_secs(3600);

/// A call's usage, with what else decides its price.
#[derive(Debug, Default)]
pub(crate) struct Metered {
    pub usage: Usage,
    /// The part of `cache_write` that is kept for an hour, at a higher price.
    pub long_writes: u64,
    /// The service tier that the provider says it used.
    pub tier: Option<String>,
}

#[derive(Debug)]
pub(crate) enum Tariff {
    Written(Price),
    Listed(Listing),
    Unknown,
}

#[derive(Debug)]
pub(crate) struct Listing {
    provider: String,
    model: String,
    window: Option<u64>,
    /// The service tier that requests ask for.
    tier: Option<String>,
    asks_for_long_writes: bool,
}

impl Tariff {
    /// Goes by the server's URL, else the provider's name, else the model's name alone.
    pub fn find(endpoint: &Endpoint, preset: &Preset, fields: &Fields) -> Self {
        if let Some(price) = preset.price {
            return Self::Written(price);
        }
        let vendor = Vendor::named(&endpoint.name);
        if vendor.is_some_and(|vendor| vendor.is_local) {
            return Self::Unknown;
        }
        let names = [preset.api_id(), preset.model.as_deref().unwrap_or_default()];
        let nothing = genai_prices::Usage::new();
        let ask = |name| PriceRequest::new(name, &nothing);
        let mut queries = Vec::new();
        for name in names {
            // Gateways put the maker's name in front.
            let bare = name.rsplit('/').next().unwrap_or(name);
            let is_familiar = FAMILIES.iter().any(|family| name.to_lowercase().contains(family));
            if endpoint.base.scheme() == "https" {
                queries.push(ask(name).with_provider_api_url(endpoint.base.as_str()));
            }
            if let Some(vendor) = vendor.filter(|_| is_familiar || name != bare) {
                queries.push(ask(name).with_provider_id(vendor.name));
            }
            if is_familiar {
                queries.extend([ask(name), ask(bare)]);
            }
        }
        let tier =
            fields.get("service_tier").or(fields.get("serviceTier")).and_then(|it| it.as_str());
        let asks_for_long_writes = fields.get("cache_control").is_some_and(|it| it["ttl"] == "1h");
        Self::listed(&queries, tier.map(str::to_lowercase), asks_for_long_writes)
    }

    /// By the model's name alone.
    pub fn of_model(name: &str) -> Self {
        let (nothing, bare) = (genai_prices::Usage::new(), name.rsplit('/').next().unwrap_or(name));
        match FAMILIES.iter().any(|family| name.to_lowercase().contains(family)) {
            true => Self::listed(
                &[name, bare].map(|name| PriceRequest::new(name, &nothing)),
                None,
                false,
            ),
            false => Self::Unknown,
        }
    }

    fn listed(
        queries: &[PriceRequest<'_>],
        tier: Option<String>,
        asks_for_long_writes: bool,
    ) -> Self {
        let found = queries
            .iter()
            .find_map(|query| Some((query.model, genai_prices::calculate(query).ok()?)));
        let Some((model, found)) = found else { return Self::Unknown };
        let provider = Calculator::bundled().providers().find(|it| it.id() == found.provider_id);
        let entry = provider.and_then(|it| it.models().find(|it| it.id() == found.model_id));
        Self::Listed(Listing {
            provider: found.provider_id,
            model: model.into(),
            window: entry.and_then(|entry| entry.context_window()),
            tier,
            asks_for_long_writes,
        })
    }

    pub fn window(&self) -> Option<u64> {
        match self {
            Self::Listed(listing) => listing.window,
            Self::Written(_) | Self::Unknown => None,
        }
    }

    pub fn rates(&self, input: u64) -> Option<Rates> {
        match self {
            Self::Written(price) => {
                let others = [price.cached_input, price.cache_write].into_iter().flatten();
                Some(Rates {
                    input: others.fold(price.input, f64::max).into(),
                    output: price.output.into(),
                })
            }
            Self::Listed(listing) => listing.rates(input.max(1)),
            Self::Unknown => None,
        }
    }

    /// The usage with its price.
    pub fn bill(&self, mut metered: Metered) -> Usage {
        // Parts that exceed their whole would leave the call without a price.
        let usage = &mut metered.usage;
        usage.cached_input = usage.cached_input.min(usage.input);
        usage.cache_write = usage.cache_write.min(usage.input - usage.cached_input);
        metered.long_writes = metered.long_writes.min(usage.cache_write);
        let Usage { input, cached_input, cache_write, output, .. } = metered.usage;
        let dollars = match self {
            Self::Written(price) => {
                let lines = [
                    (input - cached_input - cache_write, price.input),
                    (cached_input, price.cached_input.unwrap_or(price.input)),
                    (cache_write, price.cache_write.unwrap_or(price.input)),
                    (output, price.output),
                ];
                Some(lines.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum())
            }
            Self::Listed(listing) => {
                listing.quote(&metered, SystemTime::now()).map(|it| it.total_price)
            }
            Self::Unknown => None,
        };
        metered.usage.priced(dollars.map(Usd::from))
    }
}

impl Listing {
    /// The catalogue tells only totals, so this prices the dearest calls and divides.
    fn rates(&self, input: u64) -> Option<Rates> {
        const OUTPUT: u64 = 1_000_000;
        let now = SystemTime::now();
        // A tier that is asked for may be refused.
        let tiers: &[_] = if self.tier.is_none() { &[None] } else { &[None, Some("default")] };
        let mut dearest = Rates { input: Usd(0), output: Usd(0) };
        for time in [now, now + CALL_TIME] {
            for (cache_write, tier) in tiers.iter().flat_map(|tier| [(0, tier), (input, tier)]) {
                let call = Metered {
                    usage: Usage { input, cache_write, output: OUTPUT, ..Usage::default() },
                    long_writes: if self.asks_for_long_writes { cache_write } else { 0 },
                    tier: tier.map(String::from),
                };
                let quote = self.quote(&call, time)?;
                // A fee for each request is spread over the input.
                let fee = quote.total_price - quote.output_price - quote.input_price;
                let for_input = quote.input_price + if fee > 1e-9 { fee } else { 0.0 };
                dearest.input = dearest.input.max((for_input * 1e6 / input as f64).into());
                dearest.output = dearest.output.max(quote.output_price.into());
            }
        }
        Some(dearest)
    }

    fn quote(&self, call: &Metered, time: SystemTime) -> Option<PriceCalculation> {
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
        request.price_context.extend(tier.map(|tier| ("service_tier", tier)));
        genai_prices::calculate(&request).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_families_cover_every_model_that_the_catalogue_knows_by_name() {
        let nothing = genai_prices::Usage::new();
        let ids = Calculator::bundled().providers().flat_map(|it| it.models()).map(|it| it.id());
        let unfamiliar =
            ids.filter(|id| !FAMILIES.iter().any(|family| id.to_lowercase().contains(family)));
        let missed: Vec<_> = unfamiliar
            .filter(|id| genai_prices::calculate(&PriceRequest::new(id, &nothing)).is_ok())
            .collect();
        assert_eq!(missed, [""; 0]);
    }
}
