//! The paths, site or commands that a call touches. They go into the journal, so whoever gathers them
//! keeps them small.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Targets {
    /// No rule was about them when the call was made, or they were too large to record.
    #[default]
    Unknown,
    Paths(Vec<PathNames>),
    #[serde(rename = "host")]
    Site {
        name: String,
        port: u16,
    },
    CommandLine(CommandLine),
    /// Only the output or the life of a process that the agent was allowed to start.
    OwnProcess,
}

impl Targets {
    /// A host as people think of it: the same with `www.`, and over HTTP or HTTPS.
    pub fn site(&self) -> Option<String> {
        let Self::Site { name, port } = self else { return None };
        let name = name.strip_prefix("www.").filter(|rest| rest.contains('.')).unwrap_or(name);
        Some(if matches!(port, 80 | 443) { name.into() } else { format!("{name}:{port}") })
    }

    pub(super) fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

/// One file or folder by each of its names: its real path, its path under an alias, and, with no
/// leading `/`, its path within the workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PathNames(pub Vec<String>);

/// What a shell would do with a command line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    pub commands: Vec<CommandWords>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redirects: Vec<Redirect>,
    /// It may run commands that are not listed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
    /// It may change what the listed commands mean, as `PATH=. ls` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub indirect: bool,
    /// Text that an indirect line might run as commands, such as the value in `PAGER='git push'`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentioned: Vec<CommandWords>,
    /// The line itself. It is recorded only in a chat, where a person may allow that exact line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl CommandLine {
    /// Whether the listed commands are all that it does.
    pub(super) fn is_plain(&self) -> bool {
        !self.unsure && !self.indirect && !self.commands.is_empty()
    }
}

/// A program and its arguments, unquoted. `None` stands for any number of unknown words.
pub type CommandWords = Vec<Option<String>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Redirect {
    Reads(PathNames),
    Writes(PathNames),
    /// Its file is not known before it runs, or is one that the file tools would refuse.
    Elsewhere,
}
