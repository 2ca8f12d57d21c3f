//! A request that gave no reply, typed by what to do next.

use std::time::Duration;

use volery_spec::NotReady;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub message: String,
    pub next: NextStep,
    /// The provider may have worked on the request, so it may charge for it.
    pub billed: bool,
}

/// What the caller should do about a failed request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NextStep {
    /// Send the same request again, no sooner than `after`.
    Retry {
        after: Duration,
    },
    /// A workaround for the error is known. Prepare the request again, and send it at once.
    Amend,
    /// The request is too long for the model, whose window is given if the provider stated it.
    Compact {
        window: Option<u64>,
    },
    Stop,
}

impl NextStep {
    pub(crate) const RETRY: Self = Self::Retry { after: Duration::ZERO };
}

impl ModelError {
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { message: message.into(), next: NextStep::Stop, billed: false }
    }
}

impl From<NotReady> for ModelError {
    fn from(why: NotReady) -> Self {
        Self::fatal(why.to_string())
    }
}
