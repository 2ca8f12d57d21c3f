//! Requests and connections to a host that a model chose.
//!
//! For a direct connection, the check for a private address sits in the resolver: the addresses that
//! pass are the ones dialled, and DNS cannot answer twice.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Request, Response};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tower_service::Service;
use url::{Host, Url};
use volery_spec::is_this_machine;
use volery_spec::text::root_cause;

use crate::certificates::added_certificates;
use crate::client::{PROXIES, client, proxy_for};
use crate::public::is_public;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The addresses that a host may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Addresses {
    Public,
    /// The user has named this very server.
    Any,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum OutboundError {
    #[error("it is not a public address")]
    NotPublic,
    #[error("{0}")]
    Unreachable(String),
}

impl OutboundError {
    fn of(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |it| (*it).source());
        let own = causes.find_map(|it| it.downcast_ref::<Self>());
        own.cloned().unwrap_or_else(|| Self::Unreachable(root_cause(error)))
    }
}

/// HTTP clients that are built when they are first needed.
pub struct Outbound {
    keeps_connections: bool,
    clients: [OnceCell<Client>; 4],
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Needs no certificates, which are slow to read.
    PlainToThisMachine,
    ThisMachine,
    /// The host has passed already. The user's proxy variables apply.
    Checked,
    PublicOnly,
}

impl Outbound {
    /// A kept connection belongs to the runtime that made it, so only a caller that always uses one
    /// runtime may keep them.
    pub const fn new(keeps_connections: bool) -> Self {
        Self { keeps_connections, clients: [const { OnceCell::const_new() }; 4] }
    }

    pub async fn send(
        &self,
        request: Request,
        addresses: Addresses,
    ) -> Result<Response, OutboundError> {
        let way = Way::to(request.url(), addresses).await?;
        let idle = if self.keeps_connections { usize::MAX } else { 0 };
        let build = async || {
            let built = tokio::task::spawn_blocking(move || way.client(idle)).await;
            built.map_err(|it| OutboundError::of(&it))?.map_err(|it| OutboundError::of(&it))
        };
        let client = self.clients[way as usize].get_or_try_init(build).await?;
        client.execute(request).await.map_err(|error| OutboundError::of(&error))
    }
}

/// A byte stream to the host and port of `url`, through the user's proxy if there is one.
pub async fn connect(url: &Url, addresses: Addresses) -> Result<TcpStream, OutboundError> {
    let way = Way::to(url, addresses).await?;
    let connecting = async {
        let uri = url.as_str().parse().map_err(|error| OutboundError::of(&error))?;
        if let Some(proxy) = PROXIES.intercept(&uri).filter(|_| way == Way::Checked) {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            return Ok(tunnel.call(uri).await.map_err(|it| OutboundError::of(&it))?.into_inner());
        }
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let found =
            look_up(name, url.port_or_known_default().unwrap_or_default(), addresses).await?;
        TcpStream::connect(&found[..]).await.map_err(|error| OutboundError::of(&error))
    };
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
    let stream = stream.map_err(|_| OutboundError::Unreachable("it does not answer".into()))??;
    let _ = stream.set_nodelay(true);
    Ok(stream)
}

/// Whether the URL shows, without a look-up, that its host is not public.
pub fn is_plainly_private(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        _ => is_this_machine(url),
    }
}

impl Way {
    async fn to(url: &Url, addresses: Addresses) -> Result<Self, OutboundError> {
        Ok(match (addresses, url.domain()) {
            (Addresses::Public, _) if is_plainly_private(url) => {
                return Err(OutboundError::NotPublic);
            }
            _ if is_this_machine(url) && url.scheme() == "http" => Self::PlainToThisMachine,
            _ if is_this_machine(url) => Self::ThisMachine,
            (Addresses::Any, _) | (_, None) => Self::Checked,
            // The user's proxy looks the name up again, which only that proxy can guard. It may also
            // be the only one that can look it up.
            (_, Some(name)) if proxy_for(url).is_some() => {
                match look_up(name, 0, addresses).await {
                    Err(OutboundError::NotPublic) => return Err(OutboundError::NotPublic),
                    _ => Self::Checked,
                }
            }
            _ => Self::PublicOnly,
        })
    }

    fn client(self, idle: usize) -> reqwest::Result<Client> {
        let builder = client().connect_timeout(CONNECT_TIMEOUT);
        let builder = builder.pool_max_idle_per_host(idle).pool_idle_timeout(IDLE_TIMEOUT);
        let added = || Certificate::from_pem_bundle(&added_certificates()).unwrap_or_default();
        let builder = match self {
            Self::PlainToThisMachine => builder.no_proxy().tls_certs_only([]),
            Self::ThisMachine => builder.no_proxy().tls_certs_merge(added()),
            Self::Checked => builder.tls_certs_merge(added()),
            Self::PublicOnly => {
                builder.no_proxy().dns_resolver(PublicOnly).tls_certs_merge(added())
            }
        };
        builder.build()
    }
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            Ok(Box::new(look_up(name.as_str(), 0, Addresses::Public).await?.into_iter()) as Addrs)
        })
    }
}

async fn look_up(
    name: &str,
    port: u16,
    addresses: Addresses,
) -> Result<Vec<SocketAddr>, OutboundError> {
    let found = tokio::net::lookup_host((name, port)).await;
    let found: Vec<_> = found.map_err(|error| OutboundError::of(&error))?.collect();
    match addresses == Addresses::Any || found.iter().all(|address| is_public(address.ip())) {
        true => Ok(found),
        false => Err(OutboundError::NotPublic),
    }
}
