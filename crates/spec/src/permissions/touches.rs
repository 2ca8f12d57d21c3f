//! What a call names, as far as rules can speak of it. These facts are journalled, so whoever
//! gathers them keeps them small.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Touches {
    /// No rule cared when the call was made, or there was too much to record.
    #[default]
    Unknown,
    Paths(Vec<Place>),
    Host {
        name: String,
        port: u16,
    },
    CommandLine(CommandLine),
}

impl Touches {
    pub(super) fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

/// One file or folder by each of its names: on the host, under an alias, and, with no leading `/`,
/// within the workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place(pub Vec<String>);

/// What a shell would do with a command line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    pub commands: Vec<Words>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redirects: Vec<Redirect>,
    /// It may run commands that are not listed, or change what the listed ones mean.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
}

/// A program and its arguments, unquoted. `None` stands for any number of unknown words.
pub type Words = Vec<Option<String>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Redirect {
    Reads(Place),
    Writes(Place),
    /// Its file is not known before it runs, or is one that the file tools would refuse.
    Elsewhere,
}
