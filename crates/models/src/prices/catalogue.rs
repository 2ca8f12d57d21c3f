//! List prices, from the genai-prices catalogue.

use std::sync::LazyLock;

use genai_prices::{Calculator, PriceRequest, UsageKey};
use volery_spec::Price;

/// Every model that the catalogue can find by name alone contains one of these. Decoding the
/// catalogue takes longer than all the rest of starting up, so other names are not looked up.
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

/// Models that came out after the crate's data. `packaging/prices.py` writes the file.
static NEWER: LazyLock<Option<Calculator>> =
    LazyLock::new(|| Calculator::from_json(include_str!("newer.json")).ok());

/// Lists the catalogues. Each is decoded only if the ones before it have no answer.
pub(super) fn catalogues() -> impl Iterator<Item = &'static Calculator> {
    std::iter::once_with(Calculator::bundled)
        .chain(std::iter::once_with(|| NEWER.as_ref()).flatten())
}

pub(super) fn is_familiar(name: &str) -> bool {
    let name = name.to_lowercase();
    FAMILIES.iter().any(|family| name.contains(family))
}

/// The id of the vendor whose server this is.
pub(super) fn vendor_at(url: &str) -> Option<&'static str> {
    Some(Calculator::bundled().find_provider(None, Some(url)).ok()??.id())
}

/// The highest rates for input and for output among the vendor's models, for the longest requests.
pub(super) fn highest_price_of(vendor: &str) -> Option<Price> {
    let million = [UsageKey::INPUT_TOKENS, UsageKey::OUTPUT_TOKENS].map(|key| (key, 1e6));
    let (usage, mut price) = (genai_prices::Usage::from(million), Price::default());
    for catalogue in catalogues() {
        for model in catalogue.providers().filter(|it| it.id() == vendor).flat_map(|it| it.models())
        {
            let request = PriceRequest::new(model.id(), &usage).with_provider_id(vendor);
            if let Ok(quote) = catalogue.calculate(&request) {
                price.input = price.input.max(quote.input_price);
                price.output = price.output.max(quote.output_price);
            }
        }
    }
    (price.input > 0.0).then_some(price)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newer_models_can_be_read() {
        Calculator::from_json(include_str!("newer.json")).unwrap();
    }

    #[test]
    fn the_families_cover_every_model_that_the_catalogue_knows_by_name() {
        let nothing = genai_prices::Usage::new();
        let ids = Calculator::bundled().providers().flat_map(|it| it.models()).map(|it| it.id());
        let unfamiliar = ids.filter(|id| !is_familiar(id));
        let missed: Vec<_> = unfamiliar
            .filter(|id| genai_prices::calculate(&PriceRequest::new(id, &nothing)).is_ok())
            .collect();
        assert_eq!(missed, [""; 0]);
    }
}
