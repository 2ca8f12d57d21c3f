//! The `permissions` section of the configuration: its three lists of rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::patterns::PathGlob;
use super::rule::Rule;
use crate::SitePattern;
use crate::{Span, Tool, ToolName, Topic};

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
    /// An approval or a task's question that nobody has answered within this time is refused, and the
    /// work goes on. Unwritten or 0: it waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer_within: Option<Span>,
}

impl Permissions {
    /// How long a question waits for a person, or `None` if it waits for ever.
    pub fn patience(&self) -> Option<Span> {
        self.answer_within.filter(|span| span.0 > 0)
    }

    /// The hosts that are denied to every tool, and so to commands too.
    pub fn denied_sites(&self) -> impl Iterator<Item = &SitePattern> {
        let shell = crate::Tool::Shell.into();
        let binds = move |rule: &&Rule| rule.tool().is_none_or(|tools| tools.matches(&shell));
        self.deny.iter().filter(binds).filter_map(Rule::host)
    }

    /// Whether every call of the tool is denied, so that no agent is shown it.
    pub fn withholds(&self, tool: &ToolName) -> bool {
        self.deny.iter().any(|rule| rule.topic().is_none() && rule.names(tool))
    }

    /// Whether any rule is about the topic. If none is, targets of that kind need not be worked out.
    pub fn has_rule_about(&self, topic: Topic) -> bool {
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
    pub fn replaces_defaults(&self) -> bool {
        let adds =
            |rules: &Vec<Rule>| !rules.is_empty() && rules.iter().all(|it| it.topic().is_some());
        self.ask.as_ref().is_some_and(|rules| !adds(rules))
    }

    pub fn written_ask(&self) -> &[Rule] {
        self.ask.as_deref().unwrap_or_default()
    }
}
