//! The MCP client. A [`McpPool`] keeps each server connected and offers its tools.
//!
//! It checks no permissions: a call has passed the gate before it comes here. What a server says is
//! bounded but not masked. A program with stdio servers must begin its `main` with
//! `volery_sandbox::run_helper_if_asked`.

mod catalog;
mod confined;
mod reconnector;
mod result;
mod schema;
mod session;
mod transport;

use std::fmt;
use std::path::PathBuf;

use serde_json::{Map, Value};
use volery_spec::{McpServer, NotReady, ToolName};

pub use confined::ServerSandbox;
use reconnector::Reconnector;
pub use schema::portable;

/// A server's settings, with the placeholders of `env` and `headers` filled in.
#[derive(Clone, PartialEq)]
pub struct ResolvedServer {
    pub name: String,
    pub settings: McpServer,
    pub env: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub cwd: PathBuf,
}

impl fmt::Debug for ResolvedServer {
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
pub struct CallResult {
    pub text: String,
    /// The media type, and the data in base64.
    pub image: Option<(String, String)>,
    pub failed: bool,
}

impl CallResult {
    fn failure(text: String) -> Self {
        Self { text, image: None, failed: true }
    }
}

/// The servers of one project. Dropping it ends them.
pub struct McpPool {
    reconnectors: Vec<Reconnector>,
}

impl McpPool {
    /// Returns at once, and connects in tasks of the current tokio runtime.
    pub fn start(servers: Vec<ResolvedServer>) -> Self {
        Self::start_with(servers, |_| Err("there is no sandbox for it".into()))
    }

    /// `confine` is asked about each server that has `sandbox: true`. With an error, it stays down.
    pub fn start_with(
        servers: Vec<ResolvedServer>,
        confine: impl Fn(&ResolvedServer) -> Result<ServerSandbox, NotReady>,
    ) -> Self {
        let start = |server: ResolvedServer| {
            let sandbox = server.settings.sandbox.then(|| confine(&server)).transpose();
            Reconnector::start(server, sandbox)
        };
        Self { reconnectors: servers.into_iter().map(start).collect() }
    }

    /// Whether every server has listed its tools, or has failed to.
    pub fn is_ready(&self) -> bool {
        self.reconnectors.iter().all(Reconnector::is_ready)
    }

    pub async fn ready(&self) {
        for reconnector in &self.reconnectors {
            reconnector.ready().await;
        }
    }

    /// By server, then by name. A server that is down keeps the tools that it last listed.
    pub fn tools(&self) -> Vec<RemoteTool> {
        self.reconnectors.iter().flat_map(Reconnector::tools).collect()
    }

    /// The name of each server that is down or has tools left out, and why.
    pub fn faults(&self) -> Vec<(String, String)> {
        let faults = self
            .reconnectors
            .iter()
            .map(|reconnector| Some((reconnector.name().into(), reconnector.fault()?)));
        faults.flatten().collect()
    }

    /// Sends the call at most once. Dropping the future tells the server to cancel it.
    pub async fn call(&self, tool: &ToolName, arguments: Map<String, Value>) -> CallResult {
        let found = tool.on_server().and_then(|(server, name)| {
            Some((self.reconnectors.iter().find(|reconnector| reconnector.name() == server)?, name))
        });
        match found {
            Some((reconnector, name)) => reconnector.call(name, arguments).await,
            None => CallResult::failure(format!("No MCP server has the tool {tool}.")),
        }
    }
}
