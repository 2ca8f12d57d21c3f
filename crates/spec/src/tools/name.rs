//! The name of any tool, typed by where the tool comes from. It is serialised as one string.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::registry::{TaskTool, Tool};
use super::traits::{ToolEffect, Topic};
use crate::names::ToolPattern;

/// Any tool.
#[derive(Debug, Clone, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(with = "String")]
pub enum ToolName {
    Builtin(Tool),
    Task(TaskTool),
    /// `mcp.<server>.<tool>`.
    Mcp(Arc<str>),
    /// A custom toolpack's own name for its tool.
    Pack(Arc<str>),
    /// `cli.<tool>`: a coding CLI's own tool that is like none of the built-in ones.
    Cli(Arc<str>),
}

impl ToolName {
    pub fn mcp(server: &str, tool: &str) -> Self {
        Self::Mcp(format!("mcp.{server}.{tool}").into())
    }

    pub fn of_coder(name: &str) -> Self {
        Self::Cli(format!("cli.{name}").into())
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Builtin(tool) => tool.name(),
            Self::Task(tool) => tool.full_name(),
            Self::Mcp(name) | Self::Pack(name) | Self::Cli(name) => name,
        }
    }

    pub fn builtin(&self) -> Option<Tool> {
        if let Self::Builtin(tool) = self { Some(*tool) } else { None }
    }

    pub fn is_for_tasks(&self) -> bool {
        matches!(self, Self::Task(_))
    }

    /// The MCP server, and its own name for the tool. A server's name has no dot.
    pub fn on_server(&self) -> Option<(&str, &str)> {
        let Self::Mcp(name) = self else { return None };
        name.strip_prefix("mcp.")?.split_once('.')
    }

    pub fn effect(&self) -> ToolEffect {
        match self {
            Self::Builtin(tool) => tool.traits().effect,
            Self::Task(_) => ToolEffect::Coordinates,
            // What another program says about its own tool is not trusted.
            Self::Mcp(_) | Self::Pack(_) | Self::Cli(_) => ToolEffect::Writes,
        }
    }

    /// Narrow rules apply only to built-in tools.
    pub fn topic(&self) -> Option<Topic> {
        self.builtin()?.traits().topic
    }

    pub fn is_read_only(&self) -> bool {
        self.effect() == ToolEffect::ReadOnly
    }

    /// Whether a call may change something outside the project's state.
    pub fn writes(&self) -> bool {
        self.effect() == ToolEffect::Writes
    }

    /// Whether a call may change its agent's workspace. Nothing is known of what others' tools do.
    pub fn may_change_files(&self) -> bool {
        self.writes()
            && match self {
                Self::Builtin(_) => matches!(self.topic(), Some(Topic::Path | Topic::Command)),
                Self::Task(_) => false,
                Self::Mcp(_) | Self::Pack(_) | Self::Cli(_) => true,
            }
    }
}

impl From<TaskTool> for ToolName {
    fn from(tool: TaskTool) -> Self {
        Self::Task(tool)
    }
}

impl From<Tool> for ToolName {
    fn from(tool: Tool) -> Self {
        Self::Builtin(tool)
    }
}

/// The reverse of [`ToolName::as_str`]. A toolpack may not use the other kinds' names or prefixes.
impl From<&str> for ToolName {
    fn from(name: &str) -> Self {
        if let Some(tool) = Tool::ALL.into_iter().find(|tool| tool.name() == name) {
            return Self::Builtin(tool);
        }
        if let Some(tool) = TaskTool::ALL.into_iter().find(|tool| tool.full_name() == name) {
            return Self::Task(tool);
        }
        match name.split_once('.') {
            Some(("mcp", _)) => Self::Mcp(name.into()),
            Some(("cli", _)) => Self::Cli(name.into()),
            _ => Self::Pack(name.into()),
        }
    }
}

impl Serialize for ToolName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ToolName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| name.as_str().into())
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl ToolPattern {
    pub fn matches_name(&self, name: &str) -> bool {
        match self.as_str().strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => self.as_str() == name,
        }
    }

    /// Whether it gives an agent a task tool. `*` gives none, since tasks cost money and reach the
    /// project.
    pub fn names_task_tool(&self) -> bool {
        self.as_str().starts_with(TaskTool::PREFIX)
            && TaskTool::FOR_AGENTS.iter().any(|tool| self.matches_name(tool.full_name()))
    }

    /// What is said of `shell.exec` is also said of `shell.process`.
    pub fn matches(&self, tool: &ToolName) -> bool {
        self.matches_name(tool.as_str())
            || tool.builtin() == Some(Tool::ShellProcess) && self.matches(&Tool::Shell.into())
            || tool.builtin().and_then(Tool::alias) == Some(self.as_str())
            || tool
                .on_server()
                .is_some_and(|(server, name)| self.matches_name(&format!("mcp__{server}__{name}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_read_back_from_its_name() {
        let others = [
            ToolName::mcp("birds", "count"),
            ToolName::of_coder("Agent"),
            ToolName::Pack("birds.count".into()),
        ];
        let own = Tool::ALL.map(ToolName::Builtin).into_iter();
        for tool in own.chain(TaskTool::ALL.map(ToolName::Task)).chain(others) {
            assert_eq!(ToolName::from(tool.as_str()), tool);
        }
        assert_eq!(ToolName::Task(TaskTool::Wait).as_str(), "volery.wait");
    }
}
