//! The thread on which all requests to the engine are made. It lets any `Drop` remove a container,
//! even while the caller's own runtime is shutting down.

use std::sync::LazyLock;

use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::exit::RunError;

pub(super) fn runtime() -> Result<&'static Handle, RunError> {
    static RUNTIME: LazyLock<std::io::Result<Handle>> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("docker".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    });
    RUNTIME.as_ref().map_err(RunError::not_started)
}

/// Runs `work` on the engine's thread, and drops it when dropped.
pub(super) async fn on_engine_thread<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, RunError> {
    let mut tasks = JoinSet::new();
    tasks.spawn_on(work, runtime()?);
    let outcome = tasks.join_next().await.and_then(Result::ok);
    outcome.ok_or_else(|| RunError::Lost("Volery itself failed".into()))
}
