//! Gives a command under Landlock a loopback that is as nearly its own as the kernel allows.
//!
//! Landlock's rules know ports but no addresses, so the broker does the work. It makes each TCP socket
//! itself, tied to the loopback device, so that nothing on it can reach the network or be reached from
//! there. It binds and connects on its own copy of the socket and of the address, so a command gains
//! nothing by swapping either meanwhile. A connection leads to the proxy, or to one of [`OwnServers`].

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use libc::{c_int, c_long, seccomp_notif};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::caller::CallingThread;
use super::own_servers::{LOOPBACK_DEVICE, OwnServers};
use super::rules::ABI_TCP;
use crate::proxy_link::ProxyLink;

pub(super) const CALLS: &[c_long] =
    &[libc::SYS_socket, libc::SYS_bind, libc::SYS_listen, libc::SYS_connect];

const MOST_UNUSED: usize = 128;
/// A connection on loopback is there at once, unless others have filled the listener's queue.
const ACCEPT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Loopback {
    link: Option<ProxyLink>,
    servers: OwnServers,
    abi: i32,
    /// The newest sockets that are neither bound nor connected, by inode. A container's usual filter
    /// forbids taking a copy from the command, so the broker keeps its own until then.
    unused: VecDeque<(u64, OwnedFd)>,
}

/// How the broker finishes a call.
pub(super) enum SocketStep {
    Done,
    /// The kernel carries it out.
    GoAhead,
    /// The caller gets this socket, which closes at `exec` or does not.
    Give(OwnedFd, bool),
    /// This may block for as long as the caller's own call would.
    Connect(Box<dyn FnOnce() -> Result<()> + Send>),
}

impl Loopback {
    pub fn new(link: Option<ProxyLink>, servers: OwnServers, abi: i32) -> Self {
        Self { link, servers, abi, unused: VecDeque::new() }
    }

    pub fn answer(&mut self, call: &seccomp_notif) -> Result<SocketStep> {
        let (caller, number) = (CallingThread::of(call), c_long::from(call.data.nr));
        let [first, second, third, ..] = call.data.args;
        if number == libc::SYS_socket {
            return self.open(first as c_int, second as c_int);
        }
        let inode = rustix::fs::fstat(caller.descriptor(first)?)?.st_ino;
        let socket = match self.unused.iter().find(|(its, _)| *its == inode) {
            Some((_, socket)) => Some(copy(socket)?),
            None => caller.duplicate(first).ok().filter(is_on_loopback),
        };
        let step = match (socket, number) {
            // By then the descriptor may be a TCP socket's. That can listen only on loopback, and
            // Landlock refuses to bind or connect it.
            (None, _) if number == libc::SYS_listen || self.abi >= ABI_TCP => SocketStep::GoAhead,
            (None, _) => return Err(Errno::ACCESS),
            (Some(socket), libc::SYS_listen) => {
                rustix::net::listen(&socket, second as c_int)?;
                self.servers.add(&socket).map(|()| SocketStep::Done)?
            }
            (Some(socket), libc::SYS_bind) => self.bind(&socket, caller.address(second, third)?)?,
            (Some(socket), _) => self.connect(socket, caller.address(second, third)?)?,
        };
        // The socket must close when the command closes it.
        self.unused.retain(|(its, _)| *its != inode);
        Ok(step)
    }

    /// The filter lets only requests for TCP come here.
    fn open(&mut self, family: c_int, kind: c_int) -> Result<SocketStep> {
        let family = AddressFamily::from_raw(family as _);
        let mut flags = SocketFlags::CLOEXEC;
        flags.set(SocketFlags::NONBLOCK, kind & libc::SOCK_NONBLOCK != 0);
        let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
        tie_to_loopback(&socket)?;
        if self.unused.len() == MOST_UNUSED {
            self.unused.pop_front();
        }
        self.unused.push_back((rustix::fs::fstat(&socket)?.st_ino, copy(&socket)?));
        Ok(SocketStep::Give(socket, kind & libc::SOCK_CLOEXEC != 0))
    }

