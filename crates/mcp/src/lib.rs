//! The MCP client. A [`McpPool`] keeps each server connected and offers its tools.
//!
//! It checks no permissions: a call has passed the gate before it comes here. What a server says is
//! bounded but not masked. A program with stdio servers must begin its `main` with
//! `volery_sandbox::run_helper_if_asked`.

mod catalog;
mod channel;
mod confined;
mod fault;
mod oauth;
mod reconnector;
mod resources;
mod result;
mod schema;
mod server;
mod session;
mod transport;

use std::sync::Arc;

use serde_json::{Map, Value};
use volery_spec::{NotReady, ToolName};

pub use confined::ServerSandbox;
pub use fault::ServerFault;
pub use oauth::{Login, LoginError, SignIns};
use reconnector::Reconnector;
pub use schema::portable;
pub use server::ResolvedServer;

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
#[derive(Default)]
pub struct McpPool {
    reconnectors: Vec<Reconnector>,
}

impl McpPool {
    /// Returns at once, and connects in tasks of the current tokio runtime.
    ///
    /// `confine` is asked about each server that has `sandbox: true`. With an error, it stays down.
    pub fn start(
        servers: Vec<ResolvedServer>,
        sign_ins: &SignIns,
        confine: impl Fn(&ResolvedServer) -> Result<ServerSandbox, NotReady>,
    ) -> Self {
        let start = |server: ResolvedServer| {
            let sandbox = server.settings.sandbox.then(|| confine(&server)).transpose();
            Reconnector::start(sign_ins.of(&server), server, sandbox)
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
    pub fn tools(&self) -> Vec<Arc<RemoteTool>> {
        self.reconnectors.iter().flat_map(Reconnector::tools).collect()
    }

    /// What the server says about the use of its tools.
    pub fn instructions(&self, server: &str) -> Option<String> {
        self.named(server)?.instructions()
    }

    /// By the name of each server that has one.
    pub fn faults(&self) -> Vec<(String, ServerFault)> {
        let faults = self
            .reconnectors
            .iter()
            .map(|reconnector| Some((reconnector.name().into(), reconnector.fault()?)));
        faults.flatten().collect()
    }

    /// The faults that the user has not been told of: one at a server's start, and a sign-in that
    /// has lapsed since.
    pub fn take_notices(&self) -> Vec<String> {
        let notice = |reconnector: &Reconnector| {
            Some(format!("the MCP server `{}` {}", reconnector.name(), reconnector.take_news()?))
        };
        self.reconnectors.iter().filter_map(notice).collect()
    }

    /// The server carries the call out at most once. Dropping the future tells the server to cancel it.
    pub async fn call(&self, tool: &ToolName, arguments: Map<String, Value>) -> CallResult {
        match tool.on_server().and_then(|(server, name)| Some((self.named(server)?, name))) {
            Some((reconnector, name)) => reconnector.call(name, arguments).await,
            None => CallResult::failure(format!("No MCP server has the tool {tool}.")),
        }
    }

    fn named(&self, server: &str) -> Option<&Reconnector> {
        self.reconnectors.iter().find(|reconnector| reconnector.name() == server)
    }
}
