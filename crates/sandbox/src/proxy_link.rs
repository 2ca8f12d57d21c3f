//! How a sandbox with no network reaches Volery's proxy.
//!
//! Commands connect to a port on their own loopback. The supervisor accepts each connection and hands
//! its descriptor to the proxy, over a Unix socket, with the number of that port. So no byte is
//! copied on the way, and a sandbox that outlives the proxy's process finds the next one. Under
//! Landlock, the broker makes those connections (`linux/loopback.rs`).

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use serde::{Deserialize, Serialize};
use volery_spec::CERTIFICATE_VARIABLES;

use crate::descriptors;
use crate::layout::Visible;

pub(crate) const SOCKET: &str = "socket";

/// A command's way to the proxy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProxyLink {
    /// Holds the proxy's socket, and nothing else.
    pub folder: PathBuf,
    /// The authorities that commands trust, the proxy's own among them. Its folder is the project's:
    /// no sandbox sees it, and all that is in it can be made again.
    pub certificates: PathBuf,
    /// More ports on the sandbox's loopback that lead to the proxy. Each stands for the same port on
    /// this machine.
    pub forwarded_ports: Vec<u16>,
}

impl ProxyLink {
    /// The proxy's port in every sandbox. Linux gives no program one this high by chance.
    pub const PORT: u16 = 61080;

    /// Listens at the socket in `folder`, in place of whoever did before.
    pub fn listen(folder: &Path) -> io::Result<UnixListener> {
        let _ = std::fs::remove_file(folder.join(SOCKET));
        at_socket(folder, UnixListener::bind)
    }

    /// Takes a connection that a supervisor has handed over, and the port that it was made to.
    pub fn receive(socket: impl AsFd) -> io::Result<(TcpStream, u16)> {
        let (fd, port) = receive_socket(socket)?;
        let stream = TcpStream::from(fd);
        // A command can reach the socket too, and send any kind of file.
        stream.peer_addr()?;
        Ok((stream, port))
    }

    /// Fails rather than wait for a proxy that has stalled.
    pub(crate) fn hand_over(&self, stream: impl AsFd, port: u16) -> io::Result<()> {
        let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        at_socket(&self.folder, |path| {
            Ok(rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?)
        })?;
        descriptors::send(socket, &port.to_be_bytes(), &[stream.as_fd()])
    }

    pub(crate) fn project_folder(&self) -> &Path {
        self.certificates.parent().unwrap_or(&self.certificates)
    }

    pub(crate) fn ports(&self) -> impl Iterator<Item = u16> {
        [Self::PORT].into_iter().chain(self.forwarded_ports.clone())
    }

    /// Whether listening at its ports takes a capability.
    pub(crate) fn has_privileged_port(&self) -> bool {
        self.ports().any(|port| port < 1024)
    }

    pub(crate) fn visible(&self) -> [Visible; 2] {
        let paths = [&self.folder, &self.certificates];
        paths.map(|path| Visible { path: path.clone(), alias: None, writable: false })
    }

    /// The variables by which programs find the proxy, and trust it.
    pub fn variables(&self) -> Vec<(String, String)> {
        let address = format!("http://127.0.0.1:{}", Self::PORT);
        let direct = "localhost,127.0.0.1,::1,0.0.0.0";
        let proxies = [("http_proxy", &*address), ("https_proxy", &address), ("no_proxy", direct)];
        let in_both_cases = proxies.into_iter().flat_map(|(name, value)| {
            [(name.to_owned(), value.to_owned()), (name.to_uppercase(), value.to_owned())]
        });
        let file = self.certificates.to_string_lossy();
        let certificates = CERTIFICATE_VARIABLES.map(|name| (name.to_owned(), file.to_string()));
        let node = ("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned());
        in_both_cases.chain(certificates).chain([node]).collect()
    }
}

/// The other end of [`ProxyLink::hand_over`].
pub(crate) fn receive_socket(socket: impl AsFd) -> io::Result<(OwnedFd, u16)> {
    let mut port = [0; 2];
    let fd = descriptors::receive(socket, &mut port)?.pop().ok_or(io::ErrorKind::InvalidData)?;
    Ok((fd, u16::from_be_bytes(port)))
}

/// A socket's address holds about 100 bytes, so Linux reaches the folder through a descriptor.
fn at_socket<T>(folder: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    if cfg!(not(target_os = "linux")) {
        return act(folder.join(SOCKET));
    }
    let open = std::fs::File::open(folder)?;
    act(format!("/proc/self/fd/{}/{SOCKET}", open.as_raw_fd()).into())
}

/// A link's ports, open on the loopback of this process's network.
pub(crate) struct ProxyPorts {
    link: ProxyLink,
    listeners: Vec<(TcpListener, u16)>,
}

impl ProxyPorts {
    pub fn open(link: &ProxyLink) -> io::Result<Self> {
        let mut listeners = Vec::new();
        for port in link.ports() {
            let bind = |address: SocketAddr| TcpListener::bind(address).map(|it| (it, port));
            listeners.push(bind((Ipv4Addr::LOCALHOST, port).into())?);
            // The machine may have no IPv6.
            listeners.extend(bind((Ipv6Addr::LOCALHOST, port).into()));
        }
        listeners.iter().try_for_each(|(listener, _)| listener.set_nonblocking(true))?;
        Ok(Self { link: link.clone(), listeners })
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.listeners.iter().map(|(listener, _)| listener.as_fd())
    }

    /// Hands over the connections that wait. With no proxy there, they are closed.
    pub fn pass_on(&self) {
        for (listener, port) in &self.listeners {
            if let Ok((stream, _)) = listener.accept() {
                let _ = self.link.hand_over(&stream, *port);
            }
        }
    }
}
