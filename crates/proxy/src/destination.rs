//! The server that a connection is meant for.

use std::fmt;

use url::Url;
use volery_spec::{SitePattern, Targets};

/// DNS allows no longer name.
const MAX_NAME_BYTES: usize = 253;

/// A host and a port, in the one spelling that a parsed URL has.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    host: String,
    port: u16,
    /// The same, as the root of a server with TLS.
    url: Url,
}

impl Destination {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = url::Host::parse(host).ok()?.to_string().trim_end_matches('.').to_owned();
        let is_plain = host.len() <= MAX_NAME_BYTES
            && !host.contains('*')
            && SitePattern(host.clone()).is_valid();
        let url = format!("https://{host}:{port}").parse().ok()?;
        is_plain.then_some(Self { host, port, url })
    }

    pub fn of(url: &Url) -> Option<Self> {
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The name by which a person allows it.
    pub fn site(&self) -> String {
        Targets::Site { name: self.host.clone(), port: self.port }.site().unwrap_or_default()
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    pub(crate) fn fits(&self, pattern: &SitePattern) -> bool {
        pattern.matches(&self.host, self.port)
    }

    /// Whether a program in the sandbox would look for it on its own loopback, and not ask the proxy.
    pub(crate) fn is_localhost(&self) -> bool {
        matches!(&*self.host, "localhost" | "127.0.0.1" | "[::1]")
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        for (written, meant) in [
            ("Example.ORG.", Some("example.org")),
            ("2130706433", Some("127.0.0.1")),
            ("0x7f.1", Some("127.0.0.1")),
            ("[0:0:0:0:0:0:0:1]", Some("[::1]")),
            ("bücher.example", Some("xn--bcher-kva.example")),
            ("*.example.org", None),
            ("a`b`.example", None),
            ("", None),
        ] {
            assert_eq!(Destination::new(written, 1).as_ref().map(|it| it.host()), meant);
        }
    }
}
