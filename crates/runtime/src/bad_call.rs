//! The one error for a tool call that cannot run as it was made.

use volery_tools::BadArguments;

/// The model, or a toolpack's code, must call differently, and the text tells it how. The activation
/// goes on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadCall(pub String);

impl From<BadArguments> for BadCall {
    fn from(bad: BadArguments) -> Self {
        Self(bad.to_string())
    }
}
