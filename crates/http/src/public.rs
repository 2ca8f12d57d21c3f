//! Which addresses belong to the internet, and not to this machine or its own networks.
//!
//! The ranges for documentation count as public. No service of a user's lies there, and a network
//! that routes them does so to stand in for the internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const AZURE_HOST_SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32);
const NOT_PUBLIC_V4: [Ipv4Net; 12] = [
    v4(0, 0, 0, 8),      // this network
    v4(10, 0, 0, 8),     // private
    v4(100, 64, 0, 10),  // carrier NAT, also Tailscale
    v4(127, 0, 0, 8),    // loopback
    v4(169, 254, 0, 16), // link-local, with most clouds' metadata
    v4(172, 16, 0, 12),  // private
    v4(192, 0, 0, 24),   // protocol assignments
    v4(192, 88, 99, 24), // 6to4 relays
    v4(192, 168, 0, 16), // private
    v4(198, 18, 0, 15),  // benchmarks, and in use as a private range
    v4(224, 0, 0, 3),    // multicast, reserved, broadcast
    AZURE_HOST_SERVICES,
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const NOT_PUBLIC_V6: [Ipv6Net; 2] = [
    v6(0x2001, 0, 23), // protocol assignments, with Teredo
    v6(0x2002, 0, 16), // 6to4, which wraps any IPv4 address
];

pub fn is_public(address: IpAddr) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_public() {
        let refused = "0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.255.0.1 \
            169.254.1.1 172.16.0.1 172.31.255.255 192.0.0.1 192.168.1.1 198.19.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 \
            64:ff9b:1::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1 2001::1 2002:7f00:1::";
        let allowed = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
            ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2606:4700::1 2001:4860::1";
        for (addresses, public) in [(refused, false), (allowed, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), public, "{address}");
            }
        }
    }
}
