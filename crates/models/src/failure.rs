//! A request that gave no reply, typed by what to do next.

use std::time::Duration;

use serde_json::Value;
use volery_spec::text::one_line;

use crate::complaint::Complaint;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    pub next: Next,
    /// The provider may have worked on the request.
    pub billed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    /// No sooner than `after`.
    Retry {
        after: Duration,
    },
    /// The rejection taught something. Prepared anew, the request can go again at once.
    Amend,
    /// The request is too long for the model, whose window is given if the provider stated it.
    Compact {
        window: Option<u64>,
    },
    Stop,
}

impl Next {
    pub(crate) const RETRY: Self = Self::Retry { after: Duration::ZERO };
}

impl Failure {
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { message: message.into(), next: Next::Stop, billed: false }
    }
}

/// What went wrong in an exchange. Some kinds can be judged only beside the request.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Judged(Failure),
    #[error("{}", .0.message)]
    Complaint(Complaint),
    /// The model's output was unusable, and another try may do better.
    #[error("{0}")]
    Botched(String),
}

impl Fault {
    /// The stream was cut, stalled or garbled.
    pub fn broken(message: impl Into<String>) -> Self {
        Self::billed(message, Next::RETRY)
    }

    pub fn billed(message: impl Into<String>, next: Next) -> Self {
        Self::Judged(Failure { message: message.into(), next, billed: true })
    }

    /// The model declined, or a filter stopped it.
    pub fn withheld(reason: &str, explanation: &str) -> Self {
        let colon = if explanation.is_empty() { "" } else { ": " };
        let explanation = one_line(explanation, 500);
        Self::billed(format!("withheld the reply ({reason}){colon}{explanation}"), Next::Stop)
    }

    /// An error that arrived inside a stream which had begun well.
    pub fn reported(error: &Value) -> Self {
        Self::Complaint(Complaint::from_event(error))
    }
}
