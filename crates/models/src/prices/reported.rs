//! What a provider reports of a call's usage and cost.

use serde_json::Value;
use volery_core::Usage;

/// A call's usage as the provider reports it, with the other facts that decide its price.
#[derive(Debug, Clone, Default)]
pub(crate) struct ReportedUsage {
    pub usage: Usage,
    /// The part of `cache_write` that is kept for an hour, at a higher price.
    pub long_writes: u64,
    /// The service tier that the provider says it used.
    pub tier: Option<String>,
    /// The dollars that the provider says it cost.
    pub stated: Option<f64>,
}

impl ReportedUsage {
    /// Whether the model has done any work. Anthropic counts one token of output before the model
    /// has begun, so one token does not show that.
    pub fn shows_work(&self) -> bool {
        self.usage.output > 1 || self.stated.is_some_and(|cost| cost > 0.0)
    }
}

impl From<Usage> for ReportedUsage {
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
