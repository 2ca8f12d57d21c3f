//! Keeps one server connected, and says what became of a call when it is not.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};
use volery_spec::{NotReady, ToolName};

use crate::catalog::Catalog;
use crate::confined::ServerSandbox;
use crate::session::{CallChannel, CallError, McpSession, limit};
use crate::{CallResult, RemoteTool, ResolvedServer};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// If a connection lasts this long, the delay before reconnecting is reset.
const STEADY: Duration = Duration::from_secs(30);
/// A call waits for a restart that is no further off than this.
const SOON: Duration = Duration::from_secs(3);

/// `None` for a server that runs outside the sandbox. The error keeps it from starting.
type SandboxChoice = Result<Option<ServerSandbox>, NotReady>;

#[derive(Default)]
struct ServerState {
    status: ServerStatus,
    catalog: Catalog,
}

#[derive(Clone, Default)]
enum ServerStatus {
    #[default]
    Starting,
    Up(Arc<CallChannel>),
    /// The server stays in this state during the next attempt to connect.
    Down {
        why: String,
        retry_at: Instant,
    },
}

pub(crate) struct Reconnector {
    server: Arc<ResolvedServer>,
    state: watch::Receiver<ServerState>,
    task: JoinHandle<()>,
}

impl Drop for Reconnector {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Reconnector {
    pub fn start(server: ResolvedServer, sandbox: SandboxChoice) -> Self {
        let server = Arc::new(server);
        let (publish, state) = watch::channel(ServerState::default());
        Self { task: tokio::spawn(keep_connected(server.clone(), sandbox, publish)), server, state }
    }

    pub fn name(&self) -> &str {
        &self.server.name
    }

    pub fn is_ready(&self) -> bool {
        !matches!(self.state.borrow().status, ServerStatus::Starting)
    }

    pub async fn ready(&self) {
        self.status_when(|status| !matches!(status, ServerStatus::Starting)).await;
    }

    pub fn tools(&self) -> Vec<RemoteTool> {
        self.state.borrow().catalog.tools.clone()
    }

    pub fn fault(&self) -> Option<String> {
        let state = self.state.borrow();
        match &state.status {
            ServerStatus::Down { why, .. } => Some(why.clone()),
            _ => state.catalog.omissions(),
        }
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> CallResult {
        let (name, call_timeout) = (self.name(), self.server.settings.call_timeout);
        let channel = match self.channel().await {
            Ok(channel) => channel,
            Err(refusal) => return CallResult::failure(refusal.to_string()),
        };
        let wanted = ToolName::mcp(name, tool);
        if !self.state.borrow().catalog.tools.iter().any(|tool| tool.name == wanted) {
            return CallResult::failure(format!(
                "The MCP server `{name}` offers no tool `{tool}`."
            ));
        }
        let text = match timeout(limit(call_timeout), channel.call(tool, arguments)).await {
            Ok(Ok(called)) => return called,
            Ok(Err(CallError::Refused(why))) => {
                format!("The MCP server `{name}` refused the call: {why}")
            }
            Ok(Err(CallError::Unreadable(why))) => format!(
                "The MCP server `{name}` took the call, but its answer cannot be used: {why}"
            ),
            Ok(Err(CallError::Unreached)) => format!(
                "The MCP server `{name}` cannot be reached, so the call was not made. \
                 Reconnecting is under way. Cause: {}",
                self.cause_of_loss(&channel).await
            ),
            Ok(Err(CallError::Lost)) => format!(
                "The MCP server `{name}` died or lost its connection during this call. The outcome \
                 is unknown: check before you repeat it. The server is being restarted. Cause: {}",
                self.cause_of_loss(&channel).await
            ),
            Err(_) => format!(
                "The MCP server `{name}` did not answer within {call_timeout} (`call_timeout`), and \
                 was told to cancel. The outcome is unknown: check before you repeat the call."
            ),
        };
        CallResult::failure(text)
    }

    /// An open channel, or else what to tell the model.
    async fn channel(&self) -> Result<Arc<CallChannel>, NotReady> {
        let mut status = self
            .status_when(|status| match status {
                ServerStatus::Starting => false,
                ServerStatus::Up(channel) => channel.is_open(),
                ServerStatus::Down { .. } => true,
            })
            .await;
        if let ServerStatus::Down { retry_at: due, .. } = status
            && due <= Instant::now() + SOON
        {
            let is_same = |status: &ServerStatus| matches!(status, ServerStatus::Down { retry_at, .. } if *retry_at == due);
            status = self.status_when(|status| !is_same(status)).await;
        }
        let name = self.name();
        match status {
            ServerStatus::Up(channel) => Ok(channel),
            ServerStatus::Down { why, retry_at } => Err(format!(
                "The MCP server `{name}` is down, so the call was not made. The next attempt to \
                 restart it is in {} s. Cause: {why}",
                retry_at.duration_since(Instant::now()).as_secs() + 1
            )
            .into()),
            ServerStatus::Starting => {
                Err(format!("The MCP server `{name}` has not started.").into())
            }
        }
    }

    async fn cause_of_loss(&self, lost: &Arc<CallChannel>) -> String {
        let is_same = |status: &ServerStatus| matches!(status, ServerStatus::Up(channel) if Arc::ptr_eq(channel, lost));
        match self.status_when(|status| !is_same(status)).await {
            ServerStatus::Down { why, .. } => why,
            _ => "the connection closed".into(),
        }
    }

    async fn status_when(&self, holds: impl Fn(&ServerStatus) -> bool) -> ServerStatus {
        let mut state = self.state.clone();
        // If the task has ended, the last state is returned.
        let _ = state.wait_for(|state| holds(&state.status)).await;
        state.borrow().status.clone()
    }
}

async fn open(
    server: &ResolvedServer,
    sandbox: &SandboxChoice,
) -> Result<(McpSession, Catalog), NotReady> {
    match sandbox.as_ref().map_err(NotReady::clone)? {
        Some(sandbox) => McpSession::open(server, Some(&sandbox.prepared().await?)).await,
        None => McpSession::open(server, None).await,
    }
}

async fn keep_connected(
    server: Arc<ResolvedServer>,
    sandbox: SandboxChoice,
    state: watch::Sender<ServerState>,
) {
    let mut delay = FIRST_DELAY;
    loop {
        let why = match open(&server, &sandbox).await {
            Err(why) => why.into(),
            Ok((session, catalog)) => {
                let since = Instant::now();
                state.send_replace(ServerState {
                    status: ServerStatus::Up(session.channel()),
                    catalog,
                });
                let relisted = |catalog| state.send_modify(|state| state.catalog = catalog);
                let why = session.run_until_lost(&server, relisted).await;
                if since.elapsed() >= STEADY {
                    delay = FIRST_DELAY;
                }
                why
            }
        };
        let why = match &sandbox {
            Ok(Some(sandbox)) => sandbox.explain(why).await,
            _ => why,
        };
        let retry_at = Instant::now() + delay;
        state.send_modify(|state| state.status = ServerStatus::Down { why, retry_at });
        sleep_until(retry_at).await;
        delay = LONGEST_DELAY.min(delay * 2);
    }
}
