//! What has arrived of a reply, for booking a request that ends without one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use volery_core::Usage;

use crate::Model;
use crate::prices::Metered;

/// The pace that is assumed for reasoning, of which a provider sends at most a summary.
const REASONING_TOKENS_A_SECOND: f64 = 200.0;

/// It can still be read after its request has been dropped.
#[derive(Debug, Clone)]
pub struct Meter {
    model: Model,
    cap: u64,
    reading: Arc<Mutex<Reading>>,
}

#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// Of text, reasoning and arguments.
    pub bytes: u64,
    /// The latest that the provider has counted.
    pub counted: Option<Metered>,
    /// When the model began to reason, if the provider has not counted since.
    pub reasons_since: Option<Instant>,
}

impl Meter {
    pub(crate) fn new(model: Model, cap: u32) -> Self {
        Self { model, cap: cap.into(), reading: Arc::default() }
    }

    pub(crate) fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A guess at the tokens that the model has written.
    pub fn output(&self) -> u64 {
        let Reading { bytes, reasons_since, .. } = *self.reading();
        let seconds = reasons_since.map_or(0.0, |start| start.elapsed().as_secs_f64());
        Usage::tokens_in(bytes).max((seconds * REASONING_TOKENS_A_SECOND) as u64).min(self.cap)
    }

    /// The usage with its price, if the provider has counted the input or stated a cost. Its count of
    /// the output may be older than what has arrived.
    pub fn reported(&self) -> Option<Usage> {
        let is_known =
            |it: &Metered| it.usage.input > 0 || it.stated.is_some_and(|cost| cost > 0.0);
        let mut counted = self.reading().counted.clone().filter(is_known)?;
        let (usage, arrived) = (&mut counted.usage, self.output());
        (usage.estimated, usage.output) = (arrived > usage.output, usage.output.max(arrived));
        Some(self.model.tariff().bill(counted))
    }
}
