//! Sets up every HTTP client, so that all reach a server by the same rules.
//!
//! - No client follows a redirect, which could take a key to another host.
//! - The user's proxy variables apply, but not to a server on this machine.
//! - Building a client blocks while it reads the system's certificates, unless it needs no TLS.

use std::sync::LazyLock;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, redirect};
use url::Url;
use volery_spec::is_this_machine;

/// The same reading of the proxy variables as reqwest's own.
pub(crate) static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

#[derive(Debug, thiserror::Error)]
#[error("the `{name}` header holds a character that HTTP forbids")]
pub struct InvalidHeader {
    pub name: String,
}

/// For a client that may be sent to any server.
pub fn client() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("volery/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
}

/// For a client that talks only to the server at `url`.
pub fn client_for(url: &Url) -> ClientBuilder {
    let (builder, proxy) = match is_this_machine(url) {
        true => (client().no_proxy(), None),
        false => (client(), proxy_for(url)),
    };
    // Reading the certificates takes longer than all the rest of starting up, and a machine may
    // have none.
    let is_plain = url.scheme() == "http" && proxy.is_none_or(|proxy| proxy.scheme() != "https");
    if is_plain { builder.tls_certs_only([]) } else { builder }
}

/// The proxy that the user's variables name for this address.
pub(crate) fn proxy_for(url: &Url) -> Option<Url> {
    PROXIES.intercept(&url.as_str().parse().ok()?)?.uri().to_string().parse().ok()
}

/// The value is marked as sensitive, so that no log shows it.
pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), InvalidHeader> {
    let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    let (name, mut value) = parsed.ok_or_else(|| InvalidHeader { name: name.into() })?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// A later header replaces an earlier one of the same name, and an empty one removes it.
pub fn with_headers(
    mut headers: HeaderMap,
    pairs: &[(impl AsRef<str>, String)],
) -> Result<HeaderMap, InvalidHeader> {
    for (name, value) in pairs {
        match header(name.as_ref(), value)? {
            (name, value) if value.is_empty() => headers.remove(name),
            (name, value) => headers.insert(name, value),
        };
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_header_replaces_or_removes_an_earlier_one() {
        let pairs = [("a", "1"), ("B", "2"), ("A", "3"), ("b", "")].map(|(a, b)| (a, b.into()));
        let headers = with_headers(HeaderMap::new(), &pairs).unwrap();
        assert_eq!(Vec::from_iter(headers.values()), ["3"]);
        assert!(!format!("{headers:?}").contains('3'));
        assert_eq!(header("key", "a\nb").unwrap_err().name, "key");
    }
}
