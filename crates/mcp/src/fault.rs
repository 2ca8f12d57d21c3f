//! What is wrong with a server, and what it means when one does not accept a request.

use std::error::Error;

use rmcp::ServiceError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use volery_spec::text::{one_line, root_cause, shell_word};

use crate::server::ResolvedServer;
use crate::transport::MAX_MESSAGE;

pub(crate) const MAX_REASON: usize = 1000;

/// Each holds its reason. Its text continues "the MCP server `name`".
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ServerFault {
    #[error("is down: {0}")]
    Down(String),
    /// Only the user can mend this.
    #[error("needs sign-in: {0}")]
    NeedsSignIn(String),
    /// It works, without some of its tools.
    #[error("has tools that are left out: {0}")]
    Omits(String),
}

impl ServerFault {
    pub fn reason(&self) -> &str {
        let (Self::Down(why) | Self::NeedsSignIn(why) | Self::Omits(why)) = self;
        why
    }

    pub(crate) fn closed() -> Self {
        Self::Down("the connection closed".into())
    }

    /// `Some` if the request failed for its credentials, and so was not carried out.
    pub(crate) fn of_denial(
        server: &ResolvedServer,
        error: &DynamicTransportError,
    ) -> Option<Self> {
        let login = format!("run `volery mcp login {}`", shell_word(&server.name));
        Some(match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>()? {
            StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)
                if server.has_own_credentials() =>
            {
                Self::Down("it refused the credentials; check `headers`".into())
            }
            StreamableHttpError::AuthRequired(_)
            | StreamableHttpError::Auth(AuthError::AuthorizationRequired) => {
                Self::NeedsSignIn(login)
            }
            StreamableHttpError::InsufficientScope(refusal) => {
                let scope = refusal.required_scope.as_deref().unwrap_or("the scope that it wants");
                let scope = one_line(scope, 200);
                Self::NeedsSignIn(format!("add {scope} to its `oauth.scopes`, and {login}"))
            }
            StreamableHttpError::Auth(error) => {
                Self::Down(one_line(&format!("its token was not renewed: {error}"), MAX_REASON))
            }
            _ => return None,
        })
    }
}

pub(crate) fn of_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::ResponseTooLarge { .. } => format!("it is over {} MiB", MAX_MESSAGE >> 20),
        other => other.to_string(),
    }
}

/// The innermost cause. Those around it name Rust types, and the URL, which may hold a token.
pub(crate) fn of_transport(error: &DynamicTransportError) -> String {
    let cause: &(dyn Error + 'static) = match request_error(error) {
        Some(request) => request,
        None => &*error.error,
    };
    root_cause(cause)
}

pub(crate) fn request_error(error: &DynamicTransportError) -> Option<&reqwest::Error> {
    match error.error.downcast_ref()? {
        StreamableHttpError::<reqwest::Error>::Client(error) => Some(error),
        _ => None,
    }
}
