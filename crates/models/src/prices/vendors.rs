//! Who sells a model, and the most that each vendor charges.

use url::Url;
use volery_spec::{Price, Protocol, Provider, Vendor, is_this_machine};

use super::catalogue;

/// Each row gives how a model's name starts, who makes it, and whether its weights are open. The
/// first match counts.
const MAKERS: [(&str, &str, bool); 12] = [
    ("claude", "anthropic", false),
    ("gemini", "google", false),
    ("gpt-oss", "openai", true),
    ("gpt-", "openai", false),
    ("chatgpt-", "openai", false),
    ("codex-", "openai", false),
    ("o1-", "openai", false),
    ("o3-", "openai", false),
    ("o4-", "openai", false),
    ("text-embedding-3", "openai", false),
    ("grok-", "x-ai", false),
    ("deepseek", "deepseek", true),
];

/// Each vendor's highest price, in dollars for a million tokens of input and of output. The table
/// saves decoding the catalogue, and a test checks that the two agree.
const HIGHEST_PRICES: [(&str, f64, f64); 8] = [
    ("anthropic", 15.0, 75.0),
    ("aws", 22.0, 82.5),
    // It sells OpenAI's models under any name that the customer likes.
    ("azure", 150.0, 600.0),
    ("deepseek", 1.32, 3.96),
    ("google", 15.0, 75.0),
    ("openai", 150.0, 600.0),
    ("openrouter", 150.0, 600.0),
    ("x-ai", 5.0, 25.0),
];

/// What a provider's settings say about who runs its server.
#[derive(Debug, Default)]
pub struct Seller {
    /// The vendor that its name or its type stands for.
    pub(crate) vendor: Option<&'static Vendor>,
    url: Option<Url>,
}

impl Seller {
    pub fn new(name: &str, provider: &Provider, url: Url) -> Self {
        // A vendor's variable may point at a gateway on this machine. A provider that is declared
        // with such an address is a server that only speaks the vendor's protocol.
        let has_own_url = provider.base_url.is_some() || provider.base_url_env.is_some();
        let is_own_server = has_own_url && is_this_machine(&url);
        let vendor = Vendor::named(name).or(Vendor::owning(provider.protocol));
        let only_speaks = |it: &Vendor| is_own_server && it.protocol != Protocol::OpenaiCompatible;
        Self { vendor: vendor.filter(|it| !only_speaks(it)), url: Some(url) }
    }

    /// Describes the seller for calls that another program makes, whose server is not known.
    pub(crate) fn of_vendor(vendor: Option<&'static Vendor>) -> Self {
        Self { vendor, url: None }
    }

    /// Describes a server that another program calls. `vendor` is the one that it stands in for.
    pub fn at(url: Url, vendor: Option<&'static Vendor>) -> Self {
        Self { vendor, url: Some(url) }
    }

    pub(crate) fn is_openrouter(&self) -> bool {
        self.vendor.is_some_and(|it| it.name == "openrouter")
            || self.url.as_ref().and_then(Url::host_str) == Some("openrouter.ai")
    }

    /// Whether Ollama's cloud serves the model. A local Ollama forwards the requests for a model
    /// with a cloud tag.
    pub(super) fn is_ollamas_cloud(&self, model: &str) -> bool {
        model.split_once(':').is_some_and(|(_, tag)| tag == "cloud" || tag.ends_with("-cloud"))
            || self.url.as_ref().and_then(Url::host_str) == Some("ollama.com")
    }

    pub(super) fn is_remote(&self) -> bool {
        self.url.as_ref().is_some_and(|url| !is_this_machine(url))
    }

    pub(super) fn https_url(&self) -> Option<&str> {
        self.url.as_ref().filter(|url| url.scheme() == "https").map(Url::as_str)
    }

    /// The vendor that would charge for a model with these names, with its highest price.
    pub(super) fn highest(&self, names: &[&str]) -> Option<(&'static str, Price)> {
        let made_by = |has_open_weights| names.iter().find_map(|it| maker(it, has_open_weights));
        // Anybody may serve open weights, at any price, so the server's vendor counts before the
        // model's maker.
        let vendor = made_by(false)
            .or_else(|| catalogue::vendor_at(self.https_url()?))
            .or(self.vendor.map(|it| it.name))
            .or_else(|| made_by(self.is_remote()))?;
        Some((vendor, highest_price_of(vendor)?))
    }
}

pub(super) fn highest_price_of(vendor: &str) -> Option<Price> {
    let Some(&(_, input, output)) = HIGHEST_PRICES.iter().find(|(name, ..)| *name == vendor) else {
        return catalogue::highest_price_of(vendor);
    };
    Some(Price { input, output, cached_input: Some(input / 10.0), cache_write: Some(input * 1.25) })
}

/// Strips the maker's name that gateways put in front of a model's name.
pub(super) fn bare(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Finds who makes the model. Bedrock's names have the region and the maker in front, as in
/// `us.anthropic.claude-…`.
pub(super) fn maker(name: &str, with_open_weights: bool) -> Option<&'static str> {
    let name = bare(name).to_lowercase();
    let starts = |family: &str| name.split('.').any(|part| part.starts_with(family));
    let &(_, maker, is_open) = MAKERS.iter().find(|(family, ..)| starts(family))?;
    (with_open_weights || !is_open).then_some(maker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_model_in_the_catalogue_is_dearer_than_its_vendors_entry() {
        let dearer = HIGHEST_PRICES.into_iter().filter_map(|(vendor, input, output)| {
            let listed = catalogue::highest_price_of(vendor).unwrap();
            (listed.input > input + 1e-6 || listed.output > output + 1e-6)
                .then_some((vendor, listed))
        });
        assert_eq!(dearer.collect::<Vec<_>>(), []);
    }
}
