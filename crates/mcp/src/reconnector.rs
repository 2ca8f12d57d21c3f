//! Keeps one server connected, and says what became of a call when it is not.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};
use volery_spec::{NotReady, ToolName};

use crate::catalog::Catalog;
use crate::channel::{CallChannel, CallError, Callee};
use crate::confined::ServerSandbox;
use crate::fault::ServerFault;
use crate::oauth::SignIn;
use crate::server::ResolvedServer;
use crate::session::{McpSession, limit};
use crate::{CallResult, RemoteTool};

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
        why: ServerFault,
        retry_at: Instant,
    },
}

/// A call that did not run on this channel, for want of a sign-in.
struct Denial(Arc<CallChannel>, ServerFault);

/// The fault that the user is to be told of.
#[derive(Default)]
struct News {
    last: Option<ServerFault>,
    is_told: bool,
}

impl News {
    fn note(&mut self, fault: &ServerFault) {
        if self.last.as_ref() != Some(fault) {
            *self = Self { last: Some(fault.clone()), is_told: false };
        }
    }
}

pub(crate) struct Reconnector {
    server: Arc<ResolvedServer>,
    news: Arc<Mutex<News>>,
    state: watch::Receiver<ServerState>,
    task: JoinHandle<()>,
}

impl Drop for Reconnector {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Reconnector {
    pub fn start(sign_in: Option<SignIn>, server: ResolvedServer, sandbox: SandboxChoice) -> Self {
        let (server, news) = (Arc::new(server), Arc::default());
        let (publish, state) = watch::channel(ServerState::default());
        let keeping = keep_connected(server.clone(), sign_in, sandbox, publish, Arc::clone(&news));
        Self { task: tokio::spawn(keeping), server, news, state }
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

    pub fn tools(&self) -> Vec<Arc<RemoteTool>> {
        self.state.borrow().catalog.tools.clone()
    }

    pub fn instructions(&self) -> Option<String> {
        self.state.borrow().catalog.instructions.clone()
    }

    pub fn take_news(&self) -> Option<ServerFault> {
        let mut news = self.news.lock();
        if std::mem::replace(&mut news.is_told, true) { None } else { news.last.clone() }
    }

    pub fn fault(&self) -> Option<ServerFault> {
        let state = self.state.borrow();
        match &state.status {
            ServerStatus::Down { why, .. } => Some(why.clone()),
            _ => state.catalog.omissions(),
        }
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> CallResult {
        match self.attempt(tool, &arguments).await {
            Ok(called) => called,
            // The user may have signed in since this connection was made, so try on a new one.
            Err(Denial(channel, fault)) => {
                channel.lose(fault);
                let again = self.attempt(tool, &arguments).await;
                again.unwrap_or_else(|Denial(_, fault)| self.denied(&fault))
            }
        }
    }

    fn denied(&self, fault: &ServerFault) -> CallResult {
        self.news.lock().note(fault);
        CallResult::failure(format!(
            "The call was not made, because the MCP server `{}` needs the user to sign in. Only \
             they can do that, so tell them to {}.",
            self.name(),
            fault.reason()
        ))
    }

    async fn attempt(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> Result<CallResult, Denial> {
        let (name, call_timeout) = (self.name(), self.server.settings.call_timeout);
        let channel = match self.channel().await {
            Ok(channel) => channel,
            Err(failure) => return Ok(failure),
        };
        let Some(callee) = self.callee(tool) else {
            let text = format!("The MCP server `{name}` offers no tool `{tool}`.");
            return Ok(CallResult::failure(text));
        };
        let calling = channel.call(&self.server, callee, arguments);
        let text = match timeout(limit(call_timeout), calling).await {
            Ok(Ok(called)) => return Ok(called),
            Ok(Err(CallError::Denied(fault @ ServerFault::NeedsSignIn(_)))) => {
                return Err(Denial(channel, fault));
            }
            Ok(Err(CallError::Denied(fault))) => {
                format!("The call to the MCP server `{name}` was not made: {}", fault.reason())
            }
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
        Ok(CallResult::failure(text))
    }

    fn callee<'a>(&self, tool: &'a str) -> Option<Callee<'a>> {
        let (wanted, catalog) = (ToolName::mcp(self.name(), tool), &self.state.borrow().catalog);
        catalog.tools.iter().find(|tool| tool.name == wanted)?;
        let of_resources = catalog.resource_tools.iter().find(|it| it.name() == tool);
        Some(of_resources.map_or(Callee::Tool(tool), |it| Callee::Resources(*it)))
    }

    /// An open channel, or else what to tell the model.
    async fn channel(&self) -> Result<Arc<CallChannel>, CallResult> {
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
            ServerStatus::Down { why: why @ ServerFault::NeedsSignIn(_), .. } => {
                Err(self.denied(&why))
            }
            ServerStatus::Down { why, retry_at } => Err(CallResult::failure(format!(
                "The MCP server `{name}` is down, so the call was not made. The next attempt to \
                 restart it is in {} s. Cause: {}",
                retry_at.duration_since(Instant::now()).as_secs() + 1,
                why.reason()
            ))),
            ServerStatus::Starting => {
                Err(CallResult::failure(format!("The MCP server `{name}` has not started.")))
            }
        }
    }

    async fn cause_of_loss(&self, lost: &Arc<CallChannel>) -> String {
        let is_same = |status: &ServerStatus| matches!(status, ServerStatus::Up(channel) if Arc::ptr_eq(channel, lost));
        match self.status_when(|status| !is_same(status)).await {
            ServerStatus::Down { why, .. } => why.reason().into(),
            _ => ServerFault::closed().reason().into(),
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
    sign_in: Option<&SignIn>,
    sandbox: &SandboxChoice,
) -> Result<(McpSession, Catalog), ServerFault> {
    let down = |why: &NotReady| ServerFault::Down(why.to_string());
    let sandbox = match sandbox.as_ref().map_err(down)? {
        Some(sandbox) => Some(sandbox.prepared().await.map_err(|why| down(&why))?),
        None => None,
    };
    McpSession::open(server, sign_in, sandbox.as_ref()).await
}

async fn keep_connected(
    server: Arc<ResolvedServer>,
    sign_in: Option<SignIn>,
    sandbox: SandboxChoice,
    state: watch::Sender<ServerState>,
    news: Arc<Mutex<News>>,
) {
    let mut delay = FIRST_DELAY;
    let is_starting = || matches!(state.borrow().status, ServerStatus::Starting);
    loop {
        let why = match open(&server, sign_in.as_ref(), &sandbox).await {
            Err(why @ ServerFault::NeedsSignIn(_)) => {
                news.lock().note(&why);
                why
            }
            Err(why) => why,
            Ok((session, catalog)) => {
                let since = Instant::now();
                if let Some(omissions) = catalog.omissions() {
                    news.lock().note(&omissions);
                }
                state.send_replace(ServerState {
                    status: ServerStatus::Up(session.channel()),
                    catalog,
                });
                let relisted = |catalog| state.send_modify(|state| state.catalog = catalog);
                let why = session.run_until_lost(&server, relisted).await;
                if since.elapsed() >= STEADY {
                    delay = FIRST_DELAY;
                    news.lock().last = None;
                }
                // A call is waiting to learn whether a new connection is accepted.
                if matches!(why, ServerFault::NeedsSignIn(_)) {
                    delay = FIRST_DELAY;
                }
                why
            }
        };
        let why = match (why, &sandbox) {
            (ServerFault::Down(why), Ok(Some(it))) => ServerFault::Down(it.explain(why).await),
            (why, _) => why,
        };
        if is_starting() {
            news.lock().note(&why);
        }
        let retry_at = Instant::now() + delay;
        state.send_modify(|state| state.status = ServerStatus::Down { why, retry_at });
        sleep_until(retry_at).await;
        delay = LONGEST_DELAY.min(delay * 2);
    }
}
