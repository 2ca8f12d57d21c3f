//! One connection to a server, from the handshake to its loss.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio::time::timeout;
use volery_spec::Span;
use volery_spec::text::one_line;

use crate::catalog::Catalog;
use crate::channel::CallChannel;
use crate::confined::ServerSandbox;
use crate::fault::{MAX_REASON, ServerFault, of_request, of_transport};
use crate::oauth::{Renewals, SignIn};
use crate::server::ResolvedServer;
use crate::transport::{self, SetupError, StderrTail};

const MAX_PAGES: usize = 50;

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

impl OpenError {
    fn denial(&self, server: &ResolvedServer) -> Option<ServerFault> {
        match self {
            Self::Handshake(failure)
                if let ClientInitializeError::TransportError { error, .. } = &**failure =>
            {
                ServerFault::of_denial(server, error)
            }
            Self::Listing(ServiceError::TransportSend(error)) => {
                ServerFault::of_denial(server, error)
            }
            _ => None,
        }
    }
}

pub(crate) struct McpSession {
    service: RunningService<RoleClient, ToolListWatcher>,
    handshake: Handshake,
    channel: Arc<CallChannel>,
    log: StderrTail,
}

impl McpSession {
    /// On failure, the reason has the end of the server's stderr.
    pub async fn open(
        server: &ResolvedServer,
        sign_in: Option<&SignIn>,
        sandbox: Option<&ServerSandbox>,
    ) -> Result<(Self, Catalog), ServerFault> {
        let mut log = StderrTail::default();
        let opening = async {
            let mut renewals = Renewals::of(sign_in);
            loop {
                match shake_hands(server, sign_in, sandbox, &mut log).await {
                    Err(error) if error.denial(server).is_some() && renewals.is_renewed() => {}
                    outcome => return outcome,
                }
            }
        };
        let patience = server.settings.timeout;
        match timeout(limit(patience), opening).await.unwrap_or(Err(OpenError::Slow(patience))) {
            Ok((catalog, service, handshake)) => {
                let channel = Arc::new(CallChannel::new(service.peer().clone(), sign_in.cloned()));
                Ok((Self { service, handshake, channel, log }, catalog))
            }
            Err(error) => Err(match error.denial(server) {
                Some(fault) => fault,
                None => {
                    ServerFault::Down(log.explain(one_line(&error.to_string(), MAX_REASON)).await)
                }
            }),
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
    ) -> ServerFault {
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
            biased;
            why = channel.loss() => why,
            _ = service.waiting() => ServerFault::closed(),
            _ = async { tokio::join!(relisting, subscribing) } => ServerFault::closed(),
        };
        stop.cancel();
        channel.lose(why.clone());
        match why {
            ServerFault::Down(why) => ServerFault::Down(log.explain(why).await),
            other => other,
        }
    }
}

async fn shake_hands(
    server: &ResolvedServer,
    sign_in: Option<&SignIn>,
    sandbox: Option<&ServerSandbox>,
    log: &mut StderrTail,
) -> Result<(Catalog, RunningService<RoleClient, ToolListWatcher>, Handshake), OpenError> {
    let mut handshake = Handshake::Initialize;
    let service = match connect(server, sign_in, sandbox, handshake, log).await {
        Err(OpenError::Handshake(refusal))
            if matches!(*refusal, ClientInitializeError::JsonRpcError(_)) =>
        {
            handshake = Handshake::Discover;
            let again = connect(server, sign_in, sandbox, handshake, log).await;
            again.map_err(|_| OpenError::Handshake(refusal))?
        }
        first => first?,
    };
    Ok((list(server, service.peer()).await?, service, handshake))
}

async fn connect(
    server: &ResolvedServer,
    sign_in: Option<&SignIn>,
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
        (None, Some(url)) => {
            let (http, config) = transport::http(server, url)?;
            let manager = match sign_in {
                Some(sign_in) => sign_in.manager(server, url).await.map_err(SetupError::SignIn)?,
                None => None,
            };
            match manager {
                Some(manager) => {
                    let http = AuthClient::new(http, manager);
                    let transport = StreamableHttpClientTransport::with_client(http, config);
                    client.serve_with_lifecycle(transport, mode).await
                }
                None => {
                    let transport = StreamableHttpClientTransport::with_client(http, config);
                    client.serve_with_lifecycle(transport, mode).await
                }
            }
        }
        (None, None) => return Err(SetupError::Nowhere.into()),
    };
    Ok(served.map_err(Box::new)?)
}

async fn list(server: &ResolvedServer, peer: &Peer<RoleClient>) -> Result<Catalog, ServiceError> {
    let info = peer.peer_info();
    // Some servers have tools without saying so, and so each is asked.
    let has_none = info.as_ref().is_some_and(|info| info.capabilities.tools.is_none());
    let listed = match peer.list_all_tools_with_max_pages(MAX_PAGES).await {
        Err(ServiceError::McpError(_)) if has_none => Vec::new(),
        listed => listed?.items,
    };
    Ok(Catalog::new(server, info.as_deref(), listed))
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

fn of_handshake(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => of_transport(error),
        ClientInitializeError::ConnectionClosed(_) => "it ended before the handshake".into(),
        other => other.to_string(),
    }
}
