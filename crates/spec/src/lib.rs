//! A project's resolved configuration, as plain data.
//!
//! These types are three things at once: the source of the JSON Schema that files are checked
//! against, the shape that `config render` prints, and the snapshot that a journal pins. So a field's
//! doc comment is user-facing, and a new field needs a default for stored snapshots to keep opening.

mod agents;
mod backend;
mod limits;
mod models;
mod names;
mod platforms;
mod scheduler;
pub mod text;
mod tools;
mod vendors;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use agents::*;
pub use backend::*;
pub use limits::*;
pub use models::*;
pub use names::*;
pub use platforms::*;
pub use scheduler::*;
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
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            name: String::new(),
            task: None,
            agents: IndexMap::new(),
            tools: ToolSettings::default(),
            permissions: Permissions::default(),
            channels: vec!["#project".into(), "#blocked".into()],
            scheduler: Scheduler::default(),
            communication: Communication::default(),
            limits: Limits::default(),
            backend: Backend::default(),
            platforms: Vec::new(),
            observability: Observability::default(),
        }
    }
}
