//! `volery acp`: chats for an editor, over the Agent Client Protocol. A session is a chat.
//!
//! Only this folder knows the protocol's types. Its crate changes often, so only its schema is used.

mod approvals;
mod calls;
mod peer;
mod prompt;
mod session;
mod updates;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AgentCapabilities, Error as RpcError, ErrorCode, Implementation, InitializeRequest,
    InitializeResponse, ListSessionsRequest, ListSessionsResponse, LoadSessionRequest,
    LoadSessionResponse, McpServer, NewSessionRequest, NewSessionResponse, PromptCapabilities,
    SessionCapabilities, SessionInfo, SessionListCapabilities, SessionResumeCapabilities,
};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, LocalSet};
use volery_core::Role;
use volery_project::{ProjectDir, View};
use volery_spec::AgentId;

use self::peer::{Call, Peer, error_of};
use self::session::EditorSession;
use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;
use crate::session::{ChatSession, earlier_chats};

#[derive(Debug, Args)]
pub struct AcpArgs {
    /// The agent to talk to [default: the coordinator]
    pub agent: Option<String>,
    /// Allow sandboxed tool calls without asking
    #[arg(short, long)]
    pub yes: bool,
    /// The project file [default: volery.yaml in the session's folder]
    #[arg(long)]
    pub file: Option<PathBuf>,
}

struct Server<'a> {
    context: &'a Context,
    args: AcpArgs,
    peer: Rc<Peer>,
    /// Dropping a session's sender ends it.
    sessions: HashMap<String, (mpsc::UnboundedSender<Call>, JoinHandle<()>)>,
}

pub async fn command(context: &Context, args: AcpArgs) -> Result<(), Failure> {
    let [mut interrupts, mut terminations] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let mut server = Server { context, args, peer: Rc::default(), sessions: HashMap::new() };
    let mut messages = Peer::listen();
    let serve = async {
        while let Some(message) = tokio::select! {
            message = messages.recv() => message,
            _ = interrupts.recv() => None,
            _ = terminations.recv() => None,
        } {
            let Some(call) = server.peer.receive(message) else { continue };
            let id = call.id.clone();
            if let Err(error) = server.handle(call).await {
                server.peer.respond(id, Err::<(), _>(error));
            }
        }
        // All are told to end before one is awaited, so that none takes over from a host that leaves.
        let tasks: Vec<_> = server.sessions.drain().map(|(_, (_, task))| task).collect();
        for task in tasks {
            let _ = task.await;
        }
    };
    LocalSet::new().run_until(serve).await;
    Ok(())
}

/// One process may serve several projects, and a chat's name is unique only in its own.
fn session_id(dir: &ProjectDir, chat: &AgentId) -> String {
    format!("{}/{chat}", dir.name())
}

