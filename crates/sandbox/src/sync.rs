//! Small helpers for locks and blocking work.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::exit::RunError;

/// Runs `work` on a blocking thread, as part of starting a process.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RunError> {
    tokio::task::spawn_blocking(work).await.map_err(RunError::not_started)
}

/// Like [`blocking`], where an error means that the process was not started.
pub(crate) async fn blocking_io<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, RunError> {
    blocking(work).await?.map_err(RunError::not_started)
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
