//! The running count of a reply that is arriving. The reply builder writes it, and a `Meter` reads
//! it.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use crate::prices::ReportedUsage;

#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// The bytes of text, reasoning and arguments that have arrived.
    pub bytes: u64,
    /// The latest usage that the provider has reported.
    pub counted: Option<ReportedUsage>,
    /// When the model began to reason, if the provider has not counted since.
    pub reasons_since: Option<Instant>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SharedReading(Arc<Mutex<Reading>>);

impl SharedReading {
    pub fn lock(&self) -> MutexGuard<'_, Reading> {
        self.0.lock()
    }
}
