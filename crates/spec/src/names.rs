//! The kinds of string that must not be mixed up.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;

/// The person who runs the project, as a sender or recipient. No agent may have this id.
pub const USER: &str = "user";

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name! {
    /// An agent's id: letters, digits, `.`, `_` and `-`.
    AgentId
}

name! {
    /// An engine: `claude-code`, `codex`, `gemini`, `opencode`, `antigravity`, `pi`, a key of `adapters`,
    /// or `builtin`.
    AgentKind
}

name! {
    /// `t_` and twelve hex digits.
    TaskId
}

name! {
    /// `tm_` and twelve hex digits.
    TeamId
}

name! {
    /// A channel's name, starting with `#`.
    Channel
}

name! {
    /// A tool's name; a start of names followed by `*`, as in `file.*` or `mcp.github.*`; or `*`.
    ToolPattern
}

name! {
    /// A key or secret: `${VAR}`, `@file:PATH` or the value itself. Only a reference is ever stored.
    Secret
}

name! {
    /// Text whose `${VAR}` placeholders are filled in at use and never stored.
    Deferred
}

impl AgentId {
    /// Separates an agent's id from the number of a chat or sub-agent, or from the id of a task.
    pub const INSTANCE: char = '~';

    pub fn instance(&self, number: u64) -> Self {
        format!("{self}{}{number}", Self::INSTANCE).as_str().into()
    }

    pub fn is_instance(&self) -> bool {
        self.0.contains(Self::INSTANCE)
    }

    /// The instance of this role that does the task.
    pub fn for_task(&self, task: &TaskId) -> Self {
        format!("{self}{}{task}", Self::INSTANCE).as_str().into()
    }

    /// The task that this instance does.
    pub fn task(&self) -> Option<&str> {
        task_of(&self.0)
    }

    /// The configured agent that this is, or is an instance of.
    #[must_use]
    pub fn base(&self) -> Self {
        self.0.split_once(Self::INSTANCE).map_or_else(|| self.clone(), |(base, _)| base.into())
    }

    /// A placeholder, which the loader replaces with the coordinator's real id.
    pub(crate) fn coordinator() -> Self {
        "pm".into()
    }
}

pub(crate) fn task_of(agent: &str) -> Option<&str> {
    agent.split_once(AgentId::INSTANCE).map(|(_, end)| end).filter(|end| end.starts_with("t_"))
}

/// How urgent a signal is. P0 interrupts, P1 joins at the next tool boundary, P2 and P3 wait.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Priority {
    P0,
    P1,
    P2,
    P3,
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::str::FromStr for Priority {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text {
            "P0" | "p0" => Ok(Self::P0),
            "P1" | "p1" => Ok(Self::P1),
            "P2" | "p2" => Ok(Self::P2),
            "P3" | "p3" => Ok(Self::P3),
            _ => Err(format!("`{text}` is not a priority; use P0, P1, P2 or P3").into()),
        }
    }
}
