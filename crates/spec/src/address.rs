//! What an address says about the way to a server.

use std::net::IpAddr;

use url::Url;

/// `None` unless the text is an `http` or `https` URL.
pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Whether only this machine can reach a server that listens on this host.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || ip_address(host).is_some_and(|it| it.is_loopback())
}

/// Whether a request to it stays on this machine. That is also so for `0.0.0.0`, on which a server
/// listens to everybody.
pub fn is_this_machine(url: &Url) -> bool {
    url.host_str().is_some_and(|host| {
        is_loopback(host)
            || host.ends_with(".localhost")
            || ip_address(host).is_some_and(|it| it.is_unspecified())
    })
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
