//! A model server: its address, credentials, timeouts and pooled connections.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use url::Url;
use volery_spec::{Provider, Timeout};

use crate::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_CHUNK_TIMEOUT: Duration = Duration::from_secs(600);

/// The parts of a provider's settings that come from the environment or hold secrets.
pub struct Connection {
    pub base_url: String,
    pub key: Option<String>,
    pub headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Endpoint {
    pub(crate) name: String,
    pub(crate) client: reqwest::Client,
    pub(crate) url: Url,
    pub(crate) options: Map<String, Value>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) chunk_timeout: Option<Duration>,
    /// Until it has, a failure to connect is taken for a wrong URL and not for an outage.
    pub(crate) has_answered: AtomicBool,
}

impl Endpoint {
    pub fn new(name: &str, provider: &Provider, connection: &Connection) -> Result<Self, Failure> {
        let fault = |what: &str| Failure::fatal(format!("provider `{name}`: {what}"));
        let url = join(&connection.base_url, "chat/completions").ok_or_else(|| {
            fault("its base URL must start with http:// or https:// and hold no password")
        })?;
        let key =
            connection.key.as_ref().map(|key| (AUTHORIZATION.to_string(), format!("Bearer {key}")));
        let fixed = [(CONTENT_TYPE, "application/json"), (ACCEPT, "text/event-stream")];
        let fixed = fixed.map(|(name, value)| (name.to_string(), value.to_owned()));
        let headers = header_map(fixed.iter().chain(&key).chain(&connection.headers))?;

        let mut client = reqwest::Client::builder()
            .user_agent(concat!("volery/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect could take the key to another host.
            .redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            // Reading the system's certificates takes longer than all the rest of starting up.
            client = client.tls_certs_only([]);
        }
        Ok(Self {
            name: name.into(),
            client: client.build().map_err(|error| fault(&root_cause(&error)))?,
            url,
            options: provider.options.clone(),
            timeout: provider.timeout_ms.and_then(limit),
            chunk_timeout: provider.chunk_timeout_ms.map_or(Some(DEFAULT_CHUNK_TIMEOUT), limit),
            has_answered: AtomicBool::new(false),
        })
    }

    /// The address for messages: without the query, which may hold a key.
    pub(crate) fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

fn limit(timeout: Timeout) -> Option<Duration> {
    match timeout {
        Timeout::Millis(millis) => Some(Duration::from_millis(millis)),
        Timeout::Off(_) => None,
    }
}

fn join(base: &str, path: &str) -> Option<Url> {
    let mut url = Url::parse(base)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(path.split('/'));
    Some(url)
}

/// A later header replaces an earlier one of the same name.
pub(crate) fn header_map<'a>(
    pairs: impl Iterator<Item = &'a (String, String)>,
) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let invalid =
            || Failure::fatal(format!("the `{name}` header holds a character that HTTP forbids"));
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    Ok(headers)
}

/// The innermost error, which is the one that says what happened.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
