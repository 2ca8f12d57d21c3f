//! The steps that a request takes once the proxy can read it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::header::{self, HeaderMap};
use http::{Method, Version};
use reqwest::Body;
use volery_http::{Addresses, Outbound, OutboundError};

/// Its URI is whole, and names the server that the rules have let through.
pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;

/// One step. It answers the request, or passes it to the next step. It runs on the proxy's thread, and
/// is dropped if the client leaves.
pub trait Handler: Send + Sync {
    fn handle(&self, request: Request) -> BoxFuture<'_, Result<Response, ProxyError>>;
}

/// Each text is a reason for the agent, and does not name the host.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ProxyError {
    /// Trying again would not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
}

impl From<OutboundError> for ProxyError {
    fn from(error: OutboundError) -> Self {
        match error {
            OutboundError::NotPublic => Self::Refused(format!(
                "{error}. The user can list it with its port in `backend.network`"
            )),
            OutboundError::Unreachable(why) => Self::Unreachable(why),
        }
    }
}

/// The last step, which sends the request to its server.
pub struct Upstream(pub Addresses);

impl Handler for Upstream {
    fn handle(&self, mut request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        static OUTBOUND: Outbound = Outbound::new(true);
        Box::pin(async move {
            remove_connection_headers(request.headers_mut());
            // A client could otherwise name another site at the same address.
            request.headers_mut().remove(header::HOST);
            *request.version_mut() = Version::default();
            let request = reqwest::Request::try_from(request)
                .map_err(|error| ProxyError::Refused(error.to_string()))?;
            let mut response = Response::from(OUTBOUND.send(request, self.0).await?);
            remove_connection_headers(response.headers_mut());
            *response.version_mut() = Version::default();
            Ok(response)
        })
    }
}

/// These speak of one hop only.
fn remove_connection_headers(headers: &mut HeaderMap) {
    const NAMES: [&str; 9] = [
        "connection",
        "expect",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    for name in NAMES {
        headers.remove(name);
    }
}

/// Adds the headers that the configuration gives a host.
pub(crate) struct AddHeaders {
    pub headers: HeaderMap,
    pub needs_tls: bool,
    pub next: Arc<dyn Handler>,
}

impl Handler for AddHeaders {
    fn handle(&self, mut request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        // The answer to TRACE is the request itself.
        let is_safe = request.method() != Method::TRACE
            && (!self.needs_tls || request.uri().scheme_str() == Some("https"));
        if is_safe {
            request.headers_mut().extend(self.headers.clone());
        }
        self.next.handle(request)
    }
}
