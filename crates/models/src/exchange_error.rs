//! An error of one exchange with a server, before the caller is told what to do about it.

use serde_json::Value;
use volery_spec::text::one_line;

use crate::provider_error::ProviderError;
use crate::{ModelError, NextStep};

/// What went wrong in one exchange with a server. Some kinds can be classified only with the
/// request at hand.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ExchangeError {
    #[error(transparent)]
    Classified(ModelError),
    #[error("{}", .0.message)]
    Provider(ProviderError),
    /// The model's output was unusable, and another try may do better.
    #[error("{0}")]
    UnusableReply(String),
}

impl ExchangeError {
    /// The stream was cut, stalled or garbled.
    pub fn broken(message: impl Into<String>) -> Self {
        Self::billed(message, NextStep::RETRY)
    }

    pub fn billed(message: impl Into<String>, next: NextStep) -> Self {
        Self::Classified(ModelError { message: message.into(), next, billed: true })
    }

    /// The model declined, or a filter stopped it.
    pub fn withheld(reason: &str, explanation: &str) -> Self {
        let colon = if explanation.is_empty() { "" } else { ": " };
        let explanation = one_line(explanation, 500);
        Self::billed(format!("withheld the reply ({reason}){colon}{explanation}"), NextStep::Stop)
    }

    /// Wraps an error event that arrived inside a stream.
    pub fn reported(error: &Value) -> Self {
        Self::Provider(ProviderError::from_event(error))
    }
}