    fn bind(&self, socket: &OwnedFd, address: SocketAddr) -> Result<SocketStep> {
        let ip = address.ip().to_canonical();
        // A link-local address would even move the socket to its own device.
        if !(ip.is_loopback() || ip.is_unspecified()) {
            return Err(Errno::ADDRNOTAVAIL);
        }
        if self.link_at(address.port()).is_some() {
            return Err(Errno::ADDRINUSE);
        }
        rustix::net::bind(socket, &address)?;
        self.servers.add(socket).map(|()| SocketStep::Done)
    }

    fn connect(&self, socket: OwnedFd, mut address: SocketAddr) -> Result<SocketStep> {
        if matches!(rustix::net::getpeername(&socket), Ok(Some(_))) {
            return Err(Errno::ISCONN);
        }
        // The wildcard stands for this machine.
        address.set_ip(match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip if ip.to_canonical().is_loopback() => ip,
            _ => return Err(Errno::NETUNREACH),
        });
        if let Some(link) = self.link_at(address.port()).cloned() {
            return Ok(SocketStep::Connect(Box::new(move || to_proxy(&socket, address, &link))));
        }
        // Any other server looks as it would from a network of the command's own.
        if !self.servers.listens_at(address) {
            return Err(Errno::CONNREFUSED);
        }
        Ok(SocketStep::Connect(Box::new(move || rustix::net::connect(&socket, &address))))
    }

    fn link_at(&self, port: u16) -> Option<&ProxyLink> {
        self.link.as_ref().filter(|link| link.ports().any(|its| its == port))
    }
}

/// Connects the socket to a listener that exists only for it, and hands the other end to the proxy.
/// So the proxy has no port that another user could use.
fn to_proxy(socket: &OwnedFd, address: SocketAddr, link: &ProxyLink) -> Result<()> {
    let errno = |error: io::Error| Errno::from_io_error(&error).unwrap_or(Errno::CONNREFUSED);
    let listener = TcpListener::bind((address.ip().to_canonical(), 0)).map_err(errno)?;
    sockopt::set_socket_timeout(&listener, Timeout::Recv, Some(ACCEPT_PATIENCE))?;
    let port = listener.local_addr().map_err(errno)?.port();
    let connected = rustix::net::connect(socket, &SocketAddr::new(address.ip(), port));
    if !matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
        return connected;
    }
    let own = SocketAddr::try_from(rustix::net::getsockname(socket)?)?;
    loop {
        let (stream, peer) = listener.accept().map_err(errno)?;
        if (peer.ip(), peer.port()) == (own.ip().to_canonical(), own.port()) {
            link.hand_over(&stream, address.port()).map_err(|_| Errno::CONNREFUSED)?;
            return connected;
        }
    }
}

fn copy(socket: &OwnedFd) -> Result<OwnedFd> {
    rustix::io::fcntl_dupfd_cloexec(socket, 0)
}

/// Undoing this takes a capability.
#[expect(unsafe_code)]
fn tie_to_loopback(socket: &OwnedFd) -> Result<()> {
    let (fd, device) = (socket.as_raw_fd(), LOOPBACK_DEVICE);
    // SAFETY: the call reads the four bytes of `device`.
    let status = unsafe {
        libc::setsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_BINDTOIFINDEX,
            (&raw const device).cast(),
            4,
        )
    };
    if status == 0 { Ok(()) } else { Err(Errno::ACCESS) }
}

/// Whether a broker has made the socket.
#[expect(unsafe_code)]
fn is_on_loopback(socket: &OwnedFd) -> bool {
    let (fd, mut device, mut size) = (socket.as_raw_fd(), 0_u32, 4);
    let value = (&raw mut device).cast();
    // SAFETY: the call writes at most `size` bytes to `device`.
    unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, value, &raw mut size) };
    device == LOOPBACK_DEVICE
}
