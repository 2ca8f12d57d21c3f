//! Which tools exist, who may use them, and which need a person's approval.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentSpec, Spec, ToolPattern, Workspace};

/// A built-in tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tool {
    #[serde(rename = "messages.send")]
    Send,
    #[serde(rename = "coordination.wait_for_signal")]
    Wait,
    #[serde(rename = "completion.submit")]
    Submit,
    #[serde(rename = "file.read")]
    FileRead,
    #[serde(rename = "file.write")]
    FileWrite,
    #[serde(rename = "file.patch")]
    FilePatch,
    #[serde(rename = "shell.exec")]
    Shell,
    #[serde(rename = "web.fetch")]
    WebFetch,
}

impl Tool {
    pub const ALL: [Self; 8] = [
        Self::Send,
        Self::Wait,
        Self::Submit,
        Self::FileRead,
        Self::FileWrite,
        Self::FilePatch,
        Self::Shell,
        Self::WebFetch,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Send => "messages.send",
            Self::Wait => "coordination.wait_for_signal",
            Self::Submit => "completion.submit",
            Self::FileRead => "file.read",
            Self::FileWrite => "file.write",
            Self::FilePatch => "file.patch",
            Self::Shell => "shell.exec",
            Self::WebFetch => "web.fetch",
        }
    }

    /// The tool's other name. A rule on either name binds both.
    pub fn alias(self) -> Option<&'static str> {
        match self {
            Self::FileRead => Some("read_file"),
            Self::FileWrite => Some("write_file"),
            Self::FilePatch => Some("edit_file"),
            Self::Shell => Some("execute"),
            Self::Send | Self::Wait | Self::Submit | Self::WebFetch => None,
        }
    }

    /// The tool that has this name or alias.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name || tool.alias() == Some(name))
    }

    pub fn pack(self) -> BuiltinPack {
        match self {
            Self::Shell => BuiltinPack::Shell,
            Self::WebFetch => BuiltinPack::Web,
            _ => BuiltinPack::Core,
        }
    }

    /// Whether a call changes nothing, and so may run again after a crash.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::FileRead | Self::WebFetch)
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl ToolPattern {
    pub fn matches_name(&self, name: &str) -> bool {
        match self.as_str().strip_suffix('*') {
            Some(prefix) if prefix.is_empty() || prefix.ends_with('.') => name.starts_with(prefix),
            _ => self.as_str() == name,
        }
    }

    pub fn matches(&self, tool: Tool) -> bool {
        self.matches_name(tool.name()) || tool.alias() == Some(self.as_str())
    }
}

/// Which tools exist in the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// The registered toolpacks.
    pub toolpacks: Vec<Toolpack>,
    /// Loopback or private hosts that web tools may reach, as `host` or `host:port`.
    pub allow_hosts: Vec<String>,
}

impl Default for ToolSettings {
    fn default() -> Self {
        let toolpacks = [BuiltinPack::Core, BuiltinPack::Web].map(Toolpack::Builtin).into();
        Self { toolpacks, allow_hosts: Vec::new() }
    }
}

/// A built-in toolpack's name, or a folder that holds one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Toolpack {
    Builtin(BuiltinPack),
    Local(LocalPack),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinPack {
    Core,
    Shell,
    Web,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalPack {
    /// The pack's folder, relative to the top-level project file.
    pub path: PathBuf,
    /// The pack's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

/// Tools that need approval or are forbidden. `deny` beats `ask`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// Every call of these needs approval. Unwritten: writes and commands in a `project` workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask: Option<Vec<ToolPattern>>,
    /// No agent sees or may call these.
    pub deny: Vec<ToolPattern>,
}

impl Permissions {
    pub fn denies(&self, tool: Tool) -> bool {
        self.deny.iter().any(|pattern| pattern.matches(tool))
    }

    pub fn asks(&self, tool: Tool, workspace: Workspace) -> bool {
        match &self.ask {
            Some(patterns) => patterns.iter().any(|pattern| pattern.matches(tool)),
            None => {
                workspace == Workspace::Project
                    && matches!(tool, Tool::FileWrite | Tool::FilePatch | Tool::Shell)
            }
        }
    }
}

impl Spec {
    pub fn registers(&self, tool: Tool) -> bool {
        self.tools.toolpacks.contains(&Toolpack::Builtin(tool.pack()))
    }

    /// Whether the tool is registered, on the agent's allow-list and not denied.
    pub fn grants(&self, agent: &AgentSpec, tool: Tool) -> bool {
        self.registers(tool)
            && agent.tools.iter().any(|pattern| pattern.matches(tool))
            && !self.permissions.denies(tool)
    }

    pub fn tools_of<'a>(&'a self, agent: &'a AgentSpec) -> impl Iterator<Item = Tool> + 'a {
        Tool::ALL.into_iter().filter(move |tool| self.grants(agent, *tool))
    }

    pub fn anyone_holds(&self, tool: Tool) -> bool {
        self.agents.values().any(|agent| self.grants(agent, tool))
    }

    /// Whether the agent has no tool to speak with, so that its final text is its answer.
    pub fn answers_with_text(&self, agent: &AgentSpec) -> bool {
        !self.grants(agent, Tool::Send) && !self.grants(agent, Tool::Submit)
    }
}
