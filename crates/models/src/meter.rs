//! Measures what has arrived of a reply, so that a request which ends without one can be billed.

use std::sync::Arc;

use volery_core::Usage;

use crate::prices::{Pricing, ReportedUsage};
use crate::reading::{Reading, SharedReading};
use crate::source::ModelSource;

/// The assumed speed of reasoning. A provider sends at most a summary of it, so it cannot be
/// counted.
const REASONING_TOKENS_A_SECOND: f64 = 200.0;

/// The usage of one request so far. It can still be read after the request has been dropped.
#[derive(Debug, Clone)]
pub struct Meter {
    prices: MeterPrices,
    cap: u64,
    reading: SharedReading,
}

#[derive(Debug, Clone)]
pub(crate) enum MeterPrices {
    /// They are looked up only when they are needed.
    Of(ModelSource),
    Given(Arc<Pricing>),
}

impl Meter {
    pub(crate) fn new(prices: MeterPrices, cap: u32) -> Self {
        Self { prices, cap: cap.into(), reading: SharedReading::default() }
    }

    pub(crate) fn pricing(&self) -> &Pricing {
        match &self.prices {
            MeterPrices::Of(model) => model.pricing(),
            MeterPrices::Given(pricing) => pricing,
        }
    }

    pub(crate) fn reading(&self) -> &SharedReading {
        &self.reading
    }

    /// A guess at the tokens that the model has written.
    pub fn output(&self) -> u64 {
        let Reading { bytes, reasons_since, .. } = *self.reading.lock();
        let seconds = reasons_since.map_or(0.0, |start| start.elapsed().as_secs_f64());
        Usage::tokens_in(bytes).max((seconds * REASONING_TOKENS_A_SECOND) as u64).min(self.cap)
    }

    /// Returns the usage with its price, if the provider has counted the input or stated a cost.
    /// The provider's count of the output may be out of date, so it is raised to what has arrived.
    pub fn reported(&self) -> Option<Usage> {
        let is_known =
            |it: &ReportedUsage| it.usage.input > 0 || it.stated.is_some_and(|cost| cost > 0.0);
        let mut counted = self.reading.lock().counted.clone().filter(is_known)?;
        let (usage, arrived) = (&mut counted.usage, self.output());
        (usage.estimated, usage.output) = (arrived > usage.output, usage.output.max(arrived));
        Some(self.pricing().bill(counted))
    }
}
