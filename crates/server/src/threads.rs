//! Moves slow work off the server's single thread.

use crate::{Code, Problem};

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|panic| Problem::new(Code::Internal, panic.to_string()))?
}

/// Runs async work that also blocks, on a thread of its own. It runs to its end even if the client
/// disconnects.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    blocking(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work())
    })
    .await
}
