//! A model server: its address, credentials, timeouts and pooled connections.

use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::{Map, Value};
use url::Url;
use volery_http::{InvalidHeader, client_for, with_headers};
use volery_spec::text::root_cause;
use volery_spec::{Protocol, Provider, Timeout, http_url};

use crate::protocols::adapter_for;
use crate::{ModelError, Seller};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_CHUNK_TIMEOUT: Duration = Duration::from_secs(600);

/// The parts of a provider's settings that come from the environment or hold secrets.
pub struct ProviderAccess {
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
    pub fn new(
        name: &str,
        provider: &Provider,
        connection: &ProviderAccess,
    ) -> Result<Self, ModelError> {
        let fault = |what: &str| ModelError::fatal(format!("provider `{name}`: {what}"));
        let base =
            http_url(&connection.base_url).filter(|url| url.password().is_none()).ok_or_else(
                || fault("its base URL must start with http:// or https:// and hold no password"),
            )?;
        let mut own = adapter_for(provider.protocol).headers(connection.key.as_deref());
        own.extend([
            ("content-type", "application/json".into()),
            ("accept", "text/event-stream".into()),
        ]);
        let headers = with_headers(with_headers(HeaderMap::new(), &own)?, &connection.headers)?;
        Ok(Self {
            name: name.into(),
            client: client_for(&base)
                .connect_timeout(CONNECT_TIMEOUT)
                .build()
                .map_err(|error| fault(&root_cause(&error)))?,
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

impl From<InvalidHeader> for ModelError {
    fn from(error: InvalidHeader) -> Self {
        Self::fatal(error.to_string())
    }
}
