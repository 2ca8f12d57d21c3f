//! The part of a session that calls go through.

use rmcp::model::{CallToolRequestParams, CallToolResponse};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::watch;
use volery_spec::text::one_line;

use crate::fault::{MAX_REASON, ServerFault, of_request, request_error};
use crate::oauth::{Renewals, SignIn};
use crate::resources::ResourceTool;
use crate::server::ResolvedServer;
use crate::{CallResult, result};

pub(crate) struct CallChannel {
    pub peer: Peer<RoleClient>,
    sign_in: Option<SignIn>,
    lost: watch::Sender<Option<ServerFault>>,
}

/// What a call is for.
#[derive(Clone, Copy)]
pub(crate) enum Callee<'a> {
    Tool(&'a str),
    Resources(ResourceTool),
}

pub(crate) enum CallError {
    Refused(String),
    Unreadable(String),
    /// The call did not run, for its credentials.
    Denied(ServerFault),
    /// The call was not sent.
    Unreached,
    /// The call may have run.
    Lost,
}

impl CallChannel {
    pub fn new(peer: Peer<RoleClient>, sign_in: Option<SignIn>) -> Self {
        Self { peer, sign_in, lost: watch::Sender::new(None) }
    }

    pub fn is_open(&self) -> bool {
        self.lost.borrow().is_none() && !self.peer.is_transport_closed()
    }

    /// Ends the session. Only the first reason is kept.
    pub fn lose(&self, why: ServerFault) {
        self.lost.send_modify(|lost| *lost = lost.take().or(Some(why)));
    }

    pub async fn loss(&self) -> ServerFault {
        let mut lost = self.lost.subscribe();
        let why = lost.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.unwrap_or_else(ServerFault::closed)
    }

    pub async fn call(
        &self,
        server: &ResolvedServer,
        callee: Callee<'_>,
        arguments: &Map<String, Value>,
    ) -> Result<CallResult, CallError> {
        let mut renewals = Renewals::of(self.sign_in.as_ref());
        loop {
            let answer = tokio::select! {
                biased;
                answer = self.send(callee, arguments) => answer,
                _ = self.loss() => return Err(CallError::Lost),
            };
            let error = match answer {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => {
                    let why = "it wants more input or a task, which this client does not support";
                    return Err(CallError::Unreadable(why.into()));
                }
                Err(error) => error,
            };
            match &error {
                ServiceError::TransportSend(cause)
                    if let Some(fault) = ServerFault::of_denial(server, cause) =>
                {
                    if !renewals.is_renewed() {
                        return Err(CallError::Denied(fault));
                    }
                }
                _ => return Err(self.failure(&error)),
            }
        }
    }

    /// `None` if the answer is not yet a result.
    async fn send(
        &self,
        callee: Callee<'_>,
        arguments: &Map<String, Value>,
    ) -> Result<Option<CallResult>, ServiceError> {
        let request = match callee {
            Callee::Resources(tool) => return tool.call(&self.peer, arguments).await,
            Callee::Tool(tool) => CallToolRequestParams::new(tool.to_owned()),
        };
        Ok(match self.peer.call_tool_once(request.with_arguments(arguments.clone())).await? {
            CallToolResponse::Complete(result) => Some(result::of(result)),
            _ => None,
        })
    }

    fn failure(&self, error: &ServiceError) -> CallError {
        let why = one_line(&of_request(error), MAX_REASON);
        match error {
            ServiceError::McpError(_) => CallError::Refused(why),
            ServiceError::TransportSend(cause) => {
                self.lose(ServerFault::Down(why));
                match request_error(cause) {
                    Some(error) if error.is_connect() => CallError::Unreached,
                    _ => CallError::Lost,
                }
            }
            ServiceError::TransportClosed | ServiceError::Cancelled { .. } => {
                self.lose(ServerFault::closed());
                CallError::Lost
            }
            _ => CallError::Unreadable(why),
        }
    }
}
