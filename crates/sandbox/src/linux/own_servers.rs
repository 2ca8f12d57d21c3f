//! Tells the servers that an agent's commands have started from the others on this machine's loopback.
//!
//! The kernel gives each socket a cookie, which it never gives again. A table holds the cookies of the
//! sockets that commands have bound, by port. It is a file, so that several brokers can share it.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::fs::MemfdFlags;
use rustix::io::Result;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// The same in every network namespace.
pub(super) const LOOPBACK_DEVICE: u32 = 1;

/// Servers at different addresses can share a port.
const SLOTS_PER_PORT: usize = 16;
const ROW_BYTES: usize = SLOTS_PER_PORT * size_of::<u64>();

const SOCK_DIAG_BY_FAMILY: u16 = 20;

pub(super) struct OwnServers(OwnedFd);

impl OwnServers {
    /// Without a `shared` table, only the command's own servers count.
    pub fn new(shared: Option<OwnedFd>) -> Result<Self> {
        let own = || rustix::fs::memfd_create(c"servers", MemfdFlags::CLOEXEC);
        shared.map_or_else(own, Ok).map(Self)
    }

    /// The socket must be bound.
    pub fn add(&self, socket: &OwnedFd) -> Result<()> {
        let address = SocketAddr::try_from(rustix::net::getsockname(socket)?)?;
        let slot = match address.ip().to_canonical() {
            IpAddr::V4(ip) => usize::from(ip.octets()[3]) % (SLOTS_PER_PORT - 1),
            IpAddr::V6(_) => SLOTS_PER_PORT - 1,
        };
        let cookie = rustix::net::sockopt::socket_cookie(socket)?.to_ne_bytes();
        rustix::io::pwrite(&self.0, &cookie, row(address) + (slot * cookie.len()) as u64).map(drop)
    }

    /// Whether the socket that would take a connection to this address is one of them.
    pub fn listens_at(&self, address: SocketAddr) -> bool {
        let mut slots = [0; ROW_BYTES];
        rustix::io::pread(&self.0, &mut slots, row(address)).is_ok()
            && listener_at(address)
                .is_some_and(|cookie| slots.as_chunks().0.contains(&cookie.to_ne_bytes()))
    }
}

fn row(address: SocketAddr) -> u64 {
    u64::from(address.port()) * ROW_BYTES as u64
}

/// Has the kernel look the address up as it would for a connection, and returns the socket's cookie.
/// The layouts are those of `inet_diag_req_v2` and `inet_diag_msg`, each after a netlink header.
fn listener_at(address: SocketAddr) -> Option<u64> {
    const REQUEST_BYTES: u32 = 72;
    const COOKIE_AT: usize = 60;
    let (family, ip) = match address.ip().to_canonical() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 12]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, ip.octets().into()),
    };
    let (any, no_peer) = ([0xFF; 8], [0; 16]);
    let request: [&[u8]; 12] = [
        &REQUEST_BYTES.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &any[..4],
        &address.port().to_be_bytes(),
        &no_peer[..2],
        &ip,
        &no_peer,
        &LOOPBACK_DEVICE.to_ne_bytes(),
        &any,
    ];
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol);
    let (kernel, mut answer) = (kernel.ok()?, [0_u8; 1024]);
    rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
    // The kernel answers before `send` returns.
    rustix::net::recv(&kernel, &mut answer, RecvFlags::DONTWAIT).ok()?;
    let (&[low, high], _) = answer[COOKIE_AT..COOKIE_AT + 8].as_chunks() else { return None };
    let cookie = u64::from(u32::from_ne_bytes(low)) | u64::from(u32::from_ne_bytes(high)) << 32;
    (answer[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() && cookie != 0).then_some(cookie)
}
