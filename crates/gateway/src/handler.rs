//! Takes every request that a sandbox sends to one of its CLI's servers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use reqwest::Body;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::Url;
use volery_proxy::{Handler, ProxyError, Request, Response};

use crate::calls::{self, ModelCalls};
use crate::rejection::Rejection;
use crate::server::{ApiServer, Operation};
use crate::sign_in::SignIn;
use crate::upstream::{self, MOST_BYTES};

/// How many megabytes of requests may wait for one server at a time.
const HELD_MEGABYTES: usize = 256;
/// What the smallest request counts as, which bounds their number.
const LEAST_MEGABYTES: usize = 4;

/// The servers at one host and port.
pub(crate) struct GatewayHandler {
    calls: Arc<ModelCalls>,
    pub servers: Vec<ApiServer>,
    /// Where the CLI refreshes its sign-in.
    pub token_server: Option<(Url, Arc<SignIn>)>,
    memory: Semaphore,
}

impl Handler for GatewayHandler {
    fn handle(&self, request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        // A refusal is no `ProxyError`: the CLI's own telemetry would fill the journal with those.
        Box::pin(async { Ok(self.answer(request).await.unwrap_or_else(Response::from)) })
    }
}

impl GatewayHandler {
    pub fn new(calls: Arc<ModelCalls>) -> Self {
        let memory = Semaphore::new(HELD_MEGABYTES);
        Self { calls, servers: Vec::new(), token_server: None, memory }
    }

    async fn answer(&self, request: Request) -> Result<Response, Rejection> {
        let (head, body) = request.into_parts();
        // At this status, Codex goes over to plain HTTP at once.
        if head.headers.get(header::UPGRADE).is_some_and(|it| it == "websocket") {
            return Err(Rejection::new(
                StatusCode::UPGRADE_REQUIRED,
                "a WebSocket cannot be metered",
            ));
        }
        if let Some((url, sign_in)) = &self.token_server
            && head.method == Method::POST
            && (head.uri.scheme_str(), head.uri.path()) == (Some(url.scheme()), url.path())
        {
            let (bytes, _held) = self.read(&head, body).await?;
            let asked = serde_json::from_slice(&bytes).unwrap_or_default();
            return sign_in.clone().refresh(head, asked).await;
        }
        let (server, operation) = self.route(&head)?;
        let (bytes, _held) = self.read(&head, body).await?;
        let bytes = match operation {
            Operation::Generate(protocol, model) => {
                return self.calls.generate(server, (protocol, model), head, bytes).await;
            }
            Operation::CountTokens(protocol) => self.calls.inspected(protocol, &bytes)?,
            Operation::Lookup => Bytes::new(),
        };
        let (response, secrets) = calls::send(server, head, bytes, || {}).await?;
        Ok(upstream::without_secrets(upstream::read_whole(response).await?, &secrets))
    }

    fn route(&self, head: &Parts) -> Result<(&ApiServer, Operation), Rejection> {
        let mut why = "only model calls go to this server, over the scheme that is configured";
        for server in &self.servers {
            match server.operation(&head.method, &head.uri) {
                Some(_) if server.has_foreign_key(head) => {
                    why = "the request has a key that is not from the user's own settings";
                }
                Some(operation) => return Ok((server, operation)),
                None => {}
            }
        }
        Err(Rejection::new(StatusCode::FORBIDDEN, why))
    }

    async fn read(
        &self,
        head: &Parts,
        body: Body,
    ) -> Result<(Bytes, SemaphorePermit<'_>), Rejection> {
        if head.headers.get(header::CONTENT_ENCODING).is_some_and(|it| it != "identity") {
            let why = "a compressed request cannot be metered";
            return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
        }
        let stated = head.headers.get(header::CONTENT_LENGTH);
        let stated = stated.and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
        let most = match head.method {
            Method::POST => stated.unwrap_or(MOST_BYTES).min(MOST_BYTES),
            _ => 0,
        };
        let held = self.memory.acquire_many((most >> 20).max(LEAST_MEGABYTES) as u32).await;
        let held = held.map_err(|error| Rejection::for_now(error.to_string()))?;
        let read = Limited::new(body, most).collect().await.map_err(|_| {
            let why = format!("the request broke off, or has over {} MB", MOST_BYTES >> 20);
            Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, why)
        })?;
        Ok((read.to_bytes(), held))
    }
}
