//! A bound that a command ran into.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Its text tells a model what happened, and what to do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exceeded {
    /// The largest process was killed. The others may have gone on.
    Memory { mb: u32 },
    /// The same, at a container's own limit.
    ContainerMemory { mb: u32 },
    /// A process could not start, or the command was ended.
    Processes { most: u32 },
    /// The temporary folder holds more than this. If it was still growing, the command was stopped.
    TempFolder { mb: u32 },
    /// The sandbox's own file systems in memory held more than this, and the command was ended.
    Tmpfs { mb: u32 },
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let out_of_memory = |mb| {
            format!(
                "out of memory: a process was killed. A command may use {mb} MiB in all. Run fewer \
                 jobs at once, or work on less data at a time"
            )
        };
        let (text, key) = match *self {
            Self::Memory { mb } => (out_of_memory(mb), "limits.memory_mb"),
            Self::ContainerMemory { mb } => (out_of_memory(mb), "docker.memory_mb"),
            Self::Processes { most } => (
                format!(
                    "too many processes: a command may have {most} processes and threads. Run \
                     fewer jobs at once, and look for a loop that keeps starting them"
                ),
                "limits.pids",
            ),
            Self::TempFolder { mb } => (
                format!(
                    "out of temporary space: $TMPDIR holds more than {mb} MiB, so a command that \
                     adds to it is stopped. Remove files from it"
                ),
                "limits.temp_mb",
            ),
            Self::Tmpfs { mb } => (
                format!(
                    "out of temporary space: file systems in memory, such as /dev/shm, may hold \
                     {mb} MiB. Write large files to the workspace"
                ),
                "limits.temp_mb` and `backend.limits.memory_mb",
            ),
        };
        write!(f, "{text}. Only the user can raise `backend.{key}`")
    }
}
