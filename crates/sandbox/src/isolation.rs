//! The mechanisms that keep a command from the rest of the machine.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What stands between a command and the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    Bubblewrap,
    Landlock,
    Docker,
    None,
}

impl Isolation {
    /// Whether a command sees a file system that is put together from mounts, with its own `/tmp`.
    pub fn has_mounts(self) -> bool {
        match self {
            Self::Bubblewrap | Self::Docker => true,
            Self::Landlock | Self::None => false,
        }
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "Landlock",
            Self::Docker => "Docker",
            Self::None => "no sandbox",
        })
    }
}
