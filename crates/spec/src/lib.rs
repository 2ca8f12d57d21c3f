//! A project's resolved configuration, as plain data.
//!
//! These types are three things at once: the source of the JSON Schema that files are checked
//! against, the shape that `config render` prints, and the snapshot that a journal pins. So a field's
//! doc comment is user-facing, and a new field needs a default for stored snapshots to keep opening.

mod address;
mod agenda;
mod agents;
mod backend;
mod coders;
mod hooks;
mod limits;
mod models;
mod names;
mod permissions;
mod platforms;
mod profiles;
mod scheduler;
mod services;
mod skills;
mod tasks;
pub mod text;
mod toolpacks;
mod tools;
mod vendors;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use address::*;
pub use agenda::*;
pub use agents::*;
pub use backend::*;
pub use coders::*;
pub use hooks::*;
pub use limits::*;
pub use models::*;
pub use names::*;
pub use permissions::*;
pub use platforms::*;
pub use profiles::*;
pub use scheduler::*;
pub use services::*;
pub use skills::*;
pub use tasks::*;
pub use toolpacks::*;
pub use tools::*;
pub use vendors::*;

/// A Volery project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    /// The project's id, and the name of its state folder.
    pub name: String,
    /// What the team is to do. Part of every agent's system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The agents, by id.
    pub agents: IndexMap<AgentId, AgentSpec>,
    /// The folder that `workspace: project` means. Unwritten: `$PROJECT_ROOT`, else the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_root: Option<std::path::PathBuf>,
    /// Skills, by name. Also read from `skills/`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub skills: IndexMap<String, Skill>,
    /// MCP servers, by name. Also read from `mcps/<name>.yaml`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub mcp_servers: IndexMap<String, McpServer>,
    /// Reloading when the config folder changes.
    pub watch: Watch,
    /// Which tools exist in this project. Each agent still lists the ones it may use.
    pub tools: ToolSettings,
    /// Tools that need approval or are forbidden. Also read from `policy/permissions.yaml`.
    pub permissions: Permissions,
    /// The channels that messages may be sent to.
    pub channels: Vec<Channel>,
    /// Signal delivery, nudges and monitors.
    pub scheduler: Scheduler,
    /// Who may message whom.
    pub communication: Communication,
    /// Limits for the whole project.
    pub limits: Limits,
    /// The sandbox and the models.
    pub backend: Backend,
    /// Bridges to chat platforms.
    pub platforms: Vec<Platform>,
    /// Defaults for the HTTP server.
    pub observability: Observability,
    /// Labels for the project.
    #[serde(skip_serializing_if = "is_default")]
    pub project: ProjectLabels,
    /// Roles for tasks, merged field by field over the built-in ones and the profile files.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub profiles: IndexMap<AgentId, AgentSpec>,
    /// Defaults for tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub submit: SubmitDefaults,
    /// Defaults for teams of tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub teams: TeamDefaults,
    /// Missions for teams, by name.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub strategies: IndexMap<String, Strategy>,
    /// Coding CLIs, by `agent_kind`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub adapters: IndexMap<AgentKind, Adapter>,
    /// Makes tasks run in terminal panes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multiplexer: Option<Multiplexer>,
    /// Git worktrees.
    #[serde(skip_serializing_if = "is_default")]
    pub worktree: WorktreeSettings,
    /// Commands to run on events.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// The terminal dashboard.
    #[serde(skip_serializing_if = "is_default")]
    pub tui: Tui,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            name: String::new(),
            task: None,
            agents: IndexMap::new(),
            project_root: None,
            skills: IndexMap::new(),
            mcp_servers: IndexMap::new(),
            watch: Watch::default(),
            tools: ToolSettings::default(),
            permissions: Permissions::default(),
            channels: vec!["#project".into(), "#blocked".into()],
            scheduler: Scheduler::default(),
            communication: Communication::default(),
            limits: Limits::default(),
            backend: Backend::default(),
            platforms: Vec::new(),
            observability: Observability::default(),
            project: ProjectLabels::default(),
            profiles: IndexMap::new(),
            submit: SubmitDefaults::default(),
            teams: TeamDefaults::default(),
            strategies: IndexMap::new(),
            adapters: IndexMap::new(),
            multiplexer: None,
            worktree: WorktreeSettings::default(),
            hooks: Hooks::default(),
            tui: Tui::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Watch {
    pub enabled: bool,
    /// How long the files must be still.
    pub debounce: Span,
}

impl Default for Watch {
    fn default() -> Self {
        Self { enabled: true, debounce: Span(200) }
    }
}
