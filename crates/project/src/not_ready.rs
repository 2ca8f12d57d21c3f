//! The one error for what a machine or a configuration lacks.

use std::fmt::Display;

use volery_core::Refusal;
use volery_models::ModelError;

use crate::Error;

/// Work cannot start until the user supplies something, such as a key, a program or a sandbox. The
/// text tells them what. Neither a retry nor a model can mend it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{0}")]
pub struct NotReady(String);

impl NotReady {
    pub fn new(why: impl Display) -> Self {
        Self(why.to_string())
    }

    /// Names the setting that it is about.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        Self(format!("{subject}: {self}"))
    }
}

impl From<String> for NotReady {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl From<&str> for NotReady {
    fn from(why: &str) -> Self {
        Self(why.into())
    }
}

/// The journal keeps a failure as its text.
impl From<NotReady> for String {
    fn from(NotReady(why): NotReady) -> Self {
        why
    }
}

impl From<NotReady> for Error {
    fn from(NotReady(why): NotReady) -> Self {
        Self::NotReady(why)
    }
}

impl From<NotReady> for Refusal {
    fn from(NotReady(why): NotReady) -> Self {
        Self::NotReady(why)
    }
}

impl From<NotReady> for ModelError {
    fn from(NotReady(why): NotReady) -> Self {
        Self::fatal(why)
    }
}
