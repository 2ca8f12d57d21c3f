//! A bounded GET that reaches only public addresses and listed hosts.
//!
//! Redirects are followed here, so each hop is judged. For a direct connection the check sits in
//! the resolver: the addresses that pass are the ones dialled, and DNS cannot answer twice.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use hyper_util::client::proxy::matcher::Matcher;
use mime::Mime;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, StatusCode, redirect};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::address::{is_listed, is_public};

pub(super) const MAX_BYTES: usize = 20 << 20;
const MAX_REDIRECTS: usize = 10;
const NOT_PUBLIC: &str =
    "refused, as it is not a public address. The user can list the host in `tools.allow_hosts`";

/// The same reading of the proxy variables as reqwest's own.
static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub(super) struct Document {
    /// After redirects.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) content_type: Option<Mime>,
    pub(super) body: Vec<u8>,
    /// Whether the body went on past [`MAX_BYTES`].
    pub(super) cut: bool,
}

pub(super) async fn get(mut url: Url, allow_hosts: &[String]) -> Result<Document, String> {
    for _ in 0..=MAX_REDIRECTS {
        let response = request(&url, allow_hosts).await.map_err(|why| format!("{url}: {why}"))?;
        let location =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location else {
            return read(response).await.map_err(|error| format!("{url}: {}", cause(&error)));
        };
        let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
        let next = next.map_err(|error| error.to_string());
        let next = next.and_then(|next| super::check_form(&next).map(|()| next));
        url = next.map_err(|why| format!("{url}: its redirect is refused: {why}"))?;
    }
    Err(format!("{url}: more than {MAX_REDIRECTS} redirects"))
}

async fn request(url: &Url, allow_hosts: &[String]) -> Result<Response, String> {
    let route = match url.host() {
        _ if is_listed(url, allow_hosts) => Route::Checked,
        Some(Host::Ipv4(address)) if is_public(IpAddr::V4(address)) => Route::Checked,
        Some(Host::Ipv6(address)) if is_public(IpAddr::V6(address)) => Route::Checked,
        Some(Host::Domain(name)) if goes_through_proxy(url) => {
            // The proxy will look the name up again, which only the proxy itself can guard.
            public_addresses(name).await?;
            Route::Checked
        }
        Some(Host::Domain(_)) => Route::PublicOnly,
        _ => return Err(NOT_PUBLIC.into()),
    };
    route.client().await?.get(url.clone()).send().await.map_err(|error| cause(&error))
}

fn goes_through_proxy(url: &Url) -> bool {
    url.as_str().parse().is_ok_and(|uri| PROXIES.intercept(&uri).is_some())
}

async fn read(mut response: Response) -> reqwest::Result<Document> {
    let content_type = response.headers().get(CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok()?.parse().ok());
    let mut body = Vec::new();
    while body.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let cut = body.len() > MAX_BYTES;
    body.truncate(MAX_BYTES);
    Ok(Document { url: response.url().clone(), status: response.status(), content_type, body, cut })
}

/// The outer errors only say that a request failed.
fn cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.last().unwrap_or(error).to_string()
}

#[derive(Clone, Copy)]
enum Route {
    /// The host has passed already. The proxy variables apply.
    Checked,
    /// Direct, with the check in the resolver.
    PublicOnly,
}

impl Route {
    async fn client(self) -> Result<&'static Client, String> {
        static CLIENTS: [OnceCell<Client>; 2] = [OnceCell::const_new(), OnceCell::const_new()];
        // Building one reads the system's certificates from disk.
        let build = || async move {
            let built = tokio::task::spawn_blocking(move || self.build()).await;
            built.map_err(|error| error.to_string())?.map_err(|error| cause(&error))
        };
        CLIENTS[self as usize].get_or_try_init(build).await
    }

    fn build(self) -> reqwest::Result<Client> {
        let builder = Client::builder()
            .user_agent(concat!("volery/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            // An idle project keeps no connections open.
            .pool_max_idle_per_host(0);
        match self {
            Self::Checked => builder.build(),
            Self::PublicOnly => builder.no_proxy().dns_resolver(PublicOnly).build(),
        }
    }
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            Ok(Box::new(public_addresses(name.as_str()).await?.into_iter()) as Addrs)
        })
    }
}

async fn public_addresses(name: &str) -> Result<Vec<SocketAddr>, String> {
    let found = tokio::net::lookup_host((name, 0)).await;
    let addresses: Vec<_> = found.map_err(|error| error.to_string())?.collect();
    if addresses.iter().all(|address| is_public(address.ip())) {
        Ok(addresses)
    } else {
        Err(NOT_PUBLIC.into())
    }
}