impl Server<'_> {
    /// Responds, or has a session do so, unless it fails.
    async fn handle(&mut self, call: Call) -> Result<(), RpcError> {
        match call.method.as_str() {
            "initialize" => {
                call.params::<InitializeRequest>()?;
                self.peer.respond(call.id, Ok(capabilities()));
            }
            "session/new" => self.open(call).await?,
            "session/load" | "session/resume" => self.load(call).await?,
            "session/list" => {
                let cwd = call.params::<ListSessionsRequest>()?.cwd;
                let sessions = self.list(cwd.as_ref().unwrap_or(&self.context.cwd))?;
                self.peer.respond(call.id, Ok(ListSessionsResponse::new(sessions)));
            }
            "session/prompt"
            | "session/cancel"
            | "session/set_mode"
            | "session/set_config_option" => {
                let missing = no_session(call.session_id());
                let (calls, _) = self.sessions.get(call.session_id()).ok_or(missing.clone())?;
                calls.send(call).map_err(|_| missing)?;
            }
            other => {
                return Err(error_of(
                    ErrorCode::MethodNotFound,
                    format!("there is no method `{other}`"),
                ));
            }
        }
        Ok(())
    }

    fn context_at(&self, cwd: &Path) -> Result<Context, Failure> {
        let real = cwd.canonicalize().ok().filter(|real| cwd.is_absolute() && real.is_dir());
        let why = || {
            Failure::usage(format!(
                "`cwd` must be the absolute path of a folder, and {} is not",
                cwd.display()
            ))
        };
        Ok(Context { cwd: real.ok_or_else(why)?, ..self.context.clone() })
    }

    async fn connect(&self, cwd: &Path, servers: &[McpServer]) -> Result<ChatSession, Failure> {
        if !servers.is_empty() {
            note(
                "The editor's MCP servers are not used. Agents have those of the project's configuration.",
            );
        }
        let AcpArgs { agent, file, .. } = &self.args;
        ChatSession::connect(&self.context_at(cwd)?, file.clone(), agent.as_deref(), true).await
    }

    async fn open(&mut self, call: Call) -> Result<(), RpcError> {
        let request: NewSessionRequest = call.params()?;
        let mut chat = self.connect(&request.cwd, &request.mcp_servers).await?;
        chat.go_live().await?;
        let id = chat.open().await?;
        let id = session_id(&chat.dir, &id);
        let session = EditorSession::new(chat, id.clone(), self.peer.clone(), self.args.yes)?;
        let (modes, options) = session.settings()?;
        let response = NewSessionResponse::new(id.clone()).modes(modes).config_options(options);
        self.peer.respond(call.id, Ok(response));
        self.serve(id, session);
        Ok(())
    }

    /// `session/resume` is `session/load` without the history.
    async fn load(&mut self, mut call: Call) -> Result<(), RpcError> {
        call.default_param("mcpServers", serde_json::json!([]));
        let request: LoadSessionRequest = call.params()?;
        let id = call.session_id().to_owned();
        if let Some((calls, task)) = self.sessions.remove(&id) {
            drop(calls);
            let _ = task.await;
        }
        let mut chat = self.connect(&request.cwd, &request.mcp_servers).await?;
        let project = chat.view.project().map_err(Failure::from)?;
        let mut chats = project
            .agents()
            .filter(|(_, row)| matches!(row.role, Role::Chat { opened_by: None, .. }));
        let (found, _) = chats
            .find(|(own, _)| session_id(&chat.dir, own) == id)
            .ok_or_else(|| no_session(&id))?;
        chat.switch(found.base(), Some(found.clone())).await;
        chat.go_live().await?;
        let mut session = EditorSession::new(chat, id.clone(), self.peer.clone(), self.args.yes)?;
        if call.method == "session/load" {
            session.replay()?;
        }
        let (modes, options) = session.settings()?;
        self.peer
            .respond(call.id, Ok(LoadSessionResponse::new().modes(modes).config_options(options)));
        self.serve(id, session);
        Ok(())
    }

    fn serve(&mut self, id: String, session: EditorSession) {
        let (calls, inbox) = mpsc::unbounded_channel();
        self.sessions.insert(id, (calls, tokio::task::spawn_local(session.serve(inbox))));
    }

    fn list(&self, cwd: &Path) -> Result<Vec<SessionInfo>, Failure> {
        let context = self.context_at(cwd)?;
        let dir = match context.name {
            Some(_) => Some(context.project()?),
            None => context.default_project()?,
        };
        let Some(dir) = dir else { return Ok(Vec::new()) };
        let view = View::open(&dir)?;
        let project = view.project()?;
        let described = earlier_chats(&view, &project).map(|chat| {
            let chat = chat?;
            let info = SessionInfo::new(session_id(&dir, &chat.id), cwd);
            Ok(info.title(chat.title).updated_at(chat.last_at.0.to_string()))
        });
        described.collect()
    }
}

fn no_session(id: &str) -> RpcError {
    error_of(ErrorCode::ResourceNotFound, format!("there is no session `{id}` here"))
}

fn capabilities() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("volery", env!("CARGO_PKG_VERSION")).title("Volery"))
}
