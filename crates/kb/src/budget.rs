//! How the caller keeps embedding requests within its limits.

use std::pin::Pin;

use crate::EmbedError;

type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The embedder reserves before each request, including a retry, and settles after it. `bytes` is
/// the size of the texts.
pub trait Budget: Send + Sync {
    /// Returns the id of the reservation.
    fn reserve(&self, bytes: u64) -> Pending<'_, Result<String, EmbedError>>;
    fn settle(&self, id: String, bytes: u64, used: EmbeddingUsage) -> Pending<'_, ()>;
}

/// What an embedding request used.
pub enum EmbeddingUsage {
    /// The server was not reached, or refused the request.
    Nothing,
    /// The server may have done the work, but reported no usage.
    Unknown,
    /// The `usage` field of the server's answer, or null.
    Reported(serde_json::Value),
}
