//! What each line of the registry declares about its tool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::services::HttpMethod;

/// All that the configuration, the rules and the core know of a built-in tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ToolTraits {
    pub effect: ToolEffect,
    pub asks: Asks,
    /// Which kind of narrow rule applies to its calls. It must fit what the tool says that it reaches.
    pub topic: Option<Topic>,
    pub offered: Offered,
}

/// What a call can change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolEffect {
    /// Nothing. Such calls run side by side, and run again after a crash.
    ReadOnly,
    /// Only the project's own state, so the core carries it out.
    Coordinates,
    /// Files, or anything else outside the project's state. Such a call never runs twice.
    Writes,
}

/// When a call needs approval, unless `permissions` says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asks {
    Never,
    /// When the agent's workspace is the user's own project folder.
    InProject,
    Always,
}

/// What a rule can say about a call besides its tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Path,
    Site,
    Command,
}

impl Topic {
    /// Its key in a rule.
    pub fn key(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Site => "host",
            Self::Command => "command",
        }
    }
}

/// What the configuration needs for the tool to exist. An agent must still list it in its `tools`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Offered {
    Everywhere,
    Pack(BuiltinPack),
    WithSubagents,
    WithSkills,
    WithKnowledgeBase,
    WithHttp(HttpMethod),
    WithWebSearch,
    WithWikipedia,
    /// No list grants it. An agent gets it in place of its MCP tools, once it has many.
    WithManyMcpTools,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinPack {
    Core,
    Shell,
    Web,
    Plan,
    Scheduler,
}
