//! Which addresses the web tools may reach. Pure functions.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use url::Url;
use volery_spec::Targets;

pub(crate) const MAX_URL_BYTES: usize = 16_384;

/// Applies to the model's URL and to every redirect.
pub(crate) fn check_url(url: &Url) -> Result<(), String> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https URLs can be fetched".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL must not hold a user name or password".into());
    }
    Ok(())
}

/// The URL's host, as rules judge it.
pub(crate) fn host_target(url: &Url) -> Targets {
    let name = url.host_str().unwrap_or_default().into();
    Targets::Host { name, port: url.port_or_known_default().unwrap_or_default() }
}

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const NOT_PUBLIC_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 8),                                           // this network
    v4(10, 0, 0, 8),                                          // private
    v4(100, 64, 0, 10),                                       // carrier NAT, also Tailscale
    v4(127, 0, 0, 8),                                         // loopback
    v4(169, 254, 0, 16),  // link-local, with most clouds' metadata
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 88, 99, 24),  // 6to4 relays
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarks
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 3),     // multicast, reserved, broadcast
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32), // Azure's host services
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4, which wraps any IPv4 address
    v6(0x3fff, 0, 20),     // documentation
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !NOT_PUBLIC_V6.iter().any(|net| net.contains(&address))
        }
    }
}

/// Whether an entry, `host` or `host:port`, names the URL's host as it is written.
pub(super) fn is_listed(url: &Url, allow_hosts: &[String]) -> bool {
    allow_hosts.iter().any(|entry| {
        if let Ok(bare) = entry.parse::<Ipv6Addr>() {
            return url.host() == Some(url::Host::Ipv6(bare));
        }
        let with_port = entry
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, Some(port.parse::<u16>().ok()?))));
        let (host, port) = with_port.unwrap_or((entry, None));
        url::Host::parse(host).is_ok_and(|host| url.host().is_some_and(|own| own == host))
            && (port.is_none() || port == url.port_or_known_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_public() {
        let refused = "0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.255.0.1 \
            169.254.1.1 172.16.0.1 172.31.255.255 192.0.0.1 192.168.1.1 198.19.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 \
            64:ff9b:1::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1 2001::1 2001:db8::1 2002:7f00:1::";
        let allowed = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
            ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2606:4700::1 2001:4860::1";
        for (addresses, public) in [(refused, false), (allowed, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), public, "{address}");
            }
        }
    }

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
