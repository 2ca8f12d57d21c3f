//! The bounds on requests that wait for work to end.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Code, Problem};

pub(super) const DEFAULT_WAIT_MS: u64 = 45_000;
pub(super) const MAX_WAIT_MS: u64 = 600_000;

/// Bounds the concurrent waits, since each holds a thread.
static WAITS: Semaphore = Semaphore::const_new(64);

pub(super) fn wait_permit() -> Result<SemaphorePermit<'static>, Problem> {
    WAITS.try_acquire().map_err(|_| {
        Problem::new(Code::Unavailable, "the server already has 64 requests that wait for tasks")
            .remedy("Follow the project's stream instead.")
    })
}
