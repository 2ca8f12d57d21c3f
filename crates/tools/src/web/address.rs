//! Which addresses the web tools may reach. Pure functions.

use std::net::Ipv6Addr;

use url::Url;
use volery_spec::{Targets, ToolError, split_port};

pub(crate) const MAX_URL_BYTES: usize = 16_384;

/// Applies to the model's URL and to every redirect.
pub(crate) fn check_url(url: &Url) -> Result<(), ToolError> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https URLs can be fetched".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL must not hold a user name or password".into());
    }
    Ok(())
}

/// The URL's host, as rules judge it.
pub(crate) fn site_target(url: &Url) -> Targets {
    let name = url.host_str().unwrap_or_default().into();
    Targets::Site { name, port: url.port_or_known_default().unwrap_or_default() }
}

/// Whether an entry, `host` or `host:port`, names the URL's host as it is written.
pub(super) fn is_listed(url: &Url, allow_hosts: &[String]) -> bool {
    allow_hosts.iter().any(|entry| {
        if let Ok(bare) = entry.parse::<Ipv6Addr>() {
            return url.host() == Some(url::Host::Ipv6(bare));
        }
        let (host, port) = split_port(entry);
        url::Host::parse(host).is_ok_and(|host| url.host().is_some_and(|own| own == host))
            && (port.is_none() || port == url.port_or_known_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_names_one_host_and_perhaps_one_port() {
        for (entry, url, listed) in [
            ("wiki.test", "https://WIKI.test:8443/a", true),
            ("Wiki.Test:80", "http://wiki.test/", true),
            ("wiki.test:80", "https://wiki.test/", false),
            ("wiki.test", "http://wiki.test.other.test/", false),
            ("wiki.test", "http://sub.wiki.test/", false),
            ("127.0.0.1:81", "http://127.0.0.1:82/", false),
            ("::1", "http://[::1]:81/", true),
            ("[::1]", "http://[::1]:81/", true),
            ("[::1]:81", "http://[::1]:81/", true),
            ("[::1]:81", "http://[::1]/", false),
        ] {
            assert_eq!(is_listed(&url.parse().unwrap(), &[entry.into()]), listed, "{entry} {url}");
        }
    }
}
