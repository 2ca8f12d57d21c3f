//! Blocking work on the way to starting a process.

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
