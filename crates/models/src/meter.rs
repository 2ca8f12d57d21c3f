//! What has arrived of a reply, for booking a request that ends without one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use volery_core::Usage;

use crate::Model;
use crate::prices::Metered;

/// It can still be read after its request has been dropped.
#[derive(Debug, Clone)]
pub struct Meter {
    model: Model,
    reading: Arc<Mutex<Reading>>,
}

#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// Of text, reasoning and arguments.
    pub bytes: u64,
    /// The latest that the provider has counted.
    pub counted: Option<Metered>,
}

impl Meter {
    pub(crate) fn new(model: Model) -> Self {
        Self { model, reading: Arc::default() }
    }

    pub(crate) fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A guess at the tokens that have arrived.
    pub fn output(&self) -> u64 {
        Usage::tokens_in(self.reading().bytes)
    }

    /// The usage with its price, if the provider has counted the input. Its count of the output may
    /// be older than what has arrived.
    pub fn reported(&self) -> Option<Usage> {
        let mut counted = self.reading().counted.clone().filter(|it| it.usage.input > 0)?;
        let (usage, arrived) = (&mut counted.usage, self.output());
        (usage.estimated, usage.output) = (arrived > usage.output, usage.output.max(arrived));
        Some(self.model.tariff().bill(counted))
    }
}
