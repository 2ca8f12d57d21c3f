//! One connection to a server, from the handshake to its loss.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use volery_spec::text::one_line;
use volery_spec::{NotReady, Span};

use crate::catalog::Catalog;
use crate::confined::ServerSandbox;
use crate::transport::{self, MAX_MESSAGE, SetupError, StderrTail};
use crate::{CallResult, ResolvedServer, result};

const MAX_PAGES: usize = 50;
const MAX_REASON: usize = 1000;

pub(crate) fn limit(span: Span) -> Duration {
    if span.0 == 0 { Duration::MAX } else { Duration::from_millis(span.0) }
}

/// Offers a server nothing: no sampling, roots or questions to the user.
struct ToolListWatcher {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for ToolListWatcher {
    fn get_info(&self) -> ClientConfig {
        let volery = Implementation::new("volery", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), volery)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

/// How a connection begins. The 2026 protocol has no `initialize`.
#[derive(Clone, Copy, PartialEq)]
enum Handshake {
    Initialize,
    Discover,
}

#[derive(Debug, thiserror::Error)]
enum OpenError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("{}", of_handshake(.0))]
    Handshake(#[from] Box<ClientInitializeError>),
    #[error("it did not list its tools: {}", of_request(.0))]
    Listing(#[from] ServiceError),
    #[error("it was not ready within {0} (`timeout`)")]
    Slow(Span),
}

pub(crate) struct McpSession {
    service: RunningService<RoleClient, ToolListWatcher>,
    handshake: Handshake,
    channel: Arc<CallChannel>,
    log: StderrTail,
}

impl McpSession {
    /// On failure, the reason with the end of the server's stderr.
    pub async fn open(
        server: &ResolvedServer,
        sandbox: Option<&ServerSandbox>,
    ) -> Result<(Self, Catalog), NotReady> {
        let mut log = StderrTail::default();
        let opening = async {
            let mut handshake = Handshake::Initialize;
            let service = match connect(server, sandbox, handshake, &mut log).await {
                Err(OpenError::Handshake(refusal))
                    if matches!(*refusal, ClientInitializeError::JsonRpcError(_)) =>
                {
                    handshake = Handshake::Discover;
                    let again = connect(server, sandbox, handshake, &mut log).await;
                    again.map_err(|_| OpenError::Handshake(refusal))?
                }
                first => first?,
            };
            Ok((list(server, service.peer()).await?, service, handshake))
        };
        let patience = server.settings.timeout;
        match timeout(limit(patience), opening).await.unwrap_or(Err(OpenError::Slow(patience))) {
            Ok((catalog, service, handshake)) => {
                let channel =
                    CallChannel { peer: service.peer().clone(), lost: watch::Sender::new(None) };
                Ok((Self { service, handshake, channel: Arc::new(channel), log }, catalog))
            }
            Err(error) => Err(log.explain(one_line(&error.to_string(), MAX_REASON)).await.into()),
        }
    }

    pub fn channel(&self) -> Arc<CallChannel> {
        self.channel.clone()
    }

    /// Reports each new list of tools until the connection is lost, and returns why it was.
    pub async fn run_until_lost(
        self,
        server: &ResolvedServer,
        relisted: impl Fn(Catalog),
    ) -> String {
        let Self { service, handshake, channel, log } = self;
        let changed = service.service().tools_changed.clone();
        let relisting = async {
            loop {
                changed.notified().await;
                // If this fails, the old list is kept.
                let listing = timeout(limit(server.settings.timeout), list(server, &channel.peer));
                if let Ok(Ok(catalog)) = listing.await {
                    relisted(catalog);
                }
            }
        };
        let subscribing = async {
            if handshake == Handshake::Discover {
                subscribe(&channel.peer, &changed).await;
            }
        };
        let stop = service.cancellation_token();
        let why = tokio::select! {
            _ = service.waiting() => CLOSED.into(),
            why = channel.loss() => why,
            _ = async { tokio::join!(relisting, subscribing) } => CLOSED.into(),
        };
        stop.cancel();
        channel.lose(why.clone());
        log.explain(why).await
    }
}

const CLOSED: &str = "the connection closed";

async fn connect(
    server: &ResolvedServer,
    sandbox: Option<&ServerSandbox>,
    handshake: Handshake,
    log: &mut StderrTail,
) -> Result<RunningService<RoleClient, ToolListWatcher>, OpenError> {
    let client = ToolListWatcher { tools_changed: Arc::default() };
    let mode = match handshake {
        Handshake::Initialize => ClientLifecycleMode::Initialize,
        Handshake::Discover => {
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
        }
    };
    let served = match (&server.settings.command, &server.settings.url) {
        (Some(program), _) => {
            let child = match sandbox {
                Some(sandbox) => sandbox.spawn(),
                None => transport::unconfined(server, program),
            };
            let transport = child.and_then(|child| transport::stdio(child, log));
            client.serve_with_lifecycle(transport.map_err(SetupError::Start)?, mode).await
        }
        (None, Some(url)) => client.serve_with_lifecycle(transport::http(server, url)?, mode).await,
        (None, None) => return Err(SetupError::Nowhere.into()),
    };
    Ok(served.map_err(Box::new)?)
}

async fn list(server: &ResolvedServer, peer: &Peer<RoleClient>) -> Result<Catalog, ServiceError> {
    let listed = peer.list_all_tools_with_max_pages(MAX_PAGES).await?;
    Ok(Catalog::new(server, listed.items))
}

/// Since the 2026 protocol, a server reports changes only to clients that subscribe.
async fn subscribe(peer: &Peer<RoleClient>, changed: &Notify) {
    let mut filter = SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    let Ok(mut news) = peer.listen(filter).await else { return };
    // The list may have changed before the subscription began.
    changed.notify_one();
    while let Ok(Some(_)) = news.next().await {
        changed.notify_one();
    }
}

/// The part of a session that calls go through.
pub(crate) struct CallChannel {
    peer: Peer<RoleClient>,
    lost: watch::Sender<Option<String>>,
}

pub(crate) enum CallError {
    Refused(String),
    Unreadable(String),
    /// The call was not sent.
    Unreached,
    /// The call may have run.
    Lost,
}

impl CallChannel {
    pub fn is_open(&self) -> bool {
        self.lost.borrow().is_none() && !self.peer.is_transport_closed()
    }

    /// Ends the session. Only the first reason is kept.
    fn lose(&self, why: String) {
        self.lost.send_modify(|lost| *lost = lost.take().or(Some(why)));
    }

    async fn loss(&self) -> String {
        let mut lost = self.lost.subscribe();
        lost.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or_default()
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<CallResult, CallError> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let response = tokio::select! {
            biased;
            response = self.peer.call_tool_once(request) => response,
            _ = self.loss() => return Err(CallError::Lost),
        };
        let error = match response {
            Ok(CallToolResponse::Complete(result)) => return Ok(result::of(result)),
            Ok(_) => {
                let why = "it wants more input or a task, which this client does not support";
                return Err(CallError::Unreadable(why.into()));
            }
            Err(error) => error,
        };
        let why = one_line(&of_request(&error), MAX_REASON);
        Err(match &error {
            ServiceError::McpError(_) => CallError::Refused(why),
            ServiceError::TransportSend(cause) => {
                self.lose(why);
                match request_error(cause) {
                    Some(error) if error.is_connect() => CallError::Unreached,
                    _ => CallError::Lost,
                }
            }
            ServiceError::TransportClosed | ServiceError::Cancelled { .. } => {
                self.lose(CLOSED.into());
                CallError::Lost
            }
            _ => CallError::Unreadable(why),
        })
    }
}

fn of_handshake(error: &ClientInitializeError) -> String {
    match error {
        _ if error.is_authorization_required() => "it wants credentials; check `headers`".into(),
        ClientInitializeError::TransportError { error, .. } => of_transport(error),
        ClientInitializeError::ConnectionClosed(_) => "it ended before the handshake".into(),
        other => other.to_string(),
    }
}

fn of_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::ResponseTooLarge { .. } => format!("it is over {} MiB", MAX_MESSAGE >> 20),
        other => other.to_string(),
    }
}

/// The innermost cause. Those around it name Rust types, and the URL, which may hold a token.
fn of_transport(error: &DynamicTransportError) -> String {
    let mut cause: &dyn Error = match request_error(error) {
        Some(request) => request,
        None => &*error.error,
    };
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    cause.to_string()
}

fn request_error(error: &DynamicTransportError) -> Option<&reqwest::Error> {
    match error.error.downcast_ref()? {
        StreamableHttpError::<reqwest::Error>::Client(error) => Some(error),
        _ => None,
    }
}
