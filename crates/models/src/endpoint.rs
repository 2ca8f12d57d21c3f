//! A model server: its address, credentials, timeouts and pooled connections.

use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use url::Url;
use volery_spec::text::root_cause;
use volery_spec::{Protocol, Provider, Timeout, is_this_machine};

use crate::protocols::adapter_for;
use crate::{Failure, Seller};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_CHUNK_TIMEOUT: Duration = Duration::from_secs(600);

/// The parts of a provider's settings that come from the environment or hold secrets.
pub struct Connection {
    pub base_url: String,
    pub key: Option<String>,
    pub headers: Vec<(String, String)>,
}

/// One provider's server. All the models on it share its connection pool.
#[derive(Debug)]
pub struct Endpoint {
    pub(crate) name: String,
    pub(crate) client: reqwest::Client,
    pub(crate) protocol: Protocol,
    pub(crate) base: Url,
    pub(crate) seller: Seller,
    pub(crate) headers: HeaderMap,
    pub(crate) options: Map<String, Value>,
    pub(crate) hint_keys: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) chunk_timeout: Option<Duration>,
    /// Until the server has answered once, a failure to connect is taken for a wrong URL and not
    /// for an outage.
    pub(crate) has_answered: AtomicBool,
    /// How often the server has accepted a connection and sent nothing in its protocol, before its
    /// first answer.
    pub(crate) silences: AtomicU32,
}

impl Endpoint {
    pub fn new(name: &str, provider: &Provider, connection: &Connection) -> Result<Self, Failure> {
        let fault = |what: &str| Failure::fatal(format!("provider `{name}`: {what}"));
        let base = Url::parse(&connection.base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
            .ok_or_else(|| {
                fault("its base URL must start with http:// or https:// and hold no password")
            })?;
        let mut own = adapter_for(provider.protocol).headers(connection.key.as_deref());
        own.extend([
            ("content-type", "application/json".into()),
            ("accept", "text/event-stream".into()),
        ]);
        let headers = with_headers(with_headers(HeaderMap::new(), &own)?, &connection.headers)?;
        Ok(Self {
            name: name.into(),
            client: client(&base).map_err(|error| fault(&root_cause(&error)))?,
            protocol: provider.protocol,
            seller: Seller::new(name, provider, base.clone()),
            base,
            headers,
            options: provider.options.clone(),
            hint_keys: provider.hint_keys.clone(),
            timeout: provider.timeout_ms.and_then(Timeout::limit),
            chunk_timeout: provider
                .chunk_timeout_ms
                .map_or(Some(DEFAULT_CHUNK_TIMEOUT), Timeout::limit),
            has_answered: AtomicBool::new(false),
            silences: AtomicU32::new(0),
        })
    }

    pub(crate) fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }
}

fn client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("volery/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect could take the key to another host.
        .redirect(reqwest::redirect::Policy::none());
    let mut needs_tls = url.scheme() == "https";
    if is_this_machine(url) {
        client = client.no_proxy();
    } else if let Some(proxy) =
        url.as_str().parse().ok().and_then(|uri| Matcher::from_env().intercept(&uri))
    {
        needs_tls |= proxy.uri().scheme_str() == Some("https");
    }
    if !needs_tls {
        // Reading the system's certificates takes longer than all the rest of starting up.
        client = client.tls_certs_only([]);
    }
    client.build()
}

/// A later header replaces an earlier one of the same name, and an empty one removes it.
pub(crate) fn with_headers(
    mut headers: HeaderMap,
    pairs: &[(impl AsRef<str>, String)],
) -> Result<HeaderMap, Failure> {
    for (name, value) in pairs {
        let name = name.as_ref();
        let invalid =
            || Failure::fatal(format!("the `{name}` header holds a character that HTTP forbids"));
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        if value.is_empty() {
            headers.remove(name);
        } else {
            headers.insert(name, value);
        }
    }
    Ok(headers)
}
