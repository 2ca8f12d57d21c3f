//! The MCP client. A [`McpPool`] keeps each server connected and offers its tools.
//!
//! It judges nothing: a call has passed the gate before it comes here. What a server says is
//! bounded but not masked. A program with stdio servers must begin its `main` with
//! `volery_sandbox::run_helper_if_asked`.

mod answer;
mod catalog;
mod keeper;
mod schema;
mod session;
mod transport;

use std::fmt;
use std::path::PathBuf;

use serde_json::{Map, Value};
use volery_spec::{McpServer, ToolName};

use keeper::Keeper;
pub use schema::portable;

/// A server's settings, with the placeholders of `env` and `headers` filled in.
#[derive(Clone, PartialEq)]
pub struct Server {
    pub name: String,
    pub settings: McpServer,
    pub env: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub cwd: PathBuf,
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct RemoteTool {
    pub name: ToolName,
    pub description: String,
    /// An object schema that every model protocol accepts.
    pub parameters: Value,
}

/// What the model is told of a call.
#[derive(Debug, Clone, PartialEq)]
pub struct Called {
    pub text: String,
    /// The media type, and the data in base64.
    pub image: Option<(String, String)>,
    pub failed: bool,
}

impl Called {
    fn failure(text: String) -> Self {
        Self { text, image: None, failed: true }
    }
}

/// The servers of one project. Dropping it ends them.
pub struct McpPool {
    keepers: Vec<Keeper>,
}

impl McpPool {
    /// Returns at once, and connects in tasks of the current tokio runtime.
    pub fn start(servers: Vec<Server>) -> Self {
        Self { keepers: servers.into_iter().map(Keeper::start).collect() }
    }

    /// Whether every server has listed its tools, or has failed to.
    pub fn is_ready(&self) -> bool {
        self.keepers.iter().all(Keeper::is_ready)
    }

    pub async fn ready(&self) {
        for keeper in &self.keepers {
            keeper.ready().await;
        }
    }

    /// By server, then by name. A server that is down keeps the tools that it last listed.
    pub fn tools(&self) -> Vec<RemoteTool> {
        self.keepers.iter().flat_map(Keeper::tools).collect()
    }

    /// The name of each server that is down or has tools left out, and why.
    pub fn faults(&self) -> Vec<(String, String)> {
        let faults =
            self.keepers.iter().map(|keeper| Some((keeper.name().into(), keeper.fault()?)));
        faults.flatten().collect()
    }

    /// Sends the call at most once. Dropping the future tells the server to cancel it.
    pub async fn call(&self, tool: &ToolName, arguments: Map<String, Value>) -> Called {
        let found = tool.on_server().and_then(|(server, name)| {
            Some((self.keepers.iter().find(|keeper| keeper.name() == server)?, name))
        });
        match found {
            Some((keeper, name)) => keeper.call(name, arguments).await,
            None => Called::failure(format!("No MCP server has the tool {tool}.")),
        }
    }
}
