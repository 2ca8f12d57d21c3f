//! Keeps one server connected, and says what became of a call when it is not.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};
use volery_spec::ToolName;

use crate::catalog::Catalog;
use crate::session::{CallError, Line, Session, limit};
use crate::{Called, RemoteTool, Server};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// A server that lasts this long starts again from the first delay.
const STEADY: Duration = Duration::from_secs(30);
/// A call waits for a restart that is no further off than this.
const SOON: Duration = Duration::from_secs(3);

#[derive(Default)]
struct State {
    link: Link,
    catalog: Catalog,
}

#[derive(Clone, Default)]
enum Link {
    #[default]
    Starting,
    Up(Arc<Line>),
    /// It stays so during the next attempt.
    Down {
        why: String,
        retry_at: Instant,
    },
}

pub(crate) struct Keeper {
    server: Arc<Server>,
    state: watch::Receiver<State>,
    task: JoinHandle<()>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Keeper {
    pub fn start(server: Server) -> Self {
        let server = Arc::new(server);
        let (publish, state) = watch::channel(State::default());
        Self { task: tokio::spawn(keep(server.clone(), publish)), server, state }
    }

    pub fn name(&self) -> &str {
        &self.server.name
    }

    pub fn is_ready(&self) -> bool {
        !matches!(self.state.borrow().link, Link::Starting)
    }

    pub async fn ready(&self) {
        self.link_when(|link| !matches!(link, Link::Starting)).await;
    }

    pub fn tools(&self) -> Vec<RemoteTool> {
        self.state.borrow().catalog.tools.clone()
    }

    pub fn fault(&self) -> Option<String> {
        let state = self.state.borrow();
        match &state.link {
            Link::Down { why, .. } => Some(why.clone()),
            _ => state.catalog.omissions(),
        }
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Called {
        let (name, call_timeout) = (self.name(), self.server.settings.call_timeout);
        let line = match self.line().await {
            Ok(line) => line,
            Err(refusal) => return Called::failure(refusal),
        };
        let wanted = ToolName::mcp(name, tool);
        if !self.state.borrow().catalog.tools.iter().any(|tool| tool.name == wanted) {
            return Called::failure(format!("The MCP server `{name}` offers no tool `{tool}`."));
        }
        let text = match timeout(limit(call_timeout), line.call(tool, arguments)).await {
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
                self.cause_of_loss(&line).await
            ),
            Ok(Err(CallError::Lost)) => format!(
                "The MCP server `{name}` died or lost its connection during this call. The outcome \
                 is unknown: check before you repeat it. The server is being restarted. Cause: {}",
                self.cause_of_loss(&line).await
            ),
            Err(_) => format!(
                "The MCP server `{name}` did not answer within {call_timeout} (`call_timeout`), and \
                 was told to cancel. The outcome is unknown: check before you repeat the call."
            ),
        };
        Called::failure(text)
    }

    /// A line that is open, or what to tell the model.
    async fn line(&self) -> Result<Arc<Line>, String> {
        let mut link = self
            .link_when(|link| match link {
                Link::Starting => false,
                Link::Up(line) => line.is_open(),
                Link::Down { .. } => true,
            })
            .await;
        if let Link::Down { retry_at: due, .. } = link
            && due <= Instant::now() + SOON
        {
            let is_same =
                |link: &Link| matches!(link, Link::Down { retry_at, .. } if *retry_at == due);
            link = self.link_when(|link| !is_same(link)).await;
        }
        let name = self.name();
        match link {
            Link::Up(line) => Ok(line),
            Link::Down { why, retry_at } => Err(format!(
                "The MCP server `{name}` is down, so the call was not made. The next attempt to \
                 restart it is in {} s. Cause: {why}",
                retry_at.duration_since(Instant::now()).as_secs() + 1
            )),
            Link::Starting => Err(format!("The MCP server `{name}` has not started.")),
        }
    }

    async fn cause_of_loss(&self, lost: &Arc<Line>) -> String {
        let is_same = |link: &Link| matches!(link, Link::Up(line) if Arc::ptr_eq(line, lost));
        match self.link_when(|link| !is_same(link)).await {
            Link::Down { why, .. } => why,
            _ => "the connection closed".into(),
        }
    }

    async fn link_when(&self, holds: impl Fn(&Link) -> bool) -> Link {
        let mut state = self.state.clone();
        // If the task is gone, its last word stands.
        let _ = state.wait_for(|state| holds(&state.link)).await;
        state.borrow().link.clone()
    }
}

async fn keep(server: Arc<Server>, state: watch::Sender<State>) {
    let mut delay = FIRST_DELAY;
    loop {
        let why = match Session::open(&server).await {
            Err(why) => why,
            Ok((session, catalog)) => {
                let since = Instant::now();
                state.send_replace(State { link: Link::Up(session.line()), catalog });
                let relisted = |catalog| state.send_modify(|state| state.catalog = catalog);
                let why = session.attend(&server, relisted).await;
                if since.elapsed() >= STEADY {
                    delay = FIRST_DELAY;
                }
                why
            }
        };
        let retry_at = Instant::now() + delay;
        state.send_modify(|state| state.link = Link::Down { why, retry_at });
        sleep_until(retry_at).await;
        delay = LONGEST_DELAY.min(delay * 2);
    }
}
