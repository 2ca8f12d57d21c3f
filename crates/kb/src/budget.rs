//! How the caller keeps embedding requests within its limits.

use std::pin::Pin;

use crate::EmbedError;

type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// It is asked before each request, a retry too, and told after it. `bytes` is the size of the texts.
pub trait Budget: Send + Sync {
    /// Returns the id of the reservation.
    fn reserve(&self, bytes: u64) -> Pending<'_, Result<String, EmbedError>>;
    fn settle(&self, id: String, bytes: u64, used: Used) -> Pending<'_, ()>;
}

pub enum Used {
    /// The server was not reached, or refused the request.
    Nothing,
    /// It may have done the work.
    Unknown,
    /// The `usage` of its answer, or null.
    Reported(serde_json::Value),
}
