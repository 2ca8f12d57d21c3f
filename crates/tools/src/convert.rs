//! Runs a parser of documents.
//!
//! HTML and PDF parsers can be made to recurse, loop or allocate without end, so each runs as a
//! [`Worker`], in a process of its own.

use tokio::sync::Semaphore;
use volery_sandbox::{Worker, WorkerError};

/// Each worker may use a core and a GiB.
static WORKERS: Semaphore = Semaphore::const_new(4);

pub(crate) async fn convert(worker: &Worker, input: &[u8]) -> Result<String, WorkerError> {
    let _turn = WORKERS.acquire().await;
    worker.call(input).await
}
