//! Which calls run, ask or are refused. `docs/reference/permissions.md` is the manual.
//!
//! The judging is pure: what a call touches is worked out before, and whatever could not be
//! worked out leads to a question.

mod judge;
mod patterns;
mod rule;
mod scope;
mod touches;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use patterns::{CommandPrefix, HostPattern, PathGlob, UNKNOWN_VALUE};
pub use rule::{Conditions, Rule};
pub use scope::{Scope, is_stream};
pub use touches::{CommandLine, Place, Redirect, Targets, Words};

use crate::{Tool, ToolName, Topic, Workspace};

/// `deny` beats `ask`, and `ask` beats `allow`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// These run where they would otherwise ask by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
    /// These need approval. By default: writes, commands and indexing in a `project` workspace, and HTTP
    /// requests other than GET. A list of `path`, `host` and `command` rules adds to that. One that
    /// names a whole tool, or is `[]`, replaces it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask: Option<Vec<Rule>>,
    /// No agent may make these calls.
    pub deny: Vec<Rule>,
}

/// The facts on which a call is judged. It may run only while they hold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallFacts {
    pub tool: ToolName,
    pub workspace: Workspace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escape: Option<Escape>,
    #[serde(default, skip_serializing_if = "Targets::is_unknown")]
    pub touches: Targets,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
}

/// How a call that changes nothing could give the user's data away.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// It reads a secret file.
    SecretFile,
    /// It is a web request by an agent that can read the project, to a host that no setting names.
    NewHost,
}

impl CallFacts {
    /// A call that stays in the sandbox, and of which nothing more is known.
    pub fn new(tool: ToolName, workspace: Workspace) -> Self {
        Self { tool, workspace, escape: None, touches: Targets::Unknown, exposure: None }
    }

    /// The host that a person's consent to this call opens.
    pub fn new_host(&self) -> Option<String> {
        self.touches.site().filter(|_| self.exposure == Some(Exposure::NewHost))
    }
}

/// How a call leaves the sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Escape {
    Network,
    Unsandboxed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ruling {
    Run,
    /// With all the rules that ask and are narrower than the whole tool. So consent to one kind of
    /// call does not stretch to a call that meets another rule as well.
    Ask {
        rule: Option<String>,
        /// It may be a call that a `deny` rule forbids, so only a person can tell.
        might_be_denied: bool,
    },
    /// With the reason, for the model.
    Deny(String),
}

impl Permissions {
    /// Whether every call of the tool is denied, so that no agent is shown it.
    pub fn withholds(&self, tool: &ToolName) -> bool {
        self.deny.iter().any(|rule| rule.topic().is_none() && rule.names(tool))
    }

    /// Whether any rule speaks of the topic. If none does, there is no need to work it out.
    pub fn speak_of(&self, topic: Topic) -> bool {
        let mut rules = self.allow.iter().chain(self.written_ask()).chain(&self.deny);
        rules.any(|rule| rule.topic() == Some(topic))
    }

    /// The paths that the tool must never touch.
    pub fn denied_paths(&self, tool: Tool) -> impl Iterator<Item = &PathGlob> {
        self.deny.iter().filter_map(move |rule| rule.path_closed_to(tool))
    }

    /// The paths that the tool may touch only with approval.
    pub fn asking_paths(&self, tool: Tool) -> impl Iterator<Item = &PathGlob> {
        self.written_ask().iter().filter_map(move |rule| rule.path_closed_to(tool))
    }

    /// Whether the `ask` list takes the place of the calls that ask by default.
    pub fn replace_the_default(&self) -> bool {
        let adds =
            |rules: &Vec<Rule>| !rules.is_empty() && rules.iter().all(|it| it.topic().is_some());
        self.ask.as_ref().is_some_and(|rules| !adds(rules))
    }

    fn written_ask(&self) -> &[Rule] {
        self.ask.as_deref().unwrap_or_default()
    }
}
